//! The `docker compose` command, which alone knows how to read Compose files.

mod config;
pub mod dotenv;
pub mod files;
pub(crate) mod mounted;

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use devral_budget::Reading;
use tokio::process::Command;

use crate::interrupt::Interrupt;
pub use config::{Config, defined_part};

/// How to call Compose for one project. What is left empty, Compose settles by its own rules.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Compose {
    /// `-p`.
    pub name: Option<String>,
    /// `-f`, relative to `folder`.
    pub files: Vec<PathBuf>,
    /// `--env-file`.
    pub env_files: Vec<PathBuf>,
    /// `--project-directory`.
    pub project_directory: Option<PathBuf>,
    /// Where Compose runs, if not in the current folder.
    pub folder: Option<PathBuf>,
    /// Variables set over the environment's.
    pub variables: BTreeMap<String, String>,
}

impl Compose {
    /// The merged files with every variable filled in. It needs no engine.
    pub async fn config(&self) -> Result<Config> {
        let json = self.run(&["config", "--format", "json"]).await?;
        Ok(Config(
            serde_json::from_str(&json).context("`docker compose config` printed no JSON")?,
        ))
    }

    pub(crate) async fn reading(&self) -> Result<Reading> {
        mounted::reading(&self.config().await?.0)
    }

    /// The hash by which Compose tells whether a container still matches its service.
    pub async fn config_hash(&self, service: &str) -> Result<String> {
        let line = self.run(&["config", "--hash", service]).await?;
        let hash = line.split_whitespace().nth(1);
        Ok(hash
            .with_context(|| format!("Compose printed no hash for {service}"))?
            .to_owned())
    }

    /// Starts `services` (all, if empty) and what they depend on, building images that are missing.
    /// With `wait` it returns once they are healthy.
    pub async fn up(&self, services: &[&str], wait: Option<Duration>) -> Result<()> {
        let limit = wait.map(|wait| format!("--wait-timeout={}", wait.as_secs()));
        let mut arguments = vec!["up", "--detach"];
        if let Some(limit) = &limit {
            arguments.extend(["--wait", limit]);
        }
        arguments.extend(services);
        self.run(&arguments).await.map(drop)
    }

    /// Kills the project's containers and removes them, its networks and its volumes.
    pub async fn destroy(&self) -> Result<()> {
        self.run(&["down", "--volumes", "--remove-orphans", "--timeout=0"])
            .await
            .map(drop)
    }

    /// Runs any subcommand and returns its standard output.
    pub async fn run(&self, arguments: &[&str]) -> Result<String> {
        Self::finish(self.command(), arguments).await
    }

    /// For a long step that leaves nothing to undo, such as a build.
    pub(crate) async fn run_until(
        &self,
        arguments: &[&str],
        interrupt: &Interrupt,
    ) -> Result<String> {
        let mut command: Command = self.command();
        command.kill_on_drop(true);
        interrupt.or(Self::finish(command, arguments)).await
    }

    async fn finish(mut command: Command, arguments: &[&str]) -> Result<String> {
        let output = (command.args(arguments).output().await)
            .context("cannot run `docker compose`; install Docker with its Compose plugin, version 2 or later")?;
        if !output.status.success() {
            let subcommand: &str = arguments.first().unwrap_or(&"");
            // The classic builder prints a step's error there. Any other output may hold passwords.
            let log: &[u8] = if subcommand == "build" {
                &output.stdout
            } else {
                &[]
            };
            bail!(
                "`docker compose {subcommand}` failed: {}",
                explain(&String::from_utf8_lossy(&[log, &output.stderr].concat()))
            );
        }
        Ok(String::from_utf8_lossy(&output.stdout).into_owned())
    }

    fn command(&self) -> Command {
        let mut command = Command::new("docker");
        command
            .arg("compose")
            // With an attestation, a build that changed nothing can give an image a new id.
            .env("BUILDX_NO_DEFAULT_ATTESTATIONS", "1")
            .envs(&self.variables)
            .stdin(Stdio::null());
        // Ctrl-C is for devral, which knows what to undo. Compose finishes the step it is on.
        command.process_group(0);
        if let Some(folder) = &self.folder {
            command.current_dir(folder);
        }
        if let Some(name) = &self.name {
            // If the files do not load, Compose prefers the variable to the flag, even for `down --volumes`.
            (command.arg("--project-name").arg(name)).env("COMPOSE_PROJECT_NAME", name);
        }
        if let Some(directory) = &self.project_directory {
            command.arg("--project-directory").arg(directory);
        }
        for file in &self.files {
            command.arg("--file").arg(file);
        }
        for file in &self.env_files {
            command.arg("--env-file").arg(file);
        }
        command
    }
}

/// The end of what Compose said, where its error is, and the cure if one is known.
fn explain(stderr: &str) -> String {
    if stderr.contains("no configuration file provided") {
        return "there is no Compose file here; go to the project's folder, or name its files with -f \
                or a running project with -p"
            .to_owned();
    }
    if stderr.contains("not a docker command")
        || stderr.contains("Usage:  docker [OPTIONS] COMMAND")
    {
        return "Docker has no Compose plugin; install version 2 or later".to_owned();
    }
    let lines: Vec<_> = stderr.lines().collect();
    crate::docker::engine::explain(&lines[lines.len().saturating_sub(12)..].join("\n"))
}
