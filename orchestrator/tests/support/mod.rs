//! Throwaway Compose projects for tests, and the `devral` binary run against them.
//!
//! A test that uses [`Stack::up`] is marked `#[ignore = "needs Docker"]`.

// Each test binary uses its own share of this module.
#![allow(dead_code)]

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

pub const PATIENCE: Duration = Duration::from_secs(90);

/// A finished command.
#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Self {
        Self::from(
            command
                .stdin(Stdio::null())
                .output()
                .expect("the command starts"),
        )
    }

    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert_eq!(
            self.code,
            Some(code),
            "stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn ok(self) -> Self {
        self.exits(0)
    }

    /// Asserts that `text` was printed, on either stream.
    #[track_caller]
    pub fn says(self, text: &str) -> Self {
        assert!(
            self.stdout.contains(text) || self.stderr.contains(text),
            "no {text:?} in stdout:\n{}\nstderr:\n{}",
            self.stdout,
            self.stderr
        );
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {self:?}"))
    }
}

impl From<std::process::Output> for Run {
    fn from(output: std::process::Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: String::from_utf8_lossy(&output.stdout).into_owned(),
            stderr: String::from_utf8_lossy(&output.stderr).into_owned(),
        }
    }
}

pub fn devral() -> Command {
    Command::new(env!("CARGO_BIN_EXE_devral"))
}

pub fn docker(arguments: &[&str]) -> Run {
    Run::of(Command::new("docker").args(arguments))
}

/// A project in a folder of its own. Dropping it removes its containers, networks and volumes.
pub struct Stack {
    pub name: String,
    folder: TempDir,
    started: bool,
}

impl Stack {
    /// An empty folder.
    pub fn empty() -> Self {
        static COUNT: AtomicU32 = AtomicU32::new(0);
        let name = format!(
            "devral-test-{}-{}",
            std::process::id(),
            COUNT.fetch_add(1, Ordering::Relaxed)
        );
        Self {
            name,
            folder: tempfile::tempdir().expect("a temporary folder"),
            started: false,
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
        self.started = true;
        let config =
            devral::compose::Config(self.compose(&["config", "--format", "json"]).ok().json());
        let services = if services.is_empty() {
            config.services_without_monitoring()
        } else {
            services.to_vec()
        };
        self.compose(&[&["up", "--wait", "--wait-timeout=120"], services.as_slice()].concat())
            .ok();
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
    pub fn aim(&self, mut command: Command) -> Command {
        command
            .current_dir(self.folder())
            .env("COMPOSE_PROJECT_NAME", &self.name)
            .env_remove("COMPOSE_FILE");
        for port in ["HTTP", "DB", "PROMETHEUS", "GRAFANA"] {
            command.env(format!("DEVRAL_{port}_PORT"), "0");
        }
        command
    }

    /// Runs `devral`.
    pub fn run(&self, arguments: &[&str]) -> Run {
        Run::of(self.aim(devral()).args(arguments))
    }

    /// Runs `docker compose`.
    pub fn compose(&self, arguments: &[&str]) -> Run {
        Run::of(
            self.aim(Command::new("docker"))
                .arg("compose")
                .args(arguments),
        )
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
        format!("{}-{service}-1", self.name)
    }

    pub fn published(&self, service: &str, port: u16) -> SocketAddr {
        let address = self
            .compose(&["port", service, &port.to_string()])
            .ok()
            .stdout;
        address.trim().parse().expect("an address and a port")
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        if !self.started {
            return;
        }
        if std::thread::panicking() {
            eprintln!("{}", self.compose(&["logs", "--tail=30"]).stdout);
        }
        self.compose(&["down", "--volumes", "--remove-orphans", "--timeout=0"]);
    }
}

/// Polls until `check` gives a value, for at most [`PATIENCE`].
#[track_caller]
pub fn eventually<T>(what: &str, mut check: impl FnMut() -> Option<T>) -> T {
    let deadline = Instant::now() + PATIENCE;
    loop {
        if let Some(value) = check() {
            return value;
        }
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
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
    stream.set_read_timeout(Some(PATIENCE))?;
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
