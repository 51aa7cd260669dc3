//! Writes sent straight to each store node. The gate would hide a second primary.

use std::time::Duration;

use devral_history::{Outcome, Probe, Recorder};
use tokio::task::JoinSet;
use tokio_postgres::Config;

use super::connection::{Connection, within};
use super::{Database, Endpoint, Setback};

const INTERVAL: Duration = Duration::from_millis(50);
const REDIAL: Duration = Duration::from_millis(250);
const PATIENCE: Duration = Duration::from_secs(2);

/// A commit that waits for the standbys like any other, but needs no table and takes no lock.
const WRITE: &str = "SELECT (SELECT term FROM devral.reign), pg_logical_emit_message(true, 'devral', 'probe') \
                     WHERE NOT pg_is_in_recovery()";
/// An abandoned commit keeps its server process until it ends. While one waits, so would the next.
const STUCK: &str = "SELECT FROM pg_stat_activity WHERE application_name = 'devral-probe' AND wait_event = 'SyncRep'";

/// Probes run until this is stopped or dropped.
pub struct Probes(JoinSet<()>);

impl Probes {
    pub fn start(
        nodes: Vec<(String, Endpoint)>,
        superuser_password: &str,
        recorder: &Recorder,
    ) -> Probes {
        Self::start_as("postgres", nodes, superuser_password, recorder)
    }

    pub(crate) fn start_as(
        superuser: &str,
        nodes: Vec<(String, Endpoint)>,
        superuser_password: &str,
        recorder: &Recorder,
    ) -> Probes {
        let mut tasks = JoinSet::new();
        for (node, endpoint) in nodes {
            let login = Database {
                endpoint,
                user: superuser.to_owned(),
                password: superuser_password.to_owned(),
                name: "postgres".to_owned(),
            };
            let mut config = login.config();
            config.application_name("devral-probe");
            tasks.spawn(watch(node, config, recorder.clone()));
        }
        Probes(tasks)
    }

    pub async fn stop(mut self) {
        self.0.shutdown().await;
    }
}

async fn watch(node: String, config: Config, recorder: Recorder) {
    let record = |start, outcome, term| {
        let probe = Probe {
            node: node.clone(),
            start,
            end: recorder.now(),
            outcome,
            term,
        };
        recorder.with(|run| run.probes.push(probe));
    };
    loop {
        let start = recorder.now();
        match open(&config).await {
            Err(_) => record(start, Outcome::Failed, None),
            Ok(connection) => loop {
                let start = recorder.now();
                match within(PATIENCE, connection.client.query_typed_opt(WRITE, &[])).await {
                    Ok(Some(row)) => record(
                        start,
                        Outcome::Acknowledged,
                        row.try_get::<_, i64>(0).ok().map(i64::unsigned_abs),
                    ),
                    Ok(None) => record(start, Outcome::Failed, None),
                    Err(setback) => break record(start, setback.outcome, None),
                }
                tokio::time::sleep(INTERVAL).await;
            },
        }
        tokio::time::sleep(REDIAL).await;
    }
}

async fn open(config: &Config) -> Result<Connection, Setback> {
    let connection = Connection::open(config, PATIENCE).await?;
    while !within(PATIENCE, connection.client.query_typed(STUCK, &[]))
        .await?
        .is_empty()
    {
        tokio::time::sleep(REDIAL).await;
    }
    Ok(connection)
}
