//! Clients that never retry, each on one connection that it replaces only after a cut.

mod client;
mod form;

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result};
use devral_history::{Action, Row, Value, Work};
use tokio_postgres::Config;

use super::connection::{Connection, within};
use super::{Performed, Spec, Targets, UniqueValues, sql};
use client::{Client, Mishap};
use form::{Form, Job, READ_BACK, SETUP, Statement};

pub struct Sessions {
    config: Config,
    timeout: Duration,
    values: UniqueValues,
    /// They take turns, so that none stays idle for long.
    idle: Mutex<VecDeque<Client>>,
}

impl Sessions {
    pub async fn set_up(spec: &Spec, targets: &Targets) -> Result<Sessions> {
        const NO_CONNECTION: &str = "the sessions workload cannot connect";
        let (config, timeout): (Config, Duration) = (sql::config(spec, targets)?, spec.timeout());
        let first: Connection =
            (Connection::open(&config, timeout).await).context(NO_CONNECTION)?;
        within(timeout, first.client.batch_execute(SETUP))
            .await
            .context("the sessions workload cannot create its table")?;
        drop(first);
        let mut idle: VecDeque<Client> = VecDeque::new();
        for _ in 0..spec.pace().in_flight {
            let client: Result<Client, Mishap> = Client::open(&config, timeout).await;
            idle.push_back((client.map_err(|mishap| mishap.setback)).context(NO_CONNECTION)?);
        }
        Ok(Sessions {
            config,
            timeout,
            values: UniqueValues::new(),
            idle: Mutex::new(idle),
        })
    }

    pub async fn perform(&self, number: u64) -> Performed {
        let (form, id): (Form, String) = (Form::nth(number), self.values.nth(number));
        let mut work: Work = Work {
            form: form.to_string(),
            writes: form.job.rows(&id),
            ..Work::default()
        };
        let result = match self.send(form, &id, &work.writes).await {
            Ok(seen) => {
                work.seen = self.own(seen).collect();
                Ok(())
            }
            Err(Mishap { setback, error }) => {
                work.error = Some(error);
                Err(setback)
            }
        };
        (Action::Session(work), result)
    }

    /// A connection that closed while it was idle is used all the same, as an app would, so that
    /// every cut costs an error.
    async fn send(&self, form: Form, id: &str, rows: &[Value]) -> Result<Vec<String>, Mishap> {
        let kept: Option<Client> = self.idle().pop_front();
        let client: Client = match kept {
            Some(client) => client,
            None => Client::open(&self.config, self.timeout).await?,
        };
        let alone = |statement: Statement, value| client.alone(form.protocol, statement, value);
        let result: Result<Vec<String>, Mishap> = match form.job {
            Job::Insert => alone(Statement::Insert, &rows[0].0).await,
            Job::InsertReturning => alone(Statement::InsertReturning, &rows[0].0).await,
            Job::Read => alone(Statement::Select, id).await,
            Job::Transaction => client.transaction(form.protocol, rows).await,
        };
        if !result.as_ref().is_err_and(|mishap| mishap.error.cut) {
            self.idle().push_back(client);
        }
        result
    }

    pub async fn read_back(&self, patience: Duration) -> Result<Vec<Row>> {
        self.idle().clear();
        let texts: Vec<String> =
            sql::select(&self.config, READ_BACK, self.timeout, patience).await?;
        Ok(self.own(texts).map(Row::from).collect())
    }

    /// The table may also hold the rows of other workloads and earlier runs.
    fn own(&self, texts: Vec<String>) -> impl Iterator<Item = Value> {
        let is_own = |text: &String| self.values.within(text).next().is_some();
        texts.into_iter().filter(is_own).map(Value)
    }

    fn idle(&self) -> MutexGuard<'_, VecDeque<Client>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
