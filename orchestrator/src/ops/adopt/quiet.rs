//! Makes sure that nobody writes to the old server while it is copied. Such a write would be lost.

use std::time::Duration;

use anyhow::{Result, bail, ensure};

use crate::ops::postgres::Server;
use crate::ops::transfer::source::{Client, Facts, Source};

/// A stopped client's sessions end a moment after it does.
const PATIENCE: Duration = Duration::from_secs(10);
/// PostgreSQL 13 and 14 show counters that are up to half a second old.
const COUNTERS_LAG: Duration = Duration::from_millis(600);

/// Rows written, catalogs included, apart from those that an automatic ANALYZE writes.
const WRITTEN: &str = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_all_tables
    WHERE schemaname <> 'pg_toast' AND relname !~ '^pg_statistic'";

pub struct Quiet<'a> {
    server: Server,
    source: &'a Source,
    written: Vec<String>,
}

impl<'a> Quiet<'a> {
    pub async fn begin(server: Server, source: &'a Source) -> Result<Self> {
        let mut quiet = Self {
            server,
            source,
            written: Vec::new(),
        };
        quiet.written = quiet.look().await?;
        Ok(quiet)
    }

    pub async fn confirm(self) -> Result<()> {
        ensure!(
            self.look().await? == self.written,
            "something wrote to the old server during the copy; stop every client that is outside the project, and try again"
        );
        Ok(())
    }

    async fn look(&self) -> Result<Vec<String>> {
        let deadline = tokio::time::Instant::now() + PATIENCE;
        loop {
            let clients: Vec<Client> = Facts::read(&self.server, "postgres").await?.clients;
            tokio::time::sleep(COUNTERS_LAG).await;
            match &clients[..] {
                [] => break,
                _ if tokio::time::Instant::now() < deadline => {}
                _ => bail!(
                    "the old server still has clients: {}; stop them, and try again",
                    Vec::from_iter(clients.iter().map(describe)).join(", ")
                ),
            }
        }
        let counts = self
            .source
            .inventories
            .keys()
            .map(|name| self.server.sql(name, WRITTEN));
        futures_util::future::try_join_all(counts).await
    }
}

fn describe(client: &Client) -> String {
    let place = client
        .address
        .map_or("its own container".to_owned(), |it| it.to_string());
    format!(
        "{} from {place}",
        client.role.as_deref().unwrap_or("someone")
    )
}
