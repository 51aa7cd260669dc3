//! The project's own Compose stack, under a throwaway name.

use std::net::SocketAddr;
use std::process::Command;

use serde_json::Value;

use crate::until;

pub struct Store {
    project: String,
    command: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Store {
    pub async fn one_node(variables: &[(&str, &str)]) -> Self {
        Self::up(&["compose/one-node.yaml"], &["gate"], variables).await
    }

    pub async fn three_nodes(variables: &[(&str, &str)]) -> Self {
        Self::up(&[], &["gate", "store-2", "store-3"], variables).await
    }

    async fn up(overlays: &[&str], services: &[&str], variables: &[(&str, &str)]) -> Self {
        let project = format!("devral-test-{:08x}", rand::random::<u32>());
        let mut command = vec!["compose", "--env-file", "/dev/null", "-p", &project];
        command.extend(
            ["compose.yaml"]
                .iter()
                .chain(overlays)
                .flat_map(|file| ["-f", file]),
        );
        let ports = [("DEVRAL_DB_PORT", "0"), ("DEVRAL_HTTP_PORT", "0")];
        let variables = ports.iter().chain(variables);
        let store = Self {
            command: command.into_iter().map(Into::into).collect(),
            variables: variables
                .map(|&(name, it)| (name.into(), it.into()))
                .collect(),
            project,
        };
        store.start(services).await;
        store
    }

    fn compose(&self) -> Command {
        let mut command = Command::new("docker");
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."));
        command.args(&self.command).envs(self.variables.clone());
        command
    }

    pub async fn start(&self, arguments: &[&str]) {
        let mut up = self.compose();
        up.args(["up", "--no-build", "--wait", "--wait-timeout", "120"]);
        up.args(arguments);
        run(up).await;
    }

    pub fn container(&self, service: &str, number: u8) -> String {
        format!("{}-{service}-{number}", self.project)
    }

    pub async fn exec(&self, service: &str, command: &[&str]) -> String {
        docker(&[&["exec", &self.container(service, 1)], command].concat()).await
    }

    /// As the superuser, in the app's database.
    pub async fn sql(&self, node: &str, sql: &str) -> String {
        self.exec(node, &["psql", "-At", "-d", "app", "-c", sql])
            .await
    }

    pub async fn published(&self, service: &str, port: &str) -> SocketAddr {
        let address = docker(&["port", &self.container(service, 1), port]).await;
        address.parse().unwrap()
    }

    pub async fn url(&self) -> String {
        let url = self.exec("store-1", &["devral-store", "url"]).await;
        url.replace(
            "gate:5432",
            &self.published("gate", "5432").await.to_string(),
        )
    }

    /// Waits until every node has its role.
    pub async fn primary(&self) -> String {
        let status = async || -> Value {
            serde_json::from_str(&self.exec("gate", &["devral-store", "status"]).await).unwrap()
        };
        until("the store is healthy", async || {
            status().await["healthy"] == true
        })
        .await;
        status().await["primary"].as_str().unwrap().to_owned()
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let logs = self.compose().args(["logs", "--tail", "30"]).output();
            println!("{}", String::from_utf8_lossy(&logs.unwrap().stdout));
        }
        let _ = self.compose().args(["down", "-v", "-t", "0"]).output();
    }
}

pub async fn docker(arguments: &[&str]) -> String {
    let mut command = Command::new("docker");
    command.args(arguments);
    run(command).await
}

async fn run(command: Command) -> String {
    let description = format!("{command:?}");
    let output = tokio::process::Command::from(command)
        .output()
        .await
        .unwrap();
    assert!(output.status.success(), "{description}: {output:?}");
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}
