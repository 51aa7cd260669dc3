//! A cluster whose commits a test can hold at the point that it wants.

use std::net::SocketAddr;

use anyhow::{Result, ensure};

use crate::{
    stack::{Stack, eventually},
    wire::Wire,
};

const SCHEMA: &str = "CREATE TABLE t (name text); CREATE UNLOGGED TABLE scratch (name text); CREATE TABLE altered (a int)";

/// Its primary stays one until it is killed, whatever becomes of the standbys.
pub struct Scene {
    pub stack: Stack,
    pub gate: SocketAddr,
    pub primary: &'static str,
}

impl Scene {
    pub async fn new(variables: &[(&str, &str)]) -> Result<Self> {
        let patient = [
            ("DEVRAL_HEARTBEAT_MISSES", "600"),
            ("DEVRAL_HOLD_TIMEOUT", "80s"),
            (
                "DEVRAL_POSTGRES_PARAMETERS",
                "wal_sender_timeout=0;wal_receiver_timeout=0;max_prepared_transactions=2",
            ),
        ];
        let stack = Stack::up(&[&patient, variables].concat()).await?;
        let (gate, primary) = (stack.address()?, stack.primary()?);
        let scene = Self {
            stack,
            gate,
            primary,
        };
        scene.session(SCHEMA).await?;
        Ok(scene)
    }

    pub async fn connect(&self, parameters: &str) -> Result<Wire> {
        Wire::connect(self.gate, parameters).await
    }

    /// A session that has run each line of `script` as a request.
    pub async fn session(&self, script: &str) -> Result<Wire> {
        let mut wire = self.connect("").await?;
        for line in script.lines() {
            let answer = wire.ask(line).await?;
            ensure!(
                !answer.contains("ERROR") && !answer.contains("FATAL"),
                "{line}: {answer}"
            );
        }
        Ok(wire)
    }

    pub fn superuser(&self, sql: &str) -> Result<String> {
        let rows = self
            .stack
            .exec(self.primary, &["psql", "app", "-Atc", sql])?;
        Ok(rows.trim().to_owned())
    }

    pub async fn until(&self, condition: &str) -> Result<()> {
        eventually(condition, async || {
            ensure!(
                self.superuser(&format!("SELECT {condition}"))? == "t",
                "it is false"
            );
            Ok(())
        })
        .await
    }

    /// Waits until that many of the app's backends wait for the event.
    pub async fn waiting(&self, count: usize, event: &str) -> Result<()> {
        self.until(&format!("count(*) = {count} FROM pg_stat_activity WHERE usename = 'app' AND wait_event = '{event}'"))
            .await
    }

    /// The names in the table, with any duplicates.
    pub fn rows(&self) -> Result<String> {
        self.superuser("SELECT string_agg(name, ' ' ORDER BY name COLLATE ucs_basic) FROM t")
    }

    /// From now on commits reach the standbys, and are never acknowledged.
    pub fn lose_acknowledgements(&self) -> Result<()> {
        let wait = "sed -i \"s/^synchronous_standby_names.*/synchronous_standby_names = 'nobody'/\" /tmp/postgresql.conf";
        self.stack.exec(self.primary, &["sh", "-c", wait])?;
        self.superuser("SELECT pg_reload_conf()").map(drop)
    }

    /// Waits until a standby has all that the primary has flushed.
    pub async fn replicated(&self) -> Result<()> {
        let end = self.superuser("SELECT pg_current_wal_flush_lsn()")?;
        self.until(&format!(
            "min(flush_lsn) >= '{end}' FROM pg_stat_replication"
        ))
        .await
    }

    /// Sends the signal to the primary's WAL senders. While they are stopped, no commit leaves the node.
    pub fn signal_senders(&self, signal: &str) -> Result<()> {
        let pids = self.superuser("SELECT string_agg(pid::text, ' ') FROM pg_stat_replication")?;
        self.stack
            .exec(
                self.primary,
                &["sh", "-c", &format!("kill -{signal} {pids}")],
            )
            .map(drop)
    }

    /// Kills the primary, and returns once another serves and the first is back.
    pub async fn crash(&mut self) -> Result<()> {
        self.stack.docker(&["kill"], self.primary)?;
        self.stack.docker(&["start"], self.primary)?;
        self.settle().await
    }

    pub async fn settle(&mut self) -> Result<()> {
        self.stack.healthy().await?;
        self.primary = self.stack.primary()?;
        Ok(())
    }

    pub fn sessions(&self, outcome: &str, reason: &str) -> Result<f64> {
        self.stack.metric(&format!(
            "devral_gate_takeover_sessions_total{{outcome=\"{outcome}\",reason=\"{reason}\"}}"
        ))
    }
}
