//! Sees a project from outside: its pages, its store's roles, and whether all of it is ready.

use std::cell::RefCell;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use bollard::models::HealthStatusEnum as Health;
use bytes::Bytes;
use devral_cluster::api::{ADMIN_PORT, ClusterStatus, NodeStatus};
use devral_cluster::summary::summarise;
use devral_cluster::{Policy, settings};
use devral_format::Settings;
use devral_history::{Connections, NodeSample, Phase, Recorder, Sample, Takeover};
use devral_link::control::Route;
use futures_util::future::{join_all, try_join_all};
use http_body_util::{BodyExt, Full, Limited};
use hyper::{Request, StatusCode};
use hyper_util::client::legacy::{Client, connect::HttpConnector};
use hyper_util::rt::TokioExecutor;

use super::fates::Fates;
use super::faults::targets::name_of;
use super::metrics::series;
use super::relay::Relay;
use crate::docker::engine::{Container, Part, State};
use crate::docker::project::Project;

const PAGE_TIMEOUT: Duration = Duration::from_secs(2);
const MOST_PAGE_BYTES: usize = 16 << 20;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(250);

pub struct Lookout {
    project: Project,
    pub relay: Relay,
    client: Client<HttpConnector, Full<Bytes>>,
    /// `None` for a project without devral's store.
    pub policy: Option<Policy>,
    fates: RefCell<Fates>,
}

impl Lookout {
    pub async fn start(project: &Project) -> Result<Lookout> {
        Ok(Lookout {
            project: project.clone(),
            relay: Relay::start(project).await?,
            client: Client::builder(TokioExecutor::new()).build_http(),
            policy: policy(project).await?,
            fates: RefCell::default(),
        })
    }

    pub async fn send(&self, request: Request<Full<Bytes>>) -> Result<(StatusCode, String)> {
        let (head, body) = self.client.request(request).await?.into_parts();
        let body = Limited::new(body, MOST_PAGE_BYTES).collect().await;
        let body = body.map_err(anyhow::Error::from_boxed)?.to_bytes();
        Ok((head.status, String::from_utf8_lossy(&body).into_owned()))
    }

    pub async fn page(&self, target: &str, port: u16, path: &str) -> Result<String> {
        let address = self.relay.address(target, port)?;
        let request = Request::get(format!("http://{address}{path}")).body(Full::default())?;
        let answer = tokio::time::timeout(PAGE_TIMEOUT, self.send(request)).await;
        let Ok(Ok((status, body))) = answer else {
            bail!("{target} does not answer on port {port}");
        };
        ensure!(status.is_success(), "{target}: {}", body.trim());
        Ok(body)
    }

    pub async fn cluster(&self) -> Result<ClusterStatus> {
        let policy = self.policy.as_ref();
        let policy = policy.context("this project has no devral store, so it has no roles")?;
        let mut nodes = self.relay.containers().await?;
        nodes.retain(|c| c.is_running() && c.is_node());
        let pages = nodes
            .iter()
            .map(|node| self.page(&node.service, ADMIN_PORT, Route::Status.path()));
        let statuses: Vec<NodeStatus> = (join_all(pages).await.into_iter().flatten())
            .filter_map(|page| serde_json::from_str(&page).ok())
            .collect();
        Ok(summarise(policy, &statuses))
    }

    /// Says what is not ready. A container that has never been started does not count.
    pub async fn healthy(&self) -> Result<()> {
        let all = self.relay.containers().await?;
        if all
            .iter()
            .any(|c| c.is(Part::Store) && c.state != State::Created)
        {
            let cluster = self.cluster().await?;
            let nodes = cluster.nodes.iter().map(|node| match &node.detail {
                Some(detail) => format!("{} is {} ({detail})", node.name, node.role),
                None => format!("{} is {}", node.name, node.role),
            });
            ensure!(cluster.healthy, "{}", nodes.collect::<Vec<_>>().join(", "));
        }
        let started = all.iter().filter(|c| c.state != State::Created);
        try_join_all(started.map(|container| self.ready(container, &all))).await?;
        Ok(())
    }

    async fn ready(&self, container: &Container, all: &[Container]) -> Result<()> {
        let name = name_of(container, all);
        match container.as_part() {
            Some(Part::Store | Part::Witness) => return Ok(()),
            Some(Part::Gate | Part::Distributor) => {
                return self.page(&name, ADMIN_PORT, "/readyz").await.map(drop);
            }
            _ => {}
        }
        let state = self.project.engine.inspect(container).await?.state;
        let state = state.unwrap_or_default();
        match (
            container.state,
            state.health.and_then(|health| health.status),
        ) {
            (State::Running, Some(health @ (Health::STARTING | Health::UNHEALTHY))) => {
                bail!("{name} is {health}")
            }
            (State::Running, _) => Ok(()),
            // A job such as a migration.
            (State::Exited, _) if state.exit_code == Some(0) && container.as_part().is_none() => {
                Ok(())
            }
            (state, _) => bail!("{name} is {state}"),
        }
    }

    /// Records roles, connections, sessions and takeovers for as long as it is polled.
    pub async fn sample(&self, recorder: &Recorder) -> Infallible {
        let mut term = None;
        loop {
            let at = recorder.now();
            let (cluster, connections) = tokio::join!(self.cluster(), self.read_gates(recorder));
            let nodes = (cluster.iter().flat_map(|cluster| &cluster.nodes))
                .map(|node| NodeSample {
                    name: node.name.to_string(),
                    role: node.role.to_string(),
                    term: node.term.map(|term| term.0),
                })
                .collect();
            recorder.with(|run| {
                run.samples.push(Sample {
                    at,
                    nodes,
                    connections,
                });
                let Ok(cluster) = &cluster else { return };
                run.unsafe_mode = (cluster.unsafe_mode.map(|mode| mode.name().to_owned()))
                    .or(run.unsafe_mode.take());
                let Some(winner) = cluster.primary.as_ref() else {
                    return;
                };
                if term.is_some_and(|term| cluster.term > term) {
                    run.takeovers.push(Takeover {
                        at,
                        winner: winner.to_string(),
                        term: cluster.term.0,
                        phases: Vec::new(),
                    });
                }
                term = term.max(Some(cluster.term));
                if let (Some(takeover), Some(phases)) =
                    (run.takeovers.last_mut(), &cluster.last_takeover)
                    && takeover.term == phases.term.0
                {
                    let phase = |(name, seconds): (&str, f64)| Phase {
                        name: name.to_owned(),
                        seconds,
                    };
                    takeover.phases = phases.named().map(phase).into();
                }
            });
            tokio::time::sleep(SAMPLE_INTERVAL).await;
        }
    }

    /// Brings the run's count of sessions up to date. Returns the first gate's connections.
    pub async fn read_gates(&self, recorder: &Recorder) -> Option<Connections> {
        let all = self.relay.containers().await.ok()?;
        let gates: Vec<String> = (all.iter())
            .filter(|c| c.is(Part::Gate) && c.is_running())
            .map(|gate| name_of(gate, &all))
            .collect();
        let pages = (gates.iter()).map(|gate| self.page(gate, ADMIN_PORT, "/metrics"));
        let pages: Vec<Result<String>> = join_all(pages).await;
        let mut fates = self.fates.borrow_mut();
        for (gate, page) in gates.iter().zip(&pages) {
            page.iter().for_each(|page| fates.read(gate, page));
        }
        recorder.with(|run| run.sessions = fates.counts());

        let page: &String = pages.first()?.as_ref().ok()?;
        let figure = |name| series(page, name, &[]).first().map(|value| *value as u64);
        Some(Connections {
            open: figure("devral_gate_connections")?,
            peak: figure("devral_gate_connections_peak")?,
            limit: figure("devral_gate_connection_limit")?,
        })
    }
}

async fn policy(project: &Project) -> Result<Option<Policy>> {
    let Some(node) = project.playing(&[Part::Store]).await?.pop() else {
        return Ok(None);
    };
    let config = project.engine.inspect(&node).await?.config;
    let environment = config.and_then(|config| config.env).unwrap_or_default();
    let pairs = environment.iter().filter_map(|entry| entry.split_once('='));
    Ok(Some(settings::policy(&mut Settings::from_pairs(pairs))?))
}
