//! A throwaway project of three store nodes and the gate.

use std::{net::SocketAddr, process::Command, time::Duration};

use anyhow::{Context, Result, bail, ensure};
use devral_testkit::{CleanUp, Logs, Patience, Project, docker, stdout, throwaway_name};
use tokio_postgres::{Client, NoTls, error::SqlState};

pub const NODES: [&str; 3] = ["store-1", "store-2", "store-3"];
pub const PASSWORD: &str = "only-for-this-test";
const PATIENCE: Patience = Patience {
    limit: Duration::from_secs(90),
    pause: Duration::from_millis(200),
};
const CLEAN_UP: CleanUp = CleanUp {
    logs: Logs::Always(&["logs", "--tail=30"]),
    removal: &[&["kill"], &["down", "--volumes", "--timeout=0"]],
};

pub struct Stack {
    project: Project,
}

impl Stack {
    /// Returns once every node has its role.
    pub async fn up(variables: &[(&str, &str)]) -> Result<Self> {
        let name = throwaway_name("devral-gate-test");
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compose.yaml");
        let mut project = Project::new(&name, &["--project-name", &name, "--file", file]);
        project.set(variables);
        project.set(&[("DEVRAL_DB_PORT", "0"), ("DEVRAL_APP_PASSWORD", PASSWORD)]);
        project.on_drop(CLEAN_UP);
        run(&mut project.up(&["--detach"], &[&["gate"], &NODES[..]].concat()))?;
        let stack = Self { project };
        stack.healthy().await?;
        Ok(stack)
    }

    pub fn compose(&self, arguments: &[&str]) -> Result<String> {
        run(&mut self.project.compose(arguments))
    }

    pub fn container(&self, service: &str) -> String {
        self.project.container(service, 1)
    }

    /// `docker WORDS... CONTAINER`.
    pub fn docker(&self, words: &[&str], service: &str) -> Result<String> {
        run(docker(words).arg(self.container(service)))
    }

    /// A busy machine can fail to freeze a container at the first try.
    pub async fn freeze(&self, service: &str) -> Result<()> {
        eventually("a freeze", async || {
            self.docker(&["pause"], service).map(drop)
        })
        .await
    }

    pub fn address_of(&self, service: &str) -> Result<String> {
        let format = "--format={{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
        Ok(self.docker(&["inspect", format], service)?.trim().into())
    }

    /// Drops a service's matching packets at an nftables hook: `input` or `output`.
    pub fn drop_packets(&self, service: &str, hook: &str, matching: &str) -> Result<()> {
        let chain = format!("add chain ip cut rules {{ type filter hook {hook} priority 0; }}");
        let rules = format!("add table ip cut; {chain}; add rule ip cut rules {matching} drop");
        let network = format!("--network=container:{}", self.container(service));
        let toolbox = concat!("devral-toolbox:", env!("CARGO_PKG_VERSION"));
        let options = ["run", "--rm", "--cap-add=NET_ADMIN", &network];
        run(docker(&options).args([toolbox, "nft", &rules])).map(drop)
    }

    pub fn wipe(&self, node: &str) -> Result<()> {
        self.docker(&["rm", "--force"], node)?;
        run(&mut docker(&["volume", "rm", &self.project.resource(node)])).map(drop)
    }

    pub fn exec(&self, service: &str, command: &[&str]) -> Result<String> {
        run(&mut self.project.exec(service, command))
    }

    pub async fn healthy(&self) -> Result<()> {
        eventually("a healthy cluster", async || {
            let status: serde_json::Value =
                serde_json::from_str(&self.exec("store-1", &["devral-store", "status"])?)?;
            ensure!(status["healthy"] == true, "{status}");
            self.exec("gate", &["devral-gate", "probe", "/readyz"])
                .map(drop)
        })
        .await
    }

    fn status(&self) -> Result<serde_json::Value> {
        Ok(serde_json::from_str(
            &self.exec("gate", &["devral-store", "status"])?,
        )?)
    }

    pub fn term(&self) -> Result<u64> {
        self.status()?["term"].as_u64().context("there is no term")
    }

    /// Waits until the node has asked the gates to drain.
    pub async fn is_draining(&self, node: &str) -> Result<()> {
        eventually("the drain", async || {
            let status: serde_json::Value =
                serde_json::from_str(&self.exec(node, &["devral-store", "probe", "/status"])?)?;
            ensure!(status["draining"].is_u64(), "{status}");
            Ok(())
        })
        .await
    }

    pub fn primary(&self) -> Result<&'static str> {
        let status = self.status()?;
        NODES
            .into_iter()
            .find(|&node| status["primary"] == node)
            .context("there is no primary")
    }

    pub fn metric(&self, name: &str) -> Result<f64> {
        let metrics = self.exec("gate", &["devral-gate", "probe", "/metrics"])?;
        let value = metrics
            .lines()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(' '));
        Ok(value
            .with_context(|| format!("no {name} in {metrics}"))?
            .parse()?)
    }

    pub async fn metric_reaches(&self, name: &str, wanted: f64) -> Result<()> {
        eventually(name, async || match self.metric(name)? {
            value if value == wanted => Ok(()),
            value => bail!("it is {value}, not {wanted}"),
        })
        .await
    }

    /// Starts another gate beside the first.
    pub fn second_gate(&self) -> Result<SocketAddr> {
        self.compose(&[
            "up",
            "--detach",
            "--no-recreate",
            "--no-deps",
            "--scale=gate=2",
            "gate",
        ])?;
        Ok(run(&mut docker(&[
            "port",
            &self.project.container("gate", 2),
            "5432",
        ]))?
        .trim()
        .parse()?)
    }

    pub fn address(&self) -> Result<SocketAddr> {
        self.project.published("gate", "5432")
    }
}

pub fn run(command: &mut Command) -> Result<String> {
    stdout(command).with_context(|| format!("{command:?}"))
}

pub async fn eventually<T>(what: &str, attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    PATIENCE.retry(what, attempt).await
}

pub async fn connect(gate: SocketAddr) -> Result<Client, tokio_postgres::Error> {
    let url = format!("postgres://app:{PASSWORD}@{gate}/app");
    let (client, connection) = tokio_postgres::connect(&url, NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// The SQLSTATE, or `00000` for success.
pub fn code<T>(result: Result<T, tokio_postgres::Error>) -> String {
    match result {
        Ok(_) => "00000".into(),
        Err(error) => error
            .code()
            .map(SqlState::code)
            .map_or_else(|| error.to_string(), str::to_owned),
    }
}
