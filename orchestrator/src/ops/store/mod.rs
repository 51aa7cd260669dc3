//! The store cluster, seen and steered by commands run inside its containers, so that the control
//! token never leaves them.

pub mod password;
pub mod power_off;
pub mod recover;
pub mod roll;
pub mod slots;
pub mod swarm;

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use devral_cluster::NodeName;
use devral_cluster::api::ClusterStatus;
use devral_link::control::Command;
use futures_util::future::join_all;

use crate::docker::engine::{Container, Engine, Part};
use crate::docker::project::Project;
use crate::outcome::failure;
use crate::suggest;

pub(super) const ANSWER_LIMIT: Duration = Duration::from_secs(10);

/// The containers of the data nodes and the witness, stopped ones too.
pub async fn nodes(project: &Project) -> Result<Vec<Container>> {
    let nodes = project.playing(&Part::NODES).await?;
    if nodes.is_empty() {
        bail!(
            "project {} has no devral store; `devral init` sets one up",
            project.name
        );
    }
    Ok(nodes)
}

pub async fn node(project: &Project, name: &NodeName) -> Result<Container> {
    let nodes = nodes(project).await?;
    nodes
        .iter()
        .find(|node| node.service == name.as_str())
        .cloned()
        .ok_or_else(|| {
            let hint = suggest::hint(
                name.as_str(),
                nodes.iter().map(|node| node.service.as_str()),
            );
            anyhow!("the store has no node {name}; {hint}")
        })
}

/// The cluster as the gate sees it or, if the gate sees no primary, as the best informed node does.
pub async fn status(project: &Project) -> Result<ClusterStatus> {
    Ok(best_view(project).await?.1)
}

/// The primary's container.
pub async fn primary(project: &Project) -> Result<Container> {
    let status = status(project).await?;
    match &status.primary {
        Some(name) => node(project, name).await,
        None => Err(failure(why_no_primary(&status))),
    }
}

pub fn why_no_primary(status: &ClusterStatus) -> String {
    match &status.no_primary {
        Some(reason) => format!(
            "No primary: {}\nWhat would end it: {}",
            reason.why, reason.cure
        ),
        None => "No primary.".to_owned(),
    }
}

/// Polls until `done` holds. Past `limit` it fails with what each node is doing.
pub async fn wait_until(
    project: &Project,
    what: &str,
    limit: Duration,
    done: impl Fn(&ClusterStatus) -> bool,
) -> Result<ClusterStatus> {
    let deadline = tokio::time::Instant::now() + limit;
    loop {
        let seen = match status(project).await {
            Ok(status) if done(&status) => return Ok(status),
            Ok(status) => roles(&status),
            Err(error) => format!("{error:#}"),
        };
        if tokio::time::Instant::now() >= deadline {
            let limit = humantime::format_duration(limit);
            return Err(failure(format!(
                "waited {limit} in vain for {what} ({seen})"
            )));
        }
        tokio::time::sleep(Duration::from_millis(250)).await;
    }
}

/// Every node's role, on one line.
fn roles(status: &ClusterStatus) -> String {
    let roles = status.nodes.iter().map(|node| match &node.detail {
        Some(detail) => format!("{} is {}: {detail}", node.name, node.role),
        None => format!("{} is {}", node.name, node.role),
    });
    roles.collect::<Vec<_>>().join("; ")
}

/// Hands the primary's role to `to`, or to the furthest standby, and returns once that serves.
pub async fn switchover(project: &Project, to: Option<&NodeName>) -> Result<ClusterStatus> {
    if let Some(name) = to {
        node(project, name).await?;
    }
    control(project, Command::Switchover { node: to.cloned() }).await
}

/// Turns automatic takeover off or on.
pub async fn set_paused(project: &Project, paused: bool) -> Result<ClusterStatus> {
    control(project, pause_command(paused)).await
}

fn pause_command(paused: bool) -> Command {
    if paused {
        Command::Pause
    } else {
        Command::Resume
    }
}

/// Replaces a standby's data with a new copy of the primary's.
pub async fn reinit(project: &Project, name: &NodeName) -> Result<ClusterStatus> {
    node(project, name).await?;
    control(project, Command::Reinit { node: name.clone() }).await
}

async fn control(project: &Project, command: Command) -> Result<ClusterStatus> {
    let (container, _) = best_view(project).await?;
    execute(&project.engine, &container, &command.line()).await?;
    status(project).await
}

/// Runs the line of a [`Command`], which waits for its own result.
async fn execute(engine: &Engine, container: &Container, line: &[&str]) -> Result<()> {
    let output = engine.exec(container, line).await?;
    if !output.succeeded() {
        return Err(failure(output.complaint()));
    }
    Ok(())
}

/// The app's URL as containers use it, with the gate's name for a host.
pub async fn url(project: &Project) -> Result<url::Url> {
    let nodes = nodes(project).await?;
    let node = nodes
        .iter()
        .find(|node| node.is_running() && node.is(Part::Store));
    let node = node.context("no store node is running; start them with `docker compose up -d`")?;
    let output = project
        .engine
        .exec_within(node, &Command::Url.line(), ANSWER_LIMIT)
        .await?;
    output
        .checked()?
        .trim()
        .parse()
        .with_context(|| format!("{node} printed no URL"))
}

async fn best_view(project: &Project) -> Result<(Container, ClusterStatus)> {
    let mut running = project
        .playing(&[Part::Gate, Part::Store, Part::Witness])
        .await?;
    running.retain(Container::is_running);
    let (gates, others): (Vec<_>, Vec<_>) = running.into_iter().partition(|one| one.is(Part::Gate));
    let mut views = Vec::new();
    let mut trouble = None;
    for group in [gates, others] {
        for answer in join_all(group.into_iter().map(|container| view(project, container))).await {
            match answer {
                Ok(view) => views.push(view),
                Err(error) => trouble = Some(error),
            }
        }
        if views.iter().any(|(_, status)| status.primary.is_some()) {
            break;
        }
    }
    let best = views
        .into_iter()
        .max_by_key(|(_, status)| (status.term, status.primary.is_some(), status.quorum.len()));
    match (best, trouble) {
        (Some(best), _) => Ok(best),
        (None, Some(error)) => Err(error),
        (None, None) => {
            nodes(project).await?;
            Err(failure(
                "no store node is running; start them with `docker compose up -d`",
            ))
        }
    }
}

async fn view(project: &Project, container: Container) -> Result<(Container, ClusterStatus)> {
    let status = seen_from(&project.engine, &container).await?;
    Ok((container, status))
}

/// The cluster as one gate or node sees it.
pub async fn seen_from(engine: &Engine, container: &Container) -> Result<ClusterStatus> {
    let output = engine
        .exec_within(container, &Command::Status.line(), ANSWER_LIMIT)
        .await?;
    let json = output
        .checked()
        .with_context(|| format!("{container} gave no status"))?;
    serde_json::from_str(&json).with_context(|| {
        format!("cannot read the status from {container}; is its image of another version?")
    })
}
