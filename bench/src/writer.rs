//! Clients that write every 10 ms, one write at a time, and note each acknowledgement.

use std::collections::HashSet;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use anyhow::ensure;
use bytes::Bytes;
use http_body_util::{BodyExt, Full};
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, timeout};
use tokio_postgres::{Client, NoTls};

use crate::eventually;

const INTERVAL: Duration = Duration::from_millis(10);
/// Short, so that a connection that hangs does not make an outage look longer than it is.
const SQL_TIMEOUT: Duration = Duration::from_secs(2);

pub enum Route {
    /// Inserts over one connection, which is opened again after any error.
    Sql { url: String, open: Option<Client> },
    /// Lends books through the distributor, with no idempotency key and no retry.
    Http { url: String, client: HttpClient },
}

pub type HttpClient = hyper_util::client::legacy::Client<HttpConnector, Full<Bytes>>;

impl Route {
    pub fn sql(url: String) -> Self {
        Self::Sql { url, open: None }
    }

    pub fn http(port: u16) -> Self {
        Self::Http {
            url: format!("http://127.0.0.1:{port}/loans"),
            client: hyper_util::client::legacy::Client::builder(TokioExecutor::new()).build_http(),
        }
    }

    async fn write(&mut self, number: i64) -> anyhow::Result<()> {
        match self {
            Self::Sql { url, open } => {
                let insert = async {
                    let client = match open.take() {
                        Some(client) => client,
                        None => connect(url).await?,
                    };
                    let insert = format!("INSERT INTO writes VALUES ({number})");
                    client.batch_execute(&insert).await?;
                    anyhow::Ok(client)
                };
                *open = Some(timeout(SQL_TIMEOUT, insert).await??);
            }
            Self::Http { url, client } => {
                let loan = format!(r#"{{"book_id":{number},"member_id":1,"branch_id":1}}"#);
                let request = Request::post(&*url).body(loan.into())?;
                let response = client.request(request).await?;
                ensure!(response.status() == StatusCode::CREATED);
                response.collect().await?;
            }
        }
        Ok(())
    }
}

pub async fn connect(url: &str) -> anyhow::Result<Client> {
    let (client, connection) = tokio_postgres::connect(url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The numbers that `sql` lists, as soon as the database answers.
pub async fn query(url: &str, sql: &str) -> anyhow::Result<HashSet<i64>> {
    eventually("the database", async || {
        let rows = connect(url).await?.query(sql, &[]).await?;
        Ok(rows.iter().map(|row| row.get(0)).collect())
    })
    .await
}

#[derive(Default)]
pub struct Log {
    acknowledged: Vec<(i64, Instant)>,
    pub failures: u32,
}

impl Log {
    pub fn has_written_since(&self, moment: Instant) -> bool {
        self.acknowledged.last().is_some_and(|(_, at)| *at > moment)
    }

    /// The longest time between two acknowledgements, of those that end after `moment`.
    pub fn longest_gap_since(&self, moment: Instant) -> Duration {
        let pairs = self.acknowledged.windows(2);
        let pairs = pairs.filter(|pair| pair[1].1 > moment);
        let gaps = pairs.map(|pair| pair[1].1 - pair[0].1);
        gaps.max().unwrap_or_default()
    }

    pub fn missing_from(&self, stored: &HashSet<i64>) -> usize {
        let numbers = self.acknowledged.iter().map(|(number, _)| number);
        numbers.filter(|number| !stored.contains(number)).count()
    }
}

pub struct Writer {
    log: Arc<Mutex<Log>>,
    task: JoinSet<()>,
}

impl Writer {
    pub fn start(mut route: Route) -> Self {
        let mut writer = Self {
            log: Arc::default(),
            task: JoinSet::new(),
        };
        let log = writer.log.clone();
        writer.task.spawn(async move {
            let mut ticks = tokio::time::interval(INTERVAL);
            ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
            for number in 1.. {
                ticks.tick().await;
                let outcome = route.write(number).await;
                let mut log = log.lock().unwrap_or_else(PoisonError::into_inner);
                match outcome {
                    Ok(()) => log.acknowledged.push((number, Instant::now())),
                    Err(_) => log.failures += 1,
                }
            }
        });
        writer
    }

    pub fn log(&self) -> MutexGuard<'_, Log> {
        self.log.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub async fn stop(&mut self) {
        self.task.shutdown().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_finds_the_outage_and_the_lost_writes() {
        let start = Instant::now();
        let at = |milliseconds| start + Duration::from_millis(milliseconds);
        let log = Log {
            acknowledged: vec![(1, at(0)), (2, at(900)), (3, at(910)), (5, at(1310))],
            failures: 1,
        };
        assert_eq!(log.longest_gap_since(at(1000)), Duration::from_millis(400));
        assert_eq!(log.longest_gap_since(at(5)), Duration::from_millis(900));
        assert_eq!(log.missing_from(&HashSet::from([1, 4, 5])), 2);
    }
}
