//! The primary that a node is rewound or cloned from.

use super::{
    conf::{Feed, SESSION_OPTIONS},
    control_file::ControlFile,
    server::Server,
    wal,
};
use crate::{files::PGDATA, processes};
use anyhow::{Context, ensure};
use devral_cluster::Lsn;
use std::{path::Path, time::Duration};
use tokio::{process::Command, time::timeout};

/// A primary that is gone must not hold up a replay that needs nothing more of it.
const GLANCE: Duration = Duration::from_secs(2);

pub struct Source {
    pub feed: Feed,
    superuser: String,
    replicator: String,
}

impl Source {
    pub fn new(server: &Server, feed: Feed, superuser: &str) -> Self {
        let conninfo = |user: &str| server.conf.conninfo(feed.address, user);
        Self {
            superuser: conninfo(superuser),
            replicator: conninfo("replicator"),
            feed,
        }
    }

    /// Reads `value` on the primary, provided that this node's slot is there. Slots do not outlive
    /// a postmaster, so then all that has come from that address has come from the same term's primary.
    async fn beside_slot(&self, value: &str) -> anyhow::Result<String> {
        let slot: &str = &self.feed.slot;
        let sql: String =
            format!("SELECT {value} FROM pg_replication_slots WHERE slot_name = '{slot}'");
        let mut psql = Command::new("psql");
        psql.env("PGOPTIONS", SESSION_OPTIONS)
            .args(["-XAtq", "-d", &self.superuser, "-c", &sql]);
        let answer: String = processes::run(&mut psql, "").await?;
        let line: Option<&str> = answer.lines().next();
        Ok(line
            .context("the primary has no slot for this node")?
            .to_owned())
    }

    /// The size of its databases. It also frees the slot of a sender that a broken link left behind.
    pub async fn confirm(&self) -> anyhow::Result<u64> {
        let answer: String = self
            .beside_slot("(SELECT sum(pg_database_size(oid)) FROM pg_database), pg_terminate_backend(active_pid, 1000)")
            .await?;
        Ok(answer.split('|').next().unwrap_or_default().parse()?)
    }

    /// Whether this node's receiver has told the primary of a replay as far as `lsn`.
    pub async fn has_seen_replayed(&self, lsn: Lsn) -> bool {
        let value: String = format!(
            "(SELECT replay_lsn >= '{lsn}' FROM pg_stat_replication WHERE pid = active_pid)"
        );
        let answer = timeout(GLANCE, self.beside_slot(&value)).await;
        matches!(answer, Ok(Ok(answer)) if answer == "t")
    }

    async fn is_unchanged(&self) -> anyhow::Result<()> {
        let answer: anyhow::Result<String> = self.beside_slot("1").await;
        answer
            .map(drop)
            .context("the primary changed during the rebuild")
    }

    /// From PostgreSQL 16 on, the primary needs no checkpoint first: `pg_rewind` finds its timeline
    /// without one, and starts recovery early enough for the pages that it has not yet written.
    pub async fn rewind(&self, fork: Lsn) -> anyhow::Result<()> {
        let mut rewind = Command::new("pg_rewind");
        rewind.args(["--no-ensure-shutdown", "--no-sync", "-D", PGDATA]);
        processes::run(rewind.args(["--source-server", &self.superuser]), "").await?;
        // pg_rewind does nothing if the diverged records changed no page, yet recovery would
        // replay them and then be unable to follow.
        if !Path::new(PGDATA).join("backup_label").exists() {
            let changed_to: Lsn = ControlFile::read().await?.minimum_recovery_end()?;
            ensure!(
                changed_to <= fork,
                "pg_rewind left pages as of {changed_to}, past the fork at {fork}"
            );
            wal::cut(fork)?;
        }
        self.is_unchanged().await
    }

    /// Makes a copy with the WAL that makes it consistent, and leaves it to be synced.
    pub async fn copy_to(&self, folder: &str) -> anyhow::Result<()> {
        let mut backup = Command::new("pg_basebackup");
        // A slow disk here can keep the copy from answering for longer than a standby may.
        backup.env("PGOPTIONS", "-c wal_sender_timeout=60s");
        backup.args([
            "-D",
            folder,
            "-d",
            &self.replicator,
            "--slot",
            &self.feed.slot,
        ]);
        backup.args([
            "--checkpoint=fast",
            "--no-manifest",
            "--no-sync",
            "--no-password",
        ]);
        processes::run(&mut backup, "").await?;
        self.is_unchanged().await
    }
}
