//! A throwaway Compose project.

use std::process::Stdio;

use anyhow::{Context, ensure};
use tokio::process::Command;

/// As Linux reports them in `/proc/PID/stat`.
const TICKS_A_SECOND: f64 = 100.0;

pub struct Stack {
    project: String,
    file: &'static str,
    variables: Vec<(&'static str, String)>,
}

impl Stack {
    /// Starts `services` and those they need, or all of them if none is named.
    pub async fn up(
        file: &'static str,
        variables: &[(&'static str, &str)],
        services: &[&str],
    ) -> anyhow::Result<Self> {
        let variables = variables.iter().map(|&(name, value)| (name, value.into()));
        let stack = Self {
            project: format!("devral-bench-{:08x}", rand::random::<u32>()),
            file,
            variables: variables.collect(),
        };
        let mut up = stack.compose();
        up.args(["up", "--detach", "--no-build"]).args(services);
        output(up.into()).await?;
        Ok(stack)
    }

    /// The user's own settings are kept out, so that the defaults are what is measured.
    fn compose(&self) -> std::process::Command {
        let mut command = std::process::Command::new("docker");
        command.args(["compose", "--env-file", "/dev/null"]);
        command.args(["-p", &self.project, "-f", self.file]);
        for (name, _) in std::env::vars_os() {
            if name.as_encoded_bytes().starts_with(b"DEVRAL_") {
                command.env_remove(name);
            }
        }
        command.envs(self.variables.iter().cloned());
        command
    }

    pub fn network(&self) -> String {
        format!("{}_default", self.project)
    }

    pub fn container(&self, service: &str) -> String {
        format!("{}-{service}-1", self.project)
    }

    pub async fn exec(&self, service: &str, command: &[&str]) -> anyhow::Result<String> {
        docker(&[&["exec", &self.container(service)], command].concat()).await
    }

    /// The port on 127.0.0.1 that leads to a service's.
    pub async fn published(&self, service: &str, port: &str) -> anyhow::Result<u16> {
        let address = docker(&["port", &self.container(service), port]).await?;
        let (_, port) = address.trim().rsplit_once(':').context("no port")?;
        Ok(port.parse()?)
    }

    /// CPU time, user and system, of all the container's processes that are called `name`.
    pub async fn cpu_seconds(&self, service: &str, name: &str) -> anyhow::Result<f64> {
        let script = format!("cat /proc/[0-9]*/stat | grep -F '({name:.15})'");
        let mut ticks = 0.0;
        for line in self.exec(service, &["sh", "-c", &script]).await?.lines() {
            for field in line.split(' ').skip(13).take(2) {
                ticks += field.parse::<f64>()?;
            }
        }
        Ok(ticks / TICKS_A_SECOND)
    }

    /// Resident megabytes of the container's largest process that is called `name`.
    pub async fn megabytes(&self, service: &str, name: &str) -> anyhow::Result<f64> {
        let script = format!(
            "grep -hs VmRSS $(grep -ls '^Name:.{name:.15}$' /proc/[0-9]*/status) /dev/null || true"
        );
        let sizes = self.exec(service, &["sh", "-c", &script]).await?;
        let sizes = sizes.split_whitespace().flat_map(str::parse::<u32>);
        let kibibytes = sizes
            .max()
            .with_context(|| format!("no {name} is running"))?;
        Ok(f64::from(kibibytes) * 1024.0 / 1e6)
    }
}

impl Drop for Stack {
    fn drop(&mut self) {
        let mut down = self.compose();
        down.args(["down", "--volumes", "--timeout", "0"]);
        if !down.output().is_ok_and(|output| output.status.success()) {
            eprintln!("could not remove the Compose project {}", self.project);
        }
    }
}

pub async fn docker(arguments: &[&str]) -> anyhow::Result<String> {
    let mut command = Command::new("docker");
    command.args(arguments);
    output(command).await
}

async fn output(mut command: Command) -> anyhow::Result<String> {
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output();
    let output = output.await.context("cannot run docker")?;
    ensure!(
        output.status.success(),
        "docker failed ({}): {}",
        output.status,
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
