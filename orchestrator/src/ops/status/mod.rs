//! A project at one moment: its store, if it has one, and its replicas.

pub mod site;
pub mod swarm;

use std::time::SystemTime;

use anyhow::Result;
use devral_cluster::Term;
use devral_cluster::api::{ClusterStatus, NoPrimary, NodeSummary, Role};
use futures_util::future::join_all;
use serde::Serialize;
use serde_json::{Value, json};

use crate::docker::engine::{Container, Part, State};
use crate::docker::project::Project;
use crate::ops::archive::picture;
use crate::ops::scale::{self, Condition};
use crate::ops::store;
use crate::output::table;

pub struct Status {
    pub project: String,
    pub store: Option<ClusterStatus>,
    /// The containers behind the distributor or, in a project with none, all that are not devral's.
    pub replicas: Vec<Replica>,
    /// devral's other parts that should be running and are not.
    pub down: Vec<String>,
}

#[derive(Debug, Serialize)]
pub struct Replica {
    pub name: String,
    pub service: String,
    pub state: State,
    pub ready: bool,
}

impl Status {
    pub async fn of(project: &Project) -> Result<Self> {
        let containers = project.containers().await?;
        let upstream = match containers.iter().find(|one| one.is(Part::Distributor)) {
            Some(distributor) => Some(scale::upstream(&project.engine, distributor).await?),
            None => None,
        };
        let is_replica = |one: &&Container| match &upstream {
            Some(service) => one.service == *service,
            None => matches!(one.as_part(), None | Some(Part::Replica)),
        };
        let replicas = join_all(
            containers
                .iter()
                .filter(is_replica)
                .map(|one| replica(project, one)),
        );
        let nodes: Vec<_> = containers.iter().filter(|one| one.is_node()).collect();
        let store = async {
            if nodes.is_empty() {
                return None;
            }
            Some(
                store::status(project)
                    .await
                    .unwrap_or_else(|error| silent(&nodes, &error)),
            )
        };
        let (replicas, store) = tokio::join!(replicas, store);
        let down = containers.iter().filter(|one| {
            matches!(
                one.as_part(),
                Some(Part::Gate | Part::Distributor | Part::Archive)
            ) && !one.is_running()
        });
        let down = down.map(|one| one.service.clone()).collect();
        Ok(Self {
            project: project.name.clone(),
            store,
            replicas,
            down,
        })
    }

    pub fn holds(&self) -> bool {
        self.store
            .as_ref()
            .is_none_or(|store| store.primary.is_some())
    }

    pub fn json(&self) -> Result<Value> {
        let mut json = match &self.store {
            Some(store) => serde_json::to_value(store)?,
            None => json!({ "primary": null, "term": null, "nodes": [] }),
        };
        json["project"] = json!(self.project);
        json["replicas"] = json!(self.replicas);
        json["down"] = json!(self.down);
        Ok(json)
    }

    pub fn text(&self) -> String {
        let mut parts: Vec<_> = self.store.iter().map(store_text).collect();
        let row = |one: &Replica| {
            vec![
                one.name.clone(),
                one.state.to_string(),
                yes_or_no(one.ready),
            ]
        };
        parts.push(match self.replicas.is_empty() {
            true => "No replicas.".to_owned(),
            false => table(
                &["REPLICA", "STATE", "READY"],
                self.replicas.iter().map(row),
            ),
        });
        parts.extend(self.down.iter().map(|name| {
            format!("WARNING: {name} is not running; `docker compose up -d {name}` starts it")
        }));
        parts.join("\n\n")
    }
}

pub fn store_text(store: &ClusterStatus) -> String {
    let mut lines = vec![match &store.primary {
        Some(primary) => format!("Primary: {primary}, in term {}", store.term),
        None => store::why_no_primary(store),
    }];
    let quorum: Vec<_> = store.quorum.iter().map(|name| name.as_str()).collect();
    let holders = if quorum.is_empty() {
        "nobody".to_owned()
    } else {
        quorum.join(", ")
    };
    lines.push(format!(
        "Quorum: held by {holders} ({} of {} voters)",
        quorum.len(),
        store.nodes.len()
    ));
    lines.extend(
        store
            .copies
            .map(|copies| format!("Copies of each commit: at least {copies}")),
    );
    lines.extend((store.archive.iter()).map(|it| picture::summary(it, SystemTime::now().into())));
    if store.paused
        && !store
            .warnings
            .iter()
            .any(|warning| warning.to_lowercase().contains("paused"))
    {
        lines.push("WARNING: automatic takeover is paused; `devral resume` turns it on".to_owned());
    }
    lines.extend(
        store
            .warnings
            .iter()
            .map(|warning| format!("WARNING: {warning}")),
    );
    let or_dash = |text: Option<String>| text.unwrap_or_else(|| "-".to_owned());
    let row =
        |node: &NodeSummary| {
            vec![
                node.name.to_string(),
                node.role.to_string(),
                or_dash(node.term.map(|term| term.to_string())),
                or_dash(
                    node.lag_bytes
                        .map(|lag| indicatif::HumanBytes(lag).to_string()),
                ),
                or_dash(node.replay_lag_bytes.zip(node.replay_lag_seconds).map(
                    |(bytes, seconds)| format!("{} ({seconds:.0} s)", indicatif::HumanBytes(bytes)),
                )),
                node.detail.clone().unwrap_or_default(),
            ]
        };
    format!(
        "{}\n\n{}",
        lines.join("\n"),
        table(
            &["NODE", "ROLE", "TERM", "LAG", "TO REPLAY", "DETAIL"],
            store.nodes.iter().map(row)
        )
    )
}

fn yes_or_no(answer: bool) -> String {
    if answer { "yes" } else { "no" }.to_owned()
}

async fn replica(project: &Project, container: &Container) -> Replica {
    // One that was removed since it was listed is not ready either.
    let ready = match project.engine.inspect(container).await {
        Ok(details) => {
            scale::condition(&project.engine, container, &details).await == Condition::Ready
        }
        Err(_) => false,
    };
    Replica {
        name: container.name.clone(),
        service: container.service.clone(),
        state: container.state,
        ready,
    }
}

/// The store when none of its containers can be asked.
fn silent(nodes: &[&Container], error: &anyhow::Error) -> ClusterStatus {
    let unreachable = |node: &&Container| {
        Some(NodeSummary {
            name: node.service.parse().ok()?,
            role: Role::Unreachable,
            term: None,
            lag_bytes: None,
            replay_lag_bytes: None,
            replay_lag_seconds: None,
            in_cohort: false,
            detail: Some(format!("its container is {}", node.state)),
        })
    };
    ClusterStatus {
        primary: None,
        term: Term::default(),
        phase: None,
        paused: false,
        nodes: nodes.iter().filter_map(unreachable).collect(),
        quorum: Vec::new(),
        copies: None,
        previous_primary: None,
        no_primary: Some(NoPrimary {
            why: format!("{error:#}"),
            cure: "a majority of the nodes running".to_owned(),
        }),
        healthy: false,
        warnings: Vec::new(),
        unsafe_mode: None,
        last_takeover: None,
        archive: None,
    }
}
