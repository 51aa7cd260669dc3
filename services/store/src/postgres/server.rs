//! The PostgreSQL process, and the manager's session with it.

use super::conf::{CONFIG_FILE, Conf, SESSION_OPTIONS, SOCKET_DIR, Upstream};
use crate::{
    files::{self, PGDATA},
    processes,
};
use anyhow::{Context, bail};
use devral_cluster::Lsn;
use nix::sys::signal::Signal;
use std::{process::Stdio, time::Duration};
use tokio::{
    process::{Child, Command},
    time::{sleep, timeout},
};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, SimpleQueryRow};

/// The pause between two looks at a state that PostgreSQL announces in no other way.
pub const POLL: Duration = Duration::from_millis(2);

/// Everything that writes to the data directory.
pub const WRITERS: [&str; 4] = ["postgres", "initdb", "pg_basebackup", "pg_rewind"];

pub struct Server {
    pub conf: Conf,
    postmaster: Option<Child>,
    session: Option<Client>,
}

impl Server {
    pub fn new(conf: Conf) -> Self {
        Self {
            conf,
            postmaster: None,
            session: None,
        }
    }

    pub fn is_running(&self) -> bool {
        self.postmaster.is_some()
    }

    /// Configures a standby with no upstream, and no slots from an earlier term.
    pub async fn prepare(&mut self) -> anyhow::Result<()> {
        self.conf.reset(&control_data().await?)?;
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
        let mut command = Command::new("postgres");
        command
            .args(["-D", PGDATA, "-c", &format!("config_file={CONFIG_FILE}")])
            .stdin(Stdio::null());
        self.postmaster = Some(command.spawn().context("cannot run postgres")?);
        // The postmaster writes its state here, and a look at the file leaves no line in the log.
        let takes_queries = async {
            let state =
                || std::fs::read_to_string(format!("{PGDATA}/postmaster.pid")).unwrap_or_default();
            while !state().lines().any(|line| line.trim() == "ready") {
                sleep(POLL * 5).await;
            }
        };
        tokio::select! {
            () = takes_queries => Ok(()),
            () = self.ended() => bail!("PostgreSQL does not start; its log says why. `devral reinit` replaces a standby's data"),
        }
    }

    pub async fn start_streaming(&mut self, upstream: &Upstream) -> anyhow::Result<()> {
        self.prepare().await?;
        self.conf.stream_from(Some(upstream))?;
        self.start().await
    }

    /// Resolves when the postmaster ends; never if none is running.
    pub async fn ended(&mut self) {
        match &mut self.postmaster {
            Some(postmaster) => drop(postmaster.wait().await),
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
        self.session = None;
        if self.is_running() {
            self.signal(Signal::SIGQUIT);
            let _it_is_hung = timeout(Duration::from_millis(200), self.ended()).await;
        }
        // Backends outlive a postmaster that was killed or is hung.
        while let survivors @ [_, ..] = &processes::running(&WRITERS)[..] {
            survivors
                .iter()
                .for_each(|&pid| processes::signal(pid, Signal::SIGKILL));
            sleep(POLL).await;
        }
        self.postmaster = None;
    }

    /// Stops with a shutdown checkpoint, which waits for the standbys. False if that took too long.
    pub async fn stop_cleanly(&mut self, deadline: Duration) -> bool {
        self.session = None;
        self.signal(Signal::SIGINT);
        let clean: bool = !self.is_running() || timeout(deadline, self.ended()).await.is_ok();
        self.kill().await;
        clean
    }

    /// Runs statements on the kept session, and returns their rows as text.
    pub async fn rows(&mut self, sql: &str) -> anyhow::Result<Vec<SimpleQueryRow>> {
        let session: &Client = match &mut self.session {
            Some(session) if !session.is_closed() => session,
            slot => slot.insert(connect().await?),
        };
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        };
        Ok(session
            .simple_query(sql)
            .await?
            .into_iter()
            .filter_map(row)
            .collect())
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

/// A new superuser session over the local socket.
pub async fn connect() -> anyhow::Result<Client> {
    let mut config = tokio_postgres::Config::new();
    config
        .host_path(SOCKET_DIR)
        .user("postgres")
        .application_name("devral")
        .options(SESSION_OPTIONS);
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

pub async fn control_data() -> anyhow::Result<String> {
    processes::run(
        Command::new("pg_controldata")
            .arg(PGDATA)
            .env("LC_ALL", "C"),
        "",
    )
    .await
}

pub fn lsn_at(row: &SimpleQueryRow, column: usize) -> anyhow::Result<Option<Lsn>> {
    Ok(row.get(column).map(str::parse).transpose()?)
}
