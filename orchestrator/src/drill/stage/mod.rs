//! The throwaway Compose projects that drills run in.

mod blueprint;
mod disks;
mod isolate;
mod scratch;

pub use blueprint::blueprint;
pub(super) use disks::equip;
pub(super) use scratch::restack;
pub use scratch::{Scratch, Swept, create, destroy, sweep, sweep_what_it_can};

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Result, ensure};
use tokio::process::Command;

use crate::docker::compose::Config;
use crate::docker::engine::Part;
use crate::docker::project::Project;

const STORE_PATIENCE: Duration = Duration::from_secs(180);

/// Starts the store alone, and restores a backup into it.
pub async fn preload(project: &Project, model: &Config, backup: &Path) -> Result<()> {
    let is_node = |name: &&str| model.part_of(name).is_some_and(Part::is_node);
    let nodes: Vec<&str> = model.services().filter(is_node).collect();
    ensure!(
        !nodes.is_empty(),
        "`stack.backup` needs a stack with devral's store"
    );
    project.compose.up(&nodes, Some(STORE_PATIENCE)).await?;
    let mut restore = own_command(project)?;
    let ended = restore
        .args(["restore", "--yes"])
        .arg(backup)
        .kill_on_drop(true)
        .output()
        .await?;
    ensure!(
        ended.status.success(),
        "{}",
        String::from_utf8_lossy(&ended.stderr).trim()
    );
    Ok(())
}

/// `devral` itself, aimed at `project`.
pub(super) fn own_command(project: &Project) -> Result<Command> {
    let compose = &project.compose;
    let mut command = Command::new(std::env::current_exe()?);
    command
        .args(["--project-name", &project.name])
        .stdin(Stdio::null());
    for (flag, files) in [
        ("--file", &compose.files),
        ("--env-file", &compose.env_files),
    ] {
        for file in files {
            command.arg(flag).arg(file);
        }
    }
    Ok(command)
}

/// Creates every container, and starts all but those of `stopped`.
pub async fn raise(project: &Project, model: &Config, stopped: &[String]) -> Result<()> {
    let mut up = vec!["up", "--detach"];
    if !stopped.is_empty() {
        project.compose.run(&["up", "--no-start"]).await?;
        up.push("--no-deps");
        up.extend((model.services()).filter(|name| !stopped.iter().any(|later| later == name)));
    }
    project.compose.run(&up).await.map(drop)
}
