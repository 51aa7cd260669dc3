//! A stack on Docker Swarm. Services are read and scaled through a Swarm manager, which can run
//! commands only on its own host, so the store is reached through that host's gate or node.

pub mod service;

use std::collections::HashMap;

use anyhow::{Context, Result, ensure};
use bollard::models::{self, LocalNodeState, NodeState, TaskState};
use bollard::query_parameters::{ListNodesOptions, ListServicesOptions, ListTasksOptions};
use devral_budget::Budget;
use tokio::process::Command;

use crate::docker::engine::{Container, Engine, label};
use crate::lock::ProjectLock;
use service::{Service, Task};

const NAMESPACE: &str = "com.docker.stack.namespace";

pub struct Stack {
    pub(crate) name: String,
    pub(crate) engine: Engine,
    /// The swarm's id, which all its managers share.
    swarm: String,
}

impl Stack {
    /// The stack of that name, if the engine is in a swarm and has no Compose project of that name.
    pub(super) async fn named(name: &str) -> Result<Option<Self>> {
        // The Compose path reports a missing engine, where it needs one.
        let Ok(engine) = Engine::connect().await else {
            return Ok(None);
        };
        let swarm = engine.docker().info().await?.swarm.unwrap_or_default();
        if swarm
            .local_node_state
            .is_none_or(|state| state == LocalNodeState::INACTIVE)
            || !engine
                .containers(&[format!("{}={name}", label::PROJECT)])
                .await?
                .is_empty()
        {
            return Ok(None);
        }
        let is_manager = swarm.control_available == Some(true);
        let swarm = swarm
            .cluster
            .and_then(|cluster| cluster.id)
            .unwrap_or_default();
        let stack = Self {
            name: name.to_owned(),
            engine,
            swarm,
        };
        // Local containers first: they answer when the managers have no quorum.
        let exists = !stack.local_containers().await?.is_empty()
            || (is_manager && !stack.services().await?.is_empty());
        Ok(exists.then_some(stack))
    }

    pub async fn budget(&self) -> Result<Budget> {
        Ok(service::budget(&self.services().await?)?)
    }

    /// It holds against other orchestrators on this machine. One elsewhere is noticed only by a changed count.
    pub(crate) fn lock(&self) -> Result<ProjectLock> {
        ProjectLock::take(&self.swarm, &self.name)
    }

    /// The API takes only a whole specification, and bollard's type for that drops the health check. Swarm would
    /// replace every task to apply the loss, so Docker's own command makes the update.
    pub(crate) async fn set_replicas(&self, service: &Service, count: u64) -> Result<()> {
        let output = Command::new("docker")
            .args(["service", "scale", "--detach"])
            .arg(format!("{}={count}", service.id))
            // Ctrl-C is for devral, which knows what to undo.
            .process_group(0)
            .output()
            .await
            .context("cannot run docker; install Docker's command-line client")?;
        ensure!(
            output.status.success(),
            "cannot scale service {}: {}",
            service.name,
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }

    fn selector(&self) -> Vec<String> {
        vec![format!("{NAMESPACE}={}", self.name)]
    }

    pub(crate) async fn local_containers(&self) -> Result<Vec<Container>> {
        self.engine.containers(&self.selector()).await
    }

    pub(crate) async fn services(&self) -> Result<Vec<Service>> {
        let docker = self.engine.docker();
        let filters = Some(HashMap::from([("label".to_owned(), self.selector())]));
        let (services, tasks, nodes) = tokio::try_join!(
            docker.list_services(Some(ListServicesOptions { filters: filters.clone(), status: None })),
            docker.list_tasks(Some(ListTasksOptions { filters })),
            docker.list_nodes(None::<ListNodesOptions>),
        )
        .with_context(|| {
            format!("cannot read the services of stack {}; this needs a Swarm manager that has a quorum", self.name)
        })?;
        let prefix = format!("{}_", self.name);
        let read = |service: models::Service| {
            let (id, spec) = (service.id?, service.spec?);
            let own = tasks
                .iter()
                .filter(|task| task.service_id.as_ref() == Some(&id));
            let mut tasks: Vec<_> = own.filter_map(|task| current(task, &nodes)).collect();
            tasks.sort_by_key(|task| (task.slot, task.host.clone()));
            let name = spec.name.as_ref()?;
            let name = name.strip_prefix(&prefix).unwrap_or(name).to_owned();
            Some(Service {
                id,
                name,
                spec,
                tasks,
            })
        };
        Ok(services.into_iter().filter_map(read).collect())
    }
}

/// `None` for a task that is history. One on a lost host says `running` for ever, so it is history too.
fn current(task: &models::Task, nodes: &[models::Node]) -> Option<Task> {
    let node = nodes.iter().find(|node| node.id == task.node_id);
    if node.is_some_and(|node| {
        node.status.as_ref().and_then(|status| status.state) == Some(NodeState::DOWN)
    }) {
        return None;
    }
    let status = task.status.as_ref()?;
    let state = status.state?;
    let wanted = matches!(task.desired_state?, TaskState::READY | TaskState::RUNNING);
    (wanted || matches!(state, TaskState::STARTING | TaskState::RUNNING)).then(|| Task {
        slot: task.slot.unwrap_or(0),
        host: node.and_then(|node| node.description.as_ref()?.hostname.clone()),
        state,
        wanted,
        trouble: status.err.clone(),
    })
}
