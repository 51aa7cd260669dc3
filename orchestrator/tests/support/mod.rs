//! Throwaway Compose projects for tests, and the `devral` binary run against them.
//!
//! A test that uses [`Stack::up`] is marked `#[ignore = "needs Docker"]`.

// Each test binary uses its own share of this module.
#![allow(dead_code)]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

pub use devral_testkit::Run;
use devral_testkit::{CleanUp, Logs, Patience, Project, throwaway_name};
use tempfile::TempDir;

const PATIENCE: Patience = Patience {
    limit: Duration::from_secs(90),
    pause: Duration::from_millis(100),
};
const CLEAN_UP: CleanUp = CleanUp {
    logs: Logs::OnPanic(&["logs", "--tail=30"]),
    removal: &[&["down", "--volumes", "--remove-orphans", "--timeout=0"]],
};

pub fn devral() -> Command {
    Command::new(env!("CARGO_BIN_EXE_devral"))
}

pub fn docker(arguments: &[&str]) -> Run {
    Run::of(&mut devral_testkit::docker(arguments))
}

/// A project in a folder of its own. Dropping it removes its containers, networks and volumes.
pub struct Stack {
    pub name: String,
    /// Before the folder, because its removal reads the files there.
    project: Project,
    folder: TempDir,
}

impl Stack {
    /// An empty folder.
    pub fn empty() -> Self {
        let name = throwaway_name("devral-test");
        let folder = tempfile::tempdir().expect("a temporary folder");
        let mut project = Project::new(&name, &[]);
        project.work_in(folder.path());
        project.set(&[("COMPOSE_PROJECT_NAME", &name)]);
        project.unset("COMPOSE_FILE");
        for port in ["HTTP", "DB", "PROMETHEUS", "GRAFANA"] {
            project.set(&[(&format!("DEVRAL_{port}_PORT"), "0")]);
        }
        Self {
            name,
            project,
            folder,
        }
    }

    /// A project whose compose.yaml is `yaml`.
    pub fn plain(yaml: &str) -> Self {
        let stack = Self::empty();
        stack.write("compose.yaml", yaml);
        stack
    }

    /// devral's own stack on free ports, with overlays such as "witness", and `variables` in its .env.
    pub fn devral(overlays: &[&str], variables: &[(&str, &str)]) -> Self {
        let stack = Self::empty();
        devral::stack::unpack(stack.folder()).expect("the stack unpacks");
        let mut env: String = variables
            .iter()
            .map(|(name, value)| format!("{name}='{value}'\n"))
            .collect();
        if !overlays.is_empty() {
            let files: String = overlays
                .iter()
                .map(|name| format!(":compose/{name}.yaml"))
                .collect();
            env += &format!("COMPOSE_FILE=compose.yaml{files}\n");
        }
        stack.write(".env", &env);
        stack
    }

    /// Starts `services` and waits until they are healthy. None means all but Prometheus and Grafana.
    pub fn up(mut self, services: &[&str]) -> Self {
        self.project.on_drop(CLEAN_UP);
        let config =
            devral::compose::Config(self.compose(&["config", "--format", "json"]).ok().json());
        let services = if services.is_empty() {
            config.services_without_monitoring()
        } else {
            services.to_vec()
        };
        Run::of(
            &mut self
                .project
                .up(&["--wait", "--wait-timeout=120"], &services),
        )
        .ok();
        self
    }

    /// Creates the containers of `services`, and starts none.
    pub fn create(mut self, services: &[&str]) -> Self {
        self.project.on_drop(CLEAN_UP);
        Run::of(&mut self.project.up(&["--no-start"], services)).ok();
        self
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn path(&self, file: &str) -> PathBuf {
        self.folder().join(file)
    }

    pub fn write(&self, file: &str, text: &str) {
        std::fs::write(self.path(file), text).expect("the file is written");
    }

    pub fn read(&self, file: &str) -> String {
        std::fs::read_to_string(self.path(file)).unwrap_or_else(|error| panic!("{file}: {error}"))
    }

    /// Aims a command at this project.
    pub fn aim(&self, command: Command) -> Command {
        self.project.aim(command)
    }

    /// Runs `devral`.
    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.aim(devral()).args(arguments))
    }

    /// Runs `docker compose`.
    pub fn compose(&self, arguments: &[&str]) -> Run {
        Run::of(&mut self.project.compose(arguments))
    }

    /// The ids of a service's running containers, sorted.
    pub fn running(&self, service: &str) -> Vec<String> {
        let project = format!("--filter=label=com.docker.compose.project={}", self.name);
        let service = format!("--filter=label=com.docker.compose.service={service}");
        let listed = docker(&[
            "ps",
            "--quiet",
            "--filter=status=running",
            &project,
            &service,
        ])
        .ok();
        let mut ids: Vec<_> = listed.stdout.lines().map(str::to_owned).collect();
        ids.sort();
        ids
    }

    /// The name of a service's first container.
    pub fn container(&self, service: &str) -> String {
        self.project.container(service, 1)
    }

    pub fn published(&self, service: &str, port: u16) -> SocketAddr {
        let address = self.project.published(service, &port.to_string());
        address.expect("the port is published")
    }
}

/// Polls until `check` gives a value, for at most [`PATIENCE`].
#[track_caller]
pub fn eventually<T>(what: &str, check: impl FnMut() -> Option<T>) -> T {
    PATIENCE.poll(what, check)
}

/// One request on a connection of its own: the status and the body.
pub fn http(
    address: SocketAddr,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &str,
) -> std::io::Result<(u16, String)> {
    let headers: String = headers
        .iter()
        .map(|(name, value)| format!("{name}: {value}\r\n"))
        .collect();
    // HTTP/1.0, so that the answer is never chunked and ends with the connection.
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: localhost\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(address)?;
    stream.set_read_timeout(Some(PATIENCE.limit))?;
    stream.write_all(request.as_bytes())?;
    let mut answer = String::new();
    stream.read_to_string(&mut answer)?;
    let status = answer
        .split(' ')
        .nth(1)
        .and_then(|status| status.parse().ok());
    let body = answer
        .split_once("\r\n\r\n")
        .map(|(_, body)| body.to_owned());
    status
        .zip(body)
        .ok_or_else(|| std::io::Error::other(format!("not an HTTP answer: {answer:?}")))
}
