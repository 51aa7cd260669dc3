//! The PostgreSQL process, and the manager's session with it.

use super::{
    conf::{BACKLOG_FILE, CONFIG_FILE, Conf, Feed, SOCKET_DIR},
    control_file::ControlFile,
    session::Session,
};
use crate::{
    files::{self, PGDATA},
    processes::{self, WRITERS},
};
use anyhow::{Context, bail};
use devral_cluster::Lsn;
use nix::sys::signal::Signal;
use std::{process::Stdio, time::Duration};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};
use tokio_postgres::SimpleQueryRow;

/// The pause between two looks at a state that PostgreSQL announces in no other way.
pub const POLL: Duration = Duration::from_millis(2);

pub struct Server {
    pub conf: Conf,
    postmaster: Option<Child>,
    pub session: Session,
    /// The last postmaster gave up because one of its children crashed.
    pub lost_a_backend: bool,
    module_key: String,
}

impl Server {
    pub fn new(conf: Conf, module_key: String) -> Self {
        Self {
            conf,
            postmaster: None,
            session: Session::default(),
            lost_a_backend: false,
            module_key,
        }
    }

    pub fn is_running(&self) -> bool {
        self.postmaster.is_some()
    }

    /// Configures a standby with no upstream, and no slots from an earlier term.
    pub async fn prepare(&mut self) -> anyhow::Result<()> {
        self.kill().await;
        self.conf.reset(&ControlFile::read().await?)?;
        for leftover in ["postmaster.pid", "recovery.signal"] {
            files::remove(format!("{PGDATA}/{leftover}")).await?;
        }
        files::remove(format!("{SOCKET_DIR}/.s.PGSQL.5432.lock")).await?;
        for slot in files::names(format!("{PGDATA}/pg_replslot"))? {
            files::remove(format!("{PGDATA}/pg_replslot/{slot}")).await?;
        }
        for name in ["standby.signal", "postgresql.auto.conf"] {
            std::fs::write(format!("{PGDATA}/{name}"), "")
                .with_context(|| format!("cannot write {name}"))?;
        }
        Ok(())
    }

    /// Starts it, and returns once it takes queries. That takes as long as its recovery does.
    pub async fn start(&mut self) -> anyhow::Result<()> {
        self.spawn()?;
        self.await_start(async {
            while !takes_queries() {
                sleep(POLL * 5).await;
            }
            Ok(())
        })
        .await
    }

    /// Starts a standby, and does not wait: one that streams may take no queries for a long time.
    pub async fn start_streaming(&mut self, feed: &Feed) -> anyhow::Result<()> {
        self.prepare().await?;
        self.conf.stream_from(Some(feed))?;
        self.spawn()
    }

    fn spawn(&mut self) -> anyhow::Result<()> {
        let mut command = Command::new("postgres");
        command
            .args(["-D", PGDATA, "-c", &format!("config_file={CONFIG_FILE}")])
            .env("DEVRAL_MODULE_KEY", &self.module_key)
            .stdin(Stdio::null());
        self.postmaster = Some(command.spawn().context("cannot run postgres")?);
        Ok(())
    }

    /// Waits for a stage of its start, unless it ends first.
    pub async fn await_start(
        &mut self,
        stage: impl Future<Output = anyhow::Result<()>>,
    ) -> anyhow::Result<()> {
        tokio::select! {
            reached = stage => reached,
            () = self.ended() => bail!("PostgreSQL does not start; its log says why"),
        }
    }

    /// Resolves when the postmaster ends; never if none is running.
    pub async fn ended(&mut self) {
        match &mut self.postmaster {
            // Any stop that was asked for ends with 0, and a kill with a signal.
            Some(postmaster) => {
                let status = postmaster.wait().await;
                self.lost_a_backend = status.is_ok_and(|status| status.code() == Some(1));
            }
            None => std::future::pending().await,
        }
    }

    pub fn signal(&self, signal: Signal) {
        if let Some(pid) = self.postmaster.as_ref().and_then(Child::id) {
            processes::signal(pid, signal);
        }
    }

    /// Stops at once. When it returns, no process can commit or touch the data directory.
    pub async fn kill(&mut self) {
        self.session.close();
        if self.is_running() {
            self.signal(Signal::SIGQUIT);
            let _it_is_hung = timeout(Duration::from_millis(200), self.ended()).await;
        }
        while self.abandon() {
            sleep(POLL).await;
        }
    }

    /// Kills without waiting, as a process that waits for a slow disk takes its time to end. False
    /// if none was left. Backends outlive a postmaster that was killed or is hung.
    pub fn abandon(&mut self) -> bool {
        self.session.close();
        self.postmaster = None;
        let survivors: Vec<processes::Process> = processes::running(&WRITERS);
        for survivor in &survivors {
            processes::signal(survivor.pid, Signal::SIGKILL);
        }
        !survivors.is_empty()
    }

    /// Stops with a shutdown checkpoint, which waits for the standbys. False if that took too long.
    pub async fn stop_cleanly(&mut self, deadline: Duration) -> bool {
        self.session.close();
        self.signal(Signal::SIGINT);
        let clean: bool = !self.is_running() || timeout(deadline, self.ended()).await.is_ok();
        self.kill().await;
        clean
    }

    /// Runs statements on the kept session, and returns their rows as text.
    pub async fn rows(&mut self, sql: &str) -> anyhow::Result<Vec<SimpleQueryRow>> {
        self.session.rows(sql).await
    }

    pub async fn row(&mut self, sql: &str) -> anyhow::Result<SimpleQueryRow> {
        self.rows(sql)
            .await?
            .pop()
            .with_context(|| format!("no row from: {sql}"))
    }

    /// Has the configuration read again, and waits until `condition` is true in the kept session.
    /// The postmaster signals its children only after it has read the files itself.
    pub async fn reload_until(&mut self, condition: &str) -> anyhow::Result<()> {
        self.signal(Signal::SIGHUP);
        self.until(condition).await
    }

    pub async fn until(&mut self, condition: &str) -> anyhow::Result<()> {
        while self.row(&format!("SELECT {condition}")).await?.get(0) != Some("t") {
            sleep(POLL).await;
        }
        Ok(())
    }
}

/// The postmaster writes its state to a file, and a look at that leaves no line in the log.
fn postmaster_state() -> String {
    std::fs::read_to_string(format!("{PGDATA}/postmaster.pid")).unwrap_or_default()
}

pub fn takes_queries() -> bool {
    postmaster_state()
        .lines()
        .any(|line| line.trim() == "ready")
}

/// Has PostgreSQL keep so many bytes of WAL, or else its usual amount. No replication slot would do:
/// none can begin in the past, and a repair loses it.
pub fn keep_wal(bytes: Option<u64>) -> anyhow::Result<()> {
    let line = |bytes: u64| format!("wal_keep_size = '{}MB'\n", bytes >> 20);
    let text: String = bytes.map(line).unwrap_or_default();
    if std::fs::read_to_string(BACKLOG_FILE)? == text {
        return Ok(());
    }
    files::write_durably(BACKLOG_FILE, &text, 0o600)?;
    // A postmaster writes its number once it handles signals. One that was killed leaves it behind.
    let pid: Option<u32> = (postmaster_state().lines().next()).and_then(|line| line.parse().ok());
    if let Some(pid) = pid.filter(|&pid| {
        processes::running(&["postgres"])
            .iter()
            .any(|it| it.pid == pid)
    }) {
        processes::signal(pid, Signal::SIGHUP);
    }
    Ok(())
}

pub fn lsn_at(row: &SimpleQueryRow, column: usize) -> anyhow::Result<Option<Lsn>> {
    Ok(row.get(column).map(str::parse).transpose()?)
}
