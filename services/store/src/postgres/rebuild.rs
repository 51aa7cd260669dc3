//! Making a data directory: from nothing, by a rewind, or as a copy of the primary's.

use super::{
    conf::{SESSION_OPTIONS, Upstream},
    server::{Server, WRITERS},
    wal,
};
use crate::{
    brain::Brain,
    files::{self, PGDATA},
    processes,
};
use anyhow::{Context, bail, ensure};
use devral_cluster::{Lsn, node::Node};
use std::{path::Path, time::Duration};
use tokio::{process::Command, time::sleep};

/// Recovery that stays in one WAL segment for this many seconds lacks WAL that it needs.
const STALL_SECONDS: u32 = 30;

/// One statement a line, as single-user mode reads them.
const FIRST_STATEMENTS: &str = "CREATE ROLE replicator LOGIN REPLICATION
CREATE ROLE app LOGIN
CREATE DATABASE app OWNER app STRATEGY file_copy
REVOKE CONNECT ON DATABASE postgres, template1 FROM PUBLIC
CREATE SCHEMA devral
CREATE TABLE devral.reign AS SELECT 0::bigint AS term, 0::bigint AS beat
";

pub async fn initialise() -> anyhow::Result<()> {
    files::remove(PGDATA).await?;
    let mut initdb = Command::new("initdb");
    initdb.args([
        "--data-checksums",
        "--no-sync",
        "--username=postgres",
        "--auth=reject",
    ]);
    initdb.args([
        "--locale-provider=builtin",
        "--locale=C.UTF-8",
        "--encoding=UTF8",
    ]);
    processes::run(
        initdb
            .arg(format!("--wal-segsize={}", wal::SEGMENT_MEGABYTES))
            .arg(PGDATA),
        "",
    )
    .await?;
    let mut single = Command::new("postgres");
    single.args([
        "--single",
        "-F",
        "-D",
        PGDATA,
        "-c",
        "exit_on_error=on",
        "postgres",
    ]);
    processes::run(&mut single, FIRST_STATEMENTS).await?;
    processes::run(Command::new("initdb").args(["--sync-only", PGDATA]), "")
        .await
        .map(drop)
}

/// The primary that a node is rebuilt from.
pub struct Source {
    pub upstream: Upstream,
    superuser: String,
    replicator: String,
}

impl Source {
    pub fn new(server: &Server, upstream: Upstream) -> Self {
        let conninfo = |user: &str| server.conf.conninfo(upstream.address, user);
        Self {
            superuser: conninfo("postgres"),
            replicator: conninfo("replicator"),
            upstream,
        }
    }

    async fn query(&self, sql: &str) -> anyhow::Result<String> {
        let mut psql = Command::new("psql");
        psql.env("PGOPTIONS", SESSION_OPTIONS)
            .args(["-XAtq", "-d", &self.superuser, "-c", sql]);
        processes::run(&mut psql, "").await
    }

    /// Slots do not outlive a postmaster. So while this node's is there, all that has come from
    /// that address has come from the same term's primary.
    pub async fn confirm(&self) -> anyhow::Result<()> {
        let sql: String = format!(
            "SELECT count(*) FROM pg_replication_slots WHERE slot_name = '{}'",
            self.upstream.slot
        );
        ensure!(
            self.query(&sql).await?.trim() == "1",
            "the primary has no slot for this node"
        );
        Ok(())
    }

    pub async fn rewind(&self, fork: Lsn) -> anyhow::Result<()> {
        self.query("CHECKPOINT").await?;
        let mut rewind = Command::new("pg_rewind");
        rewind.args([
            "--no-ensure-shutdown",
            "--no-sync",
            "-D",
            PGDATA,
            "--source-server",
            &self.superuser,
        ]);
        processes::run(&mut rewind, "").await?;
        // pg_rewind does nothing if the diverged records changed no page, yet recovery would
        // replay them and then be unable to follow.
        if !Path::new(PGDATA).join("backup_label").exists() {
            wal::cut(fork)?;
        }
        Ok(())
    }

    pub async fn clone_data(&self) -> anyhow::Result<()> {
        files::remove(PGDATA).await?;
        let mut backup = Command::new("pg_basebackup");
        backup.args([
            "-D",
            PGDATA,
            "-d",
            &self.replicator,
            "--slot",
            &self.upstream.slot,
        ]);
        processes::run(
            backup.args([
                "--checkpoint=fast",
                "--no-manifest",
                "--no-sync",
                "--no-password",
            ]),
            "",
        )
        .await
        .map(drop)
    }

    /// Starts the new directory, which may need WAL from the primary before it is consistent.
    /// PostgreSQL syncs all of it first, as after any unclean stop, so the tools need not.
    pub async fn catch_up(&self, server: &mut Server) -> anyhow::Result<()> {
        tokio::select! {
            started = server.start_streaming(&self.upstream) => started?,
            () = recovery_stalls() => bail!("recovery has stalled for {STALL_SECONDS} s"),
        }
        self.confirm()
            .await
            .context("the primary changed during the rebuild")
    }
}

/// Says whenever PostgreSQL or its tools have done some work. It never returns.
pub async fn report_progress(brain: &Brain) {
    let mut last: Option<u64> = None;
    loop {
        let ticks: u64 = processes::running(&WRITERS)
            .into_iter()
            .filter_map(processes::cpu_ticks)
            .sum();
        if last.replace(ticks) != Some(ticks) {
            brain.tell(Node::rebuild_moved);
        }
        sleep(Duration::from_millis(500)).await;
    }
}

async fn recovery_stalls() {
    let (mut last, mut seconds): (Option<String>, u32) = (None, 0);
    while seconds < STALL_SECONDS {
        sleep(Duration::from_secs(1)).await;
        let now: Option<String> = processes::startup().map(|(_, segment)| segment);
        seconds = if now.is_some() && now == last {
            seconds + 1
        } else {
            0
        };
        last = now;
    }
}
