//! The operations that Compose and Swarm both have, each in its own way.
//!
//! One that changes a deployment holds its lock meanwhile.

use anyhow::{Result, bail};
use devral_cluster::NodeName;
use devral_cluster::api::ClusterStatus;

use super::check::Assessment;
use super::gates::{self, Gate};
use super::scale::{self, Report, Request};
use super::status::{self, Status};
use super::store;
use crate::docker::Deployment;
use crate::docker::engine::{Container, Engine};
use crate::interrupt::Interrupt;
use crate::lock::ProjectLock;
use crate::output::Progress;

impl Deployment {
    pub async fn status(&self) -> Result<Status> {
        match self {
            Self::Compose(project) => Status::of(project).await,
            Self::Swarm(stack) => status::swarm::status(stack).await,
        }
    }

    pub async fn store_status(&self) -> Result<ClusterStatus> {
        match self {
            Self::Compose(project) => store::status(project).await,
            Self::Swarm(stack) => store::swarm::status(stack).await,
        }
    }

    /// On Swarm, only those of this host. Stopped ones too.
    pub async fn local_containers(&self) -> Result<(&Engine, Vec<Container>)> {
        Ok(match self {
            Self::Compose(project) => (&project.engine, project.containers().await?),
            Self::Swarm(stack) => (&stack.engine, stack.local_containers().await?),
        })
    }

    pub async fn lock(&self) -> Result<ProjectLock> {
        match self {
            Self::Compose(project) => project.lock().await,
            Self::Swarm(stack) => stack.lock(),
        }
    }

    /// On Swarm, only those of this host.
    pub async fn gates(&self) -> Result<Vec<Gate>> {
        let (engine, containers) = self.local_containers().await?;
        Ok(gates::ask(engine, &containers).await)
    }

    /// The budget, beside the connections that are really open.
    pub async fn assess_live(&self) -> Result<Assessment> {
        match self {
            Self::Compose(project) => {
                let reading = project.compose.reading().await?;
                Ok(Assessment::live(reading.budget, project)
                    .await?
                    .with_notes(reading.notes))
            }
            Self::Swarm(_) => bail!(
                "on Swarm, check always reads the running services and cannot count open connections; leave out --live"
            ),
        }
    }

    pub async fn scale(
        &self,
        request: &Request,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<Report> {
        match (self, request.count) {
            (Self::Compose(project), _) => {
                let _lock = match request.dry_run {
                    true => None,
                    false => Some(project.lock().await?),
                };
                scale::run(project, request, progress, interrupt).await
            }
            (Self::Swarm(stack), Some(count)) => {
                scale::swarm::run(stack, request, count, progress, interrupt).await
            }
            (Self::Swarm(_), None) => bail!("on Swarm, `docker stack deploy` rolls a service"),
        }
    }

    /// `warn` is told beforehand of the logical replication slots that will be lost.
    pub async fn switchover(
        &self,
        to: Option<&NodeName>,
        warn: impl FnOnce(&[String]),
    ) -> Result<ClusterStatus> {
        match self {
            Self::Compose(project) => {
                let _lock = project.lock().await?;
                let primary: Option<NodeName> = store::status(project).await?.primary;
                let nodes: Vec<Container> = store::nodes(project).await?;
                warn(&store::slots::warnings(&project.engine, &nodes, primary.as_slice()).await);
                store::switchover(project, to).await
            }
            Self::Swarm(stack) => {
                warn(&store::swarm::slot_warnings(stack).await?);
                store::swarm::switchover(stack, to).await
            }
        }
    }

    /// Turns automatic takeover off or on.
    pub async fn set_paused(&self, paused: bool) -> Result<ClusterStatus> {
        match self {
            Self::Compose(project) => {
                let _lock = project.lock().await?;
                store::set_paused(project, paused).await
            }
            Self::Swarm(stack) => store::swarm::set_paused(stack, paused).await,
        }
    }

    /// Replaces a standby's data with a new copy of the primary's.
    pub async fn reinit(&self, node: &NodeName, progress: &Progress) -> Result<ClusterStatus> {
        match self {
            Self::Compose(project) => {
                let _lock = project.lock().await?;
                progress.step(format!("copy the primary's data to {node}"));
                store::reinit(project, node).await
            }
            Self::Swarm(stack) => store::swarm::reinit(stack, node).await,
        }
    }
}
