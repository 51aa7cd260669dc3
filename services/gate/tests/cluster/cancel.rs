//! The cancelled-commit hole: the part that the gate closes, and exactly the part that it cannot.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use tokio::task::JoinHandle;
use tokio_postgres::{CancelToken, NoTls};

use crate::stack::{NODES, Stack, code, connect, eventually};

const SUCCESS: &str = "00000";
const CANCELLED: &str = "57014";
const UNKNOWN: &str = "08007";
const SILENCED: &str = "SET client_min_messages = error";

/// A primary that stays one although its standbys are frozen.
struct Scene {
    stack: Stack,
    gate: SocketAddr,
    primary: &'static str,
}

/// A statement that is under way on a connection of its own.
struct Waiting {
    pid: i32,
    token: CancelToken,
    outcome: JoinHandle<String>,
}

#[derive(Clone, Copy, Debug)]
enum Protocol {
    Simple,
    Extended,
}

#[derive(Clone, Copy, Debug)]
enum Means {
    Request,
    Function,
}

impl Scene {
    async fn new(hold: &'static str) -> Result<Self> {
        let stack = Stack::up(&[
            ("DEVRAL_HEARTBEAT_MISSES", "600"),
            ("DEVRAL_HOLD_TIMEOUT", hold),
        ])
        .await?;
        let (gate, primary) = (stack.address()?, stack.primary()?);
        connect(gate)
            .await?
            .batch_execute("CREATE TABLE t (id serial PRIMARY KEY)")
            .await?;
        Ok(Self {
            stack,
            gate,
            primary,
        })
    }

    fn standbys(&self) -> impl Iterator<Item = &'static str> {
        NODES.into_iter().filter(|&node| node != self.primary)
    }

    async fn freeze(&self) -> Result<()> {
        for node in self.standbys() {
            self.stack.freeze(node).await?;
        }
        Ok(())
    }

    fn thaw(&self) -> Result<()> {
        self.standbys()
            .try_for_each(|node| self.stack.docker(&["unpause"], node).map(drop))
    }

    /// Thaws the standbys until a commit succeeds, which leaves no doubt, and freezes them again.
    async fn settle(&self) -> Result<()> {
        self.thaw()?;
        let write = async || {
            Ok(connect(self.gate)
                .await?
                .batch_execute("INSERT INTO t DEFAULT VALUES")
                .await?)
        };
        eventually("a commit", write).await?;
        self.freeze().await
    }

    fn superuser(&self, query: &str) -> Result<String> {
        Ok(self
            .stack
            .exec(self.primary, &["psql", "-Atc", query])?
            .trim()
            .to_owned())
    }

    async fn waits(&self, pid: i32, event: &str) -> Result<()> {
        eventually(event, async || {
            let now = self.superuser(&format!(
                "SELECT wait_event FROM pg_stat_activity WHERE pid = {pid}"
            ))?;
            ensure!(now == event, "it waits for {now}");
            Ok(())
        })
        .await
    }

    async fn start(
        &self,
        setting: &str,
        protocol: Protocol,
        statement: &'static str,
        event: &str,
    ) -> Result<Waiting> {
        let client = connect(self.gate).await?;
        client.batch_execute(setting).await?;
        let pid = client
            .query_one("SELECT pg_backend_pid()", &[])
            .await?
            .get(0);
        let token = client.cancel_token();
        let outcome = tokio::spawn(async move {
            match protocol {
                Protocol::Simple => code(client.batch_execute(statement).await),
                Protocol::Extended => code(client.execute(statement, &[]).await),
            }
        });
        self.waits(pid, event).await?;
        Ok(Waiting {
            pid,
            token,
            outcome,
        })
    }

    async fn cancel(&self, waiting: &Waiting, means: Means) -> Result<()> {
        match means {
            Means::Request => Ok(waiting.token.cancel_query(NoTls).await?),
            Means::Function => self
                .superuser(&format!("SELECT pg_cancel_backend({})", waiting.pid))
                .map(drop),
        }
    }

    async fn cancelled_commit(
        &self,
        setting: &str,
        protocol: Protocol,
        means: Means,
    ) -> Result<String> {
        let waiting = self
            .start(setting, protocol, "INSERT INTO t DEFAULT VALUES", "SyncRep")
            .await?;
        self.cancel(&waiting, means).await?;
        Ok(waiting.outcome.await?)
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_cancelled_commit_is_no_success_while_no_standby_has_it() -> Result<()> {
    let scene = Scene::new("2s").await?;
    scene.freeze().await?;

    for protocol in [Protocol::Simple, Protocol::Extended] {
        let query = scene
            .start("", protocol, "SELECT pg_sleep(600)", "PgSleep")
            .await?;
        scene.cancel(&query, Means::Request).await?;
        assert_eq!(
            query.outcome.await?,
            CANCELLED,
            "an ordinary query, {protocol:?}"
        );
    }

    for case @ (setting, protocol, means) in [
        ("", Protocol::Simple, Means::Request),
        (SILENCED, Protocol::Simple, Means::Request),
        (SILENCED, Protocol::Extended, Means::Request),
        ("", Protocol::Extended, Means::Function),
    ] {
        assert_eq!(
            scene.cancelled_commit(setting, protocol, means).await?,
            UNKNOWN,
            "{case:?}"
        );
        scene.settle().await?;
    }

    // The client retries on another connection, in a way that writes nothing and so waits for nothing.
    let insert = "INSERT INTO t VALUES (-1) ON CONFLICT DO NOTHING";
    let first = scene.start("", Protocol::Simple, insert, "SyncRep").await?;
    scene.cancel(&first, Means::Request).await?;
    assert_eq!(first.outcome.await?, UNKNOWN);
    assert_eq!(
        code(connect(scene.gate).await?.batch_execute(insert).await),
        UNKNOWN,
        "the retry"
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_cancelled_commit_succeeds_once_replicated_and_two_holes_remain() -> Result<()> {
    let scene = Scene::new("2m").await?;
    scene.freeze().await?;

    // Neither leaves a trace on the wire. Both are told success while the primary has the only copy.
    assert_eq!(
        scene
            .cancelled_commit(SILENCED, Protocol::Simple, Means::Function)
            .await?,
        SUCCESS
    );
    let unsynchronised = "SET synchronous_commit = local; INSERT INTO t DEFAULT VALUES";
    assert_eq!(
        code(
            connect(scene.gate)
                .await?
                .batch_execute(unsynchronised)
                .await
        ),
        SUCCESS
    );

    let commit = scene
        .start(
            "",
            Protocol::Simple,
            "INSERT INTO t DEFAULT VALUES",
            "SyncRep",
        )
        .await?;
    scene.cancel(&commit, Means::Request).await?;
    scene.waits(commit.pid, "ClientRead").await?;
    assert!(
        !commit.outcome.is_finished(),
        "the gate passed PostgreSQL's answer on"
    );
    scene.thaw()?;
    assert_eq!(commit.outcome.await?, SUCCESS);
    Ok(())
}
