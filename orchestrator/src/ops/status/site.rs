//! Whether the site serves, by the distributors' own account.
//!
//! A replica's container says too little: an app with no health check runs whether or not it can work.

use std::fmt::{self, Display, Formatter};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::swarm::{self, MANAGER_LIMIT};
use crate::docker::Deployment;
use crate::docker::engine::{Container, Engine, Part, State};
use crate::docker::swarm::Stack;
use crate::docker::swarm::service::{Service, Task};

const PATIENCE: Duration = Duration::from_secs(5);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Site {
    Up,
    Down { why: String, cure: String },
}

impl Site {
    /// `None` for a deployment with no distributor.
    pub async fn of(deployment: &Deployment) -> Result<Option<Self>> {
        match deployment {
            Deployment::Compose(project) => {
                let containers: Vec<Container> = project.containers().await?;
                let playing = |part: Part| containers.iter().filter(move |one| one.is(part));
                let asked = playing(Part::Distributor).map(|one| ask(&project.engine, one));
                let fronts = playing(Part::Https).map(by_state);
                Ok(through(best(fronts), best(join_all(asked).await)))
            }
            Deployment::Swarm(stack) => on_swarm(stack).await,
        }
    }

    pub fn json(&self) -> Value {
        match self {
            Self::Up => json!({ "up": true, "why": null, "cure": null }),
            Self::Down { why, cure } => json!({ "up": false, "why": why, "cure": cure }),
        }
    }
}

impl Display for Site {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self {
            Self::Up => f.write_str("The site is up."),
            Self::Down { why, cure } => write!(f, "The site is down: {why}.\n{cure}."),
        }
    }
}

/// Of several containers with the same job, one that serves is enough.
fn best(each: impl IntoIterator<Item = Site>) -> Option<Site> {
    each.into_iter().min_by_key(|site| *site != Site::Up)
}

/// The distributors' answer, unless the proxy in front of them is down.
fn through(front: Option<Site>, distributors: Option<Site>) -> Option<Site> {
    match (front, distributors) {
        (Some(front), Some(Site::Up)) => Some(front),
        (_, distributors) => distributors,
    }
}

fn by_state(container: &Container) -> Site {
    let service: &str = &container.service;
    let cure: String = match container.state {
        State::Running => return Site::Up,
        State::Paused => format!("`docker compose unpause {service}` resumes it"),
        State::Restarting => format!("`docker compose logs {service}` says why it stops"),
        State::Created | State::Exited => format!("`docker compose up -d {service}` starts it"),
    };
    let why: String = format!("{container} is not running ({})", container.state);
    Site::Down { why, cure }
}

async fn ask(engine: &Engine, distributor: &Container) -> Site {
    if !distributor.is_running() {
        return by_state(distributor);
    }
    let probe: [&str; 3] = ["devral-distributor", "probe", "/readyz"];
    let said: String = match engine.exec_within(distributor, &probe, PATIENCE).await {
        Ok(output) if output.succeeded() => return Site::Up,
        Ok(output) => output.complaint(),
        Err(error) => format!("{error:#}"),
    };
    unready(&distributor.name, &said)
}

/// `said` is what a failed probe printed.
fn unready(distributor: &str, said: &str) -> Site {
    let said: &str = said.lines().next().unwrap_or_default();
    let said: &str = said.trim_start_matches("Error: ");
    let log: String = format!("`docker logs {distributor}`");
    match said.starts_with("none of ") {
        true => Site::Down {
            why: format!("{distributor} has no ready replica"),
            cure: format!("Start the replicas. If they run, {log} says how each fails its check"),
        },
        false => Site::Down {
            why: format!("{distributor} is not ready: {said}"),
            cure: format!("See {log}"),
        },
    }
}

/// As this host's distributor sees it. Those of other hosts cannot be asked, so their tasks stand in.
async fn on_swarm(stack: &Stack) -> Result<Option<Site>> {
    let mut here: Vec<Container> = stack.local_containers().await?;
    here.retain(|one| one.is(Part::Distributor) && one.is_running());
    if !here.is_empty() {
        let asked = here.iter().map(|one| ask(&stack.engine, one));
        return Ok(best(join_all(asked).await));
    }
    // The store's status warns of managers that do not answer.
    Ok(
        match tokio::time::timeout(MANAGER_LIMIT, stack.services()).await {
            Ok(Ok(services)) => by_tasks(&stack.name, &services),
            _ => None,
        },
    )
}

fn by_tasks(stack: &str, services: &[Service]) -> Option<Site> {
    let is_distributor = |service: &&Service| service.as_part() == Some(Part::Distributor);
    let distributor: &Service = services.iter().find(is_distributor)?;
    let why: &str = if !swarm::replicas(services).iter().any(|one| one.ready) {
        "no replica is ready"
    } else if !distributor.tasks.iter().any(Task::is_ready) {
        "no distributor is running"
    } else {
        return Some(Site::Up);
    };
    Some(Site::Down {
        why: why.to_owned(),
        cure: format!("`docker stack ps --no-trunc {stack}` says why"),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::docker::swarm::service::tests::stack;

    fn down(why: &str) -> Site {
        Site::Down {
            why: why.into(),
            cure: String::new(),
        }
    }

    #[test]
    fn the_site_needs_one_distributor_and_any_proxy_in_front_of_it() {
        assert_eq!(best([down("a"), Site::Up]), Some(Site::Up));
        assert_eq!(best([down("a"), down("b")]), Some(down("a")));
        for (front, distributors, site) in [
            (None, None, None),
            (None, Some(Site::Up), Some(Site::Up)),
            (Some(down("front")), Some(Site::Up), Some(down("front"))),
            (Some(Site::Up), Some(down("back")), Some(down("back"))),
        ] {
            assert_eq!(through(front, distributors), site);
        }
    }

    #[test]
    fn a_swarm_is_judged_by_its_tasks() {
        let mut services = stack();
        assert_eq!(by_tasks("shop", &services), None);
        let mut distributor = services[0].clone();
        let container = json!({
            "Labels": { "devral.part": "distributor" },
            "Env": ["DEVRAL_UPSTREAM=replica:8080"],
        });
        let spec = json!({ "TaskTemplate": { "ContainerSpec": container } });
        distributor.spec = serde_json::from_value(spec).unwrap();
        services.push(distributor);
        assert_eq!(by_tasks("shop", &services), Some(Site::Up));
        for (emptied, why) in [(4, "no distributor is running"), (2, "no replica is ready")] {
            services[emptied].tasks.clear();
            assert_eq!(by_tasks("shop", &services).unwrap().json()["why"], why);
        }
    }
}
