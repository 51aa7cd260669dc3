//! A Swarm service and its tasks, in the terms that a Compose project uses.

use std::collections::BTreeMap;

use bollard::models::{self, ServiceSpec, TaskState};
use devral_budget::Budget;
use serde_json::{Value, json};

use crate::docker::engine::{Part, label};

#[derive(Debug, Clone)]
pub struct Service {
    pub id: String,
    /// As in the stack file, without the stack's name in front.
    pub name: String,
    pub spec: ServiceSpec,
    /// The tasks that are meant to run, or that still do on a host that answers.
    pub tasks: Vec<Task>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Task {
    pub slot: i64,
    pub host: Option<String>,
    pub state: TaskState,
    pub wanted: bool,
    pub trouble: Option<String>,
}

impl Task {
    /// Swarm calls a task running only once its health check has passed.
    pub fn is_ready(&self) -> bool {
        self.wanted && self.state == TaskState::RUNNING
    }
}

impl Service {
    fn container(&self) -> Option<&models::TaskSpecContainerSpec> {
        self.spec.task_template.as_ref()?.container_spec.as_ref()
    }

    pub fn as_part(&self) -> Option<Part> {
        self.container()?
            .labels
            .as_ref()?
            .get(label::PART)
            .map(|value| Part::from_label(value))
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        let mut pairs = self.container()?.env.iter().flatten();
        pairs.find_map(|pair| pair.strip_prefix(name)?.strip_prefix('='))
    }

    /// Such as `replica.2 on host-1`.
    pub fn task_name(&self, task: &Task) -> String {
        let slot = if task.slot > 0 {
            format!(".{}", task.slot)
        } else {
            String::new()
        };
        format!(
            "{}{slot} on {}",
            self.name,
            task.host.as_deref().unwrap_or("no host")
        )
    }

    /// `None` for a global service, which has a task on every host.
    pub fn replicas(&self) -> Option<u64> {
        self.spec
            .mode
            .as_ref()?
            .replicated
            .as_ref()?
            .replicas?
            .try_into()
            .ok()
    }

    /// What `docker compose config` would print for it, as far as the budget looks.
    fn as_compose(&self) -> Value {
        let container = self.container().cloned().unwrap_or_default();
        let variables = container
            .env
            .iter()
            .flatten()
            .filter_map(|pair| pair.split_once('='));
        let networks = self
            .spec
            .task_template
            .iter()
            .flat_map(|task| task.networks.iter().flatten());
        let aliases: Vec<_> = networks
            .flat_map(|network| network.aliases.iter().flatten())
            .collect();
        let configs = container
            .configs
            .iter()
            .flatten()
            .filter_map(|config| config.file.as_ref()?.name.as_ref());
        let mounts = container
            .mounts
            .iter()
            .flatten()
            .filter_map(|mount| mount.target.as_ref());
        json!({
            "image": container.image.clone().unwrap_or_default(),
            "entrypoint": container.command,
            "command": container.args,
            "environment": variables.collect::<BTreeMap<_, _>>(),
            "labels": container.labels.clone().unwrap_or_default(),
            "networks": { "all": { "aliases": aliases } },
            "volumes": mounts.chain(configs).map(|target| json!({ "target": target })).collect::<Vec<_>>(),
            "deploy": {
                "replicas": self.replicas().unwrap_or(self.tasks.len() as u64),
                "labels": self.spec.labels.clone().unwrap_or_default(),
            },
        })
    }
}

/// The gates are one service, and so one database with one limit, however many of them run.
pub fn budget(services: &[Service]) -> Result<Budget, devral_budget::Error> {
    let services: BTreeMap<_, _> = services
        .iter()
        .map(|service| (&service.name, service.as_compose()))
        .collect();
    Budget::from_compose(&json!({ "services": services }).to_string())
}

#[cfg(test)]
pub mod tests {
    use super::*;

    fn service(name: &str, mode: Value, container: Value, tasks: usize) -> Service {
        let spec = json!({ "Mode": mode, "TaskTemplate": { "ContainerSpec": container } });
        let task = Task {
            slot: 0,
            host: None,
            state: TaskState::RUNNING,
            wanted: true,
            trouble: None,
        };
        Service {
            id: String::new(),
            name: name.into(),
            spec: serde_json::from_value(spec).unwrap(),
            tasks: vec![task; tasks],
        }
    }

    /// Its pools take the whole limit.
    pub fn stack() -> Vec<Service> {
        let gate =
            json!({ "Labels": { "devral.part": "gate" }, "Env": ["DEVRAL_CONNECTION_LIMIT=64"] });
        let app = json!({ "Labels": { "devral.database": "gate" }, "Env": ["DEVRAL_POOL_SIZE=8"] });
        let node = json!({ "Labels": { "devral.part": "store" } });
        vec![
            service("gate", json!({ "Global": {} }), gate, 3),
            service(
                "store-1",
                json!({ "Replicated": { "Replicas": 1 } }),
                node,
                1,
            ),
            service(
                "replica",
                json!({ "Replicated": { "Replicas": 5 } }),
                app.clone(),
                4,
            ),
            service("worker", json!({ "Global": {} }), app, 3),
        ]
    }

    #[test]
    fn three_gates_share_one_limit_and_a_global_client_counts_on_every_host() {
        let databases = budget(&stack()).unwrap().databases;
        assert_eq!(databases.len(), 1);
        assert_eq!(
            (databases[0].usable(), databases[0].demand()),
            (Some(64), (5 + 3) * 8)
        );
    }
}
