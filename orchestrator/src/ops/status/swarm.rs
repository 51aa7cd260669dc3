//! A Swarm stack at one moment.

use std::time::Duration;

use anyhow::{Context, Result};
use bollard::models::TaskState;

use super::{Replica, Status};
use crate::docker::engine::{Part, State};
use crate::docker::swarm::Stack;
use crate::docker::swarm::service::Service;
use crate::ops::store;

/// Managers with no quorum keep a request waiting for longer than a status should take.
pub(super) const MANAGER_LIMIT: Duration = Duration::from_secs(5);

/// The store as this host sees it. That part needs no Swarm manager.
pub async fn status(stack: &Stack) -> Result<Status> {
    let services = tokio::time::timeout(MANAGER_LIMIT, stack.services());
    let (store, services) = tokio::join!(store::swarm::status(stack), services);
    let services = services
        .context("the Swarm managers do not answer")
        .and_then(|listed| listed);
    let is_node = |service: &Service| service.as_part().is_some_and(Part::is_node);
    let (store, services) = match services {
        Ok(services) if !services.iter().any(is_node) => (None, services),
        Ok(services) => (Some(store?), services),
        Err(error) => {
            let mut store = store?;
            store
                .warnings
                .push(format!("replicas are not listed: {error:#}"));
            (Some(store), Vec::new())
        }
    };
    Ok(Status {
        project: stack.name.clone(),
        store,
        replicas: replicas(&services),
        down: Vec::new(),
    })
}

/// The tasks behind the distributor or, in a stack with none, all that are not devral's.
pub(super) fn replicas(services: &[Service]) -> Vec<Replica> {
    let distributor = services
        .iter()
        .find(|service| service.as_part() == Some(Part::Distributor));
    let upstream =
        distributor.and_then(|service| service.variable("DEVRAL_UPSTREAM")?.split(':').next());
    let chosen = services.iter().filter(|service| match upstream {
        Some(name) => service.name == name,
        None => matches!(service.as_part(), None | Some(Part::Replica)),
    });
    let tasks = chosen.flat_map(|service| service.tasks.iter().map(move |task| (service, task)));
    let replica = |(service, task): (&Service, _)| Replica {
        name: service.task_name(task),
        service: service.name.clone(),
        state: match task.state {
            TaskState::STARTING | TaskState::RUNNING => State::Running,
            TaskState::COMPLETE | TaskState::FAILED | TaskState::REJECTED => State::Exited,
            _ => State::Created,
        },
        ready: task.is_ready(),
    };
    tasks.map(replica).collect()
}
