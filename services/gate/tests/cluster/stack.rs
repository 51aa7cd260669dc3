//! A throwaway project of three store nodes and the gate.

use std::{
    net::SocketAddr,
    process::Command,
    sync::atomic::{AtomicU32, Ordering},
    time::{Duration, Instant},
};

use anyhow::{Context, Result, bail, ensure};
use tokio_postgres::{Client, NoTls, error::SqlState};

pub const NODES: [&str; 3] = ["store-1", "store-2", "store-3"];
pub const PASSWORD: &str = "only-for-this-test";
const PATIENCE: Duration = Duration::from_secs(90);

pub struct Stack {
    name: String,
    variables: Vec<(&'static str, &'static str)>,
}

impl Stack {
    /// Returns once every node has its role.
    pub async fn up(variables: &[(&'static str, &'static str)]) -> Result<Self> {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let stack = Self {
            name: format!(
                "devral-gate-test-{}-{}",
                std::process::id(),
                COUNT.fetch_add(1, Ordering::Relaxed)
            ),
            variables: [
                variables,
                &[("DEVRAL_DB_PORT", "0"), ("DEVRAL_APP_PASSWORD", PASSWORD)],
            ]
            .concat(),
        };
        stack.compose(&[&["up", "--detach", "gate"], &NODES[..]].concat())?;
        stack.healthy().await?;
        Ok(stack)
    }

    pub fn compose(&self, arguments: &[&str]) -> Result<String> {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../../compose.yaml");
        let mut command = Command::new("docker");
        command.args(["compose", "--project-name", &self.name, "--file", file]);
        run(command.args(arguments).envs(self.variables.iter().copied()))
    }

    pub fn container(&self, service: &str) -> String {
        format!("{}-{service}-1", self.name)
    }

    /// `docker WORDS... CONTAINER`.
    pub fn docker(&self, words: &[&str], service: &str) -> Result<String> {
        run(Command::new("docker")
            .args(words)
            .arg(self.container(service)))
    }

    /// A busy machine can fail to freeze a container at the first try.
    pub async fn freeze(&self, service: &str) -> Result<()> {
        eventually("a freeze", async || {
            self.docker(&["pause"], service).map(drop)
        })
        .await
    }

    pub fn wipe(&self, node: &str) -> Result<()> {
        self.docker(&["rm", "--force"], node)?;
        run(Command::new("docker").args(["volume", "rm", &format!("{}_{node}", self.name)]))
            .map(drop)
    }

    pub fn exec(&self, service: &str, command: &[&str]) -> Result<String> {
        run(Command::new("docker")
            .args(["exec", &self.container(service)])
            .args(command))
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

    pub fn primary(&self) -> Result<&'static str> {
        let status: serde_json::Value =
            serde_json::from_str(&self.exec("gate", &["devral-store", "status"])?)?;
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

    pub fn address(&self) -> Result<SocketAddr> {
        Ok(self.compose(&["port", "gate", "5432"])?.trim().parse()?)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        // The harness shows this only for a test that failed.
        println!(
            "{}",
            self.compose(&["logs", "--tail=30"]).unwrap_or_default()
        );
        let _ = self.compose(&["kill"]);
        let _ = self.compose(&["down", "--volumes", "--timeout=0"]);
    }
}

pub fn run(command: &mut Command) -> Result<String> {
    let output = command.output()?;
    ensure!(
        output.status.success(),
        "{command:?}: {}",
        String::from_utf8_lossy(&output.stderr)
    );
    Ok(String::from_utf8(output.stdout)?)
}

pub async fn eventually<T>(what: &str, mut attempt: impl AsyncFnMut() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + PATIENCE;
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if Instant::now() > deadline => {
                return Err(error.context(format!("gave up on {what}")));
            }
            Err(_) => tokio::time::sleep(Duration::from_millis(200)).await,
        }
    }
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
