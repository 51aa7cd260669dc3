//! A rolling restart of the store, which picks up changed settings and images.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use devral_cluster::NodeName;
use devral_cluster::api::{ClusterStatus, Role};
use serde::Serialize;

use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::{self, Progress};
use crate::project::Project;

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[serde(tag = "action", content = "node", rename_all = "snake_case")]
pub enum Step {
    Recreate(NodeName),
    /// Away from this node.
    Switchover(NodeName),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(
        "the store is not healthy, so restarting a node could stop it ({0}); mend that first, or pass --force"
    )]
    Unhealthy(String),
    #[error("with {0} node(s), writes stop while one restarts; pass --force to accept that")]
    NoSpareVoter(usize),
}

pub fn plan(status: &ClusterStatus, force: bool) -> Result<Vec<Step>, Refusal> {
    if !status.healthy && !force {
        return Err(Refusal::Unhealthy(super::roles(status)));
    }
    let roles: Vec<_> = status
        .nodes
        .iter()
        .map(|node| (node.name.clone(), node.role))
        .collect();
    if roles.len() < 3 && !force {
        return Err(Refusal::NoSpareVoter(roles.len()));
    }
    Ok(order(roles))
}

/// Nodes that are down go first, since their restart takes nothing away. The primary goes last.
fn order(mut roles: Vec<(NodeName, Role)>) -> Vec<Step> {
    let has_standby = roles.iter().any(|(_, role)| *role == Role::Standby);
    roles.sort_by_key(|(_, role)| match role {
        Role::Primary => 2,
        Role::Standby | Role::Witness => 1,
        _ => 0,
    });
    let steps = roles.into_iter().flat_map(|(name, role)| {
        let handover =
            (role == Role::Primary && has_standby).then(|| Step::Switchover(name.clone()));
        handover.into_iter().chain([Step::Recreate(name)])
    });
    steps.collect()
}

/// Takes the steps. It stops at the first node that is not back within `timeout`.
pub async fn run(
    project: &Project,
    steps: &[Step],
    timeout: Duration,
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<()> {
    let config = project.compose.config().await?;
    for step in steps {
        let (Step::Recreate(name) | Step::Switchover(name)) = step;
        config.service(name.as_str())?;
    }
    let was_healthy = super::status(project)
        .await
        .is_ok_and(|status| status.healthy);
    for step in steps {
        if interrupt.is_set() {
            return Err(failure(
                "interrupted; run it again to restart the remaining nodes",
            ));
        }
        progress.step(step);
        let began = Instant::now();
        let (Step::Recreate(name) | Step::Switchover(name)) = step;
        match step {
            Step::Switchover(_) => {
                if super::status(project).await?.primary.as_ref() == Some(name) {
                    super::switchover(project, None).await?;
                }
            }
            Step::Recreate(_) => {
                project
                    .compose
                    .run(&[
                        "up",
                        "--detach",
                        "--no-deps",
                        "--force-recreate",
                        name.as_str(),
                    ])
                    .await?;
            }
        }
        let is_back = |status: &ClusterStatus| {
            let serves = |role| matches!(role, Role::Primary | Role::Standby | Role::Witness);
            let in_role = status
                .nodes
                .iter()
                .any(|node| node.name == *name && serves(node.role));
            in_role && status.quorum.contains(name) && (status.healthy || !was_healthy)
        };
        let what = format!("{name} to rejoin");
        interrupt.or(super::wait_until(project, &what, timeout, is_back)).await.with_context(|| {
            format!("the remaining nodes were left alone; see `docker compose logs {name}`, mend it, and roll again")
        })?;
        progress.line(format!(
            "{name} is back after {}",
            output::seconds(began.elapsed())
        ));
    }
    Ok(())
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Recreate(name) => write!(f, "recreate {name}"),
            Self::Switchover(name) => write!(f, "switch over from {name}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn steps(roles: &[(&str, Role)]) -> Vec<String> {
        let roles = roles
            .iter()
            .map(|(name, role)| (name.parse().unwrap(), *role))
            .collect();
        order(roles).iter().map(Step::to_string).collect()
    }

    #[test]
    fn the_primary_hands_over_and_goes_last() {
        assert_eq!(
            steps(&[
                ("a", Role::Primary),
                ("b", Role::Standby),
                ("c", Role::Unreachable)
            ]),
            [
                "recreate c",
                "recreate b",
                "switch over from a",
                "recreate a"
            ]
        );
    }

    #[test]
    fn a_lone_node_has_nobody_to_hand_over_to() {
        assert_eq!(steps(&[("a", Role::Primary)]), ["recreate a"]);
    }
}
