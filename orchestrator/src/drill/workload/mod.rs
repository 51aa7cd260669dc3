//! Load on a stack, with every operation and its outcome recorded.

pub mod bulk;
mod client;
mod connection;
mod http;
mod loans;
mod pace;
mod probes;
mod sessions;
mod spec;
mod sql;
#[cfg(test)]
mod tests;

use std::net::{Ipv4Addr, SocketAddr};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use devral_history::{Action, Outcome, ReadBack, Recorder, Row, Trace};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::Instant;

use client::Client;
pub use probes::Probes;
pub use spec::{Kind, Spec};
pub(super) use sql::READ_BACK;

const RETRY_PAUSE: Duration = Duration::from_millis(100);

/// A port on 127.0.0.1.
#[derive(Clone, Debug)]
pub struct Endpoint(SocketAddr);

impl Endpoint {
    pub fn new(port: u16) -> Endpoint {
        Endpoint((Ipv4Addr::LOCALHOST, port).into())
    }
}

#[derive(Clone)]
pub struct Database {
    pub endpoint: Endpoint,
    pub user: String,
    pub password: String,
    pub name: String,
}

/// Where the stack takes load.
#[derive(Clone, Default)]
pub struct Targets {
    pub http: Option<Endpoint>,
    pub database: Option<Database>,
}

/// Load that runs until it is stopped or dropped, or has sent its `requests`.
pub struct Workload {
    driver: Arc<Driver>,
    recorder: Recorder,
    trace: usize,
    stopping: watch::Sender<bool>,
    running: JoinSet<()>,
}

impl Workload {
    pub async fn start(spec: &Spec, targets: &Targets, recorder: &Recorder) -> Result<Workload> {
        spec.validate()?;
        // During an outage every request in flight holds a socket.
        let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
        setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files).ok();

        let driver = Arc::new(Driver::new(spec, targets).await?);
        let trace = recorder.with(|run| {
            run.workloads.push(Trace {
                name: spec.name(),
                ..Trace::default()
            });
            run.workloads.len() - 1
        });
        let (stopping, stopped) = watch::channel(false);
        let mut running = JoinSet::new();
        running.spawn(pace::drive(
            spec.pace(),
            driver.clone(),
            recorder.clone(),
            trace,
            stopped,
        ));
        Ok(Workload {
            driver,
            recorder: recorder.clone(),
            trace,
            stopping,
            running,
        })
    }

    /// Waits until all of its `requests` have ended.
    pub async fn wait(&mut self) {
        self.running.join_next().await;
    }

    /// Sends nothing more, and waits for what is in flight.
    pub async fn stop(&mut self) {
        self.stopping.send_replace(true);
        self.wait().await;
    }

    /// Stops, then records what the store holds. Each read may keep failing for `patience`.
    pub async fn read_back(&mut self, patience: Duration) -> Result<()> {
        self.stop().await;
        let rows = self
            .driver
            .read_back(patience)
            .await
            .context("cannot read the writes back")?;
        let at = self.recorder.now();
        self.recorder.with(|run| {
            if let Some(trace) = run.workloads.get_mut(self.trace) {
                trace.read_back = rows.map(|rows| ReadBack { at, rows });
            }
        });
        Ok(())
    }
}

impl Spec {
    pub fn validate(&self) -> Result<()> {
        self.validate_keys()?;
        match self.kind {
            Kind::Loans => Ok(()),
            Kind::Http => http::validate(self),
            Kind::Sql | Kind::Sessions => sql::validate(self),
        }
        .with_context(|| format!("workload {}", self.name()))
    }
}

enum Driver {
    Loans(loans::Loans),
    Http(http::Requests),
    Sql(Box<sql::Statements>),
    Sessions(Box<sessions::Sessions>),
}

impl Driver {
    async fn new(spec: &Spec, targets: &Targets) -> Result<Driver> {
        let client = || {
            let endpoint = targets
                .http
                .as_ref()
                .context("this workload needs an HTTP port, and the stack has none")?;
            anyhow::Ok(Client::new(endpoint, spec.timeout()))
        };
        Ok(match spec.kind {
            Kind::Loans => Driver::Loans(loans::Loans::new(spec, client()?)),
            Kind::Http => Driver::Http(http::Requests::new(spec, client()?)),
            Kind::Sql => Driver::Sql(Box::new(sql::Statements::set_up(spec, targets).await?)),
            Kind::Sessions => {
                Driver::Sessions(Box::new(sessions::Sessions::set_up(spec, targets).await?))
            }
        })
    }

    async fn perform(&self, number: u64) -> Performed {
        match self {
            Driver::Loans(loans) => loans.perform(number).await,
            Driver::Http(requests) => requests.perform(number).await,
            Driver::Sql(statements) => statements.perform(number).await,
            Driver::Sessions(sessions) => sessions.perform(number).await,
        }
    }

    async fn read_back(&self, patience: Duration) -> Result<Option<Vec<Row>>> {
        match self {
            Driver::Loans(loans) => loans.read_back(patience).await.map(Some),
            Driver::Http(requests) => requests.read_back(patience).await,
            Driver::Sql(statements) => statements.read_back(patience).await.map(Some),
            Driver::Sessions(sessions) => sessions.read_back(patience).await.map(Some),
        }
    }
}

/// What one operation did, and how it went.
type Performed = (Action, Result<(), Setback>);

/// Why an operation was not acknowledged.
#[derive(Debug, thiserror::Error)]
#[error("{reason}")]
struct Setback {
    outcome: Outcome,
    reason: String,
}

impl Setback {
    fn failed(reason: impl ToString) -> Setback {
        Setback {
            outcome: Outcome::Failed,
            reason: reason.to_string(),
        }
    }

    fn unknown(reason: impl ToString) -> Setback {
        Setback {
            outcome: Outcome::Unknown,
            reason: reason.to_string(),
        }
    }
}

/// The innermost cause, which libraries leave out of their own message.
fn cause(error: &(dyn std::error::Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}

async fn retry<T, F>(patience: Duration, attempt: impl Fn() -> F) -> Result<T, Setback>
where
    F: Future<Output = Result<T, Setback>>,
{
    let deadline = Instant::now() + patience;
    loop {
        match attempt().await {
            Err(_) if Instant::now() < deadline => tokio::time::sleep(RETRY_PAUSE).await,
            result => return result,
        }
    }
}

/// Values that no other workload writes. They are letters and digits of one length, so they need
/// no escaping in a URL, JSON or a form, and can be found in any answer.
struct UniqueValues {
    prefix: String,
}

impl UniqueValues {
    const DIGITS: usize = 10;

    fn new() -> UniqueValues {
        UniqueValues {
            prefix: format!("drill{:08x}n", rand::random::<u32>()),
        }
    }

    fn nth(&self, number: u64) -> String {
        format!("{}{number:0width$}", self.prefix, width = Self::DIGITS)
    }

    fn within<'a>(&'a self, text: &'a str) -> impl Iterator<Item = &'a str> {
        let starts = text.match_indices(&self.prefix);
        starts.filter_map(|(start, prefix)| text.get(start..start + prefix.len() + Self::DIGITS))
    }
}
