//! What really runs, which may differ from what the files say today.

use anyhow::Result;
use bollard::models::ContainerInspectResponse;
use devral_budget::Budget;
use futures_util::future::{join_all, try_join_all};
use serde_json::{Value, json};

use super::plan::Condition;
use super::ready::HealthCheck;
use crate::docker::compose::{Config, mounted};
use crate::docker::engine::{Container, Engine, State};
use crate::docker::project::Project;

pub struct Member {
    pub container: Container,
    pub details: ContainerInspectResponse,
    pub condition: Condition,
    /// The budget if every replica of the service were like this one.
    pub budget: Budget,
}

impl Member {
    /// Whether `name` is its container's name or id.
    pub fn answers_to(&self, name: &str) -> bool {
        self.container.name == name || self.container.id == name
    }
}

/// A container of another service.
pub struct Neighbour {
    pub container: Container,
    pub details: ContainerInspectResponse,
}

impl Neighbour {
    pub fn has_succeeded(&self) -> bool {
        let code = (self.details.state.as_ref()).and_then(|state| state.exit_code);
        self.container.state == State::Exited && code == Some(0)
    }
}

pub struct Survey {
    pub members: Vec<Member>,
    pub neighbours: Vec<Neighbour>,
    /// The service as its files describe it, among the others as they run.
    pub budget: Budget,
}

impl Survey {
    pub async fn take(project: &Project, config: &Config, service: &str) -> Result<Self> {
        let containers = project.containers().await?;
        let details = try_join_all(
            containers
                .iter()
                .map(|container| project.engine.inspect(container)),
        )
        .await?;
        let (own, others): (Vec<_>, Vec<_>) = containers
            .into_iter()
            .zip(details)
            .partition(|(one, _)| one.service == service);

        let mut live = config.0.clone();
        for other in config.services().filter(|other| *other != service) {
            let running: Vec<_> = others
                .iter()
                .filter(|(one, _)| one.service == other && is_up(one))
                .collect();
            let entry = &mut live["services"][other];
            if let Some((_, details)) = running.first() {
                as_running(entry, details);
            }
            entry["deploy"]["replicas"] = json!(running.len());
        }

        let conditions = join_all(
            own.iter()
                .map(|(one, details)| condition(&project.engine, one, details)),
        )
        .await;
        let mut members = Vec::new();
        for ((container, details), condition) in own.into_iter().zip(conditions) {
            let mut like_this = live.clone();
            as_running(&mut like_this["services"][service], &details);
            members.push(Member {
                container,
                details,
                condition,
                budget: mounted::stated_budget(&like_this)?,
            });
        }
        Ok(Self {
            members,
            neighbours: (others.into_iter())
                .map(|(container, details)| Neighbour { container, details })
                .collect(),
            budget: mounted::stated_budget(&live)?,
        })
    }

    pub fn containers(&self) -> impl Iterator<Item = &Container> {
        let own = self.members.iter().map(|one| &one.container);
        own.chain(self.neighbours.iter().map(|one| &one.container))
    }

    /// How many replicas run, ready or not.
    pub fn running(&self) -> u64 {
        let own = self.members.iter();
        own.filter(|one| one.container.is_running()).count() as u64
    }
}

/// A frozen or restarting container may hold connections too.
pub fn is_up(container: &Container) -> bool {
    !matches!(container.state, State::Exited | State::Created)
}

pub async fn condition(
    engine: &Engine,
    container: &Container,
    details: &ContainerInspectResponse,
) -> Condition {
    if !container.is_running() {
        return Condition::Down;
    }
    match HealthCheck::of(details) {
        Some(check) if check.run(engine, container).await.is_err() => Condition::Unready,
        _ => Condition::Ready,
    }
}

/// Gives each variable and label that the file names, and the command, the value that the container has.
fn as_running(service: &mut Value, details: &ContainerInspectResponse) {
    let Some(config) = &details.config else {
        return;
    };
    let entries = |section| {
        service
            .get(section)
            .and_then(Value::as_object)
            .cloned()
            .unwrap_or_default()
    };
    let (mut variables, mut labels) = (entries("environment"), entries("labels"));
    for (name, value) in &mut variables {
        let mut pairs = config
            .env
            .iter()
            .flatten()
            .filter_map(|pair| pair.split_once('='));
        *value = json!(pairs.find(|(key, _)| key == name).map(|(_, value)| value));
    }
    for (name, value) in &mut labels {
        if let Some(running) = config.labels.as_ref().and_then(|labels| labels.get(name)) {
            *value = json!(running);
        }
    }
    service["environment"] = variables.into();
    service["labels"] = labels.into();
    if !service["command"].is_null() {
        service["command"] = json!(config.cmd);
    }
}
