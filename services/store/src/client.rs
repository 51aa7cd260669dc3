//! The subcommands that call the nodes' control ports. The orchestrator runs them by exec.

use crate::{config::Shared, secrets};
use anyhow::{Context, bail, ensure};
use devral_cluster::{
    NodeName, Policy, Record,
    api::{CONTROL_PORT, ClusterStatus, NodeStatus, Request, Role},
    archive::Notice,
    route::{newest, route},
    summary::summarise,
};
use devral_link::{Link, archive, control::Client, resolve};
use devral_service::Settings;
use futures_util::future::join_all;
use std::{
    net::SocketAddr,
    time::{Duration, SystemTime},
};
use tokio::time::{Instant, sleep};

const STATUS_DEADLINE: Duration = Duration::from_secs(1);
const REQUEST_DEADLINE: Duration = Duration::from_secs(6);
/// A switchover begins with a checkpoint, and a reinit copies the whole database.
const SWITCHOVER_DEADLINE: Duration = Duration::from_secs(300);
const REINIT_DEADLINE: Duration = Duration::from_secs(3600);

/// The nodes that answered when the command began.
struct Nodes {
    policy: Policy,
    link: Link,
    addresses: Vec<SocketAddr>,
    statuses: Vec<NodeStatus>,
}

impl Nodes {
    async fn find() -> anyhow::Result<Self> {
        let shared = Shared::read(&mut Settings::from_env())?;
        let link = Link::new(secrets::control_token()?, shared.tls()?);
        let found = join_all(shared.policy.topology.voters().map(async |name| {
            let address = SocketAddr::new(resolve(name.as_str()).await.ok()?, CONTROL_PORT);
            Some((
                address,
                fetch(&link, address)
                    .await
                    .filter(|status| &status.name == name)?,
            ))
        }))
        .await;
        let (addresses, statuses) = found.into_iter().flatten().unzip();
        Ok(Self {
            policy: shared.policy,
            link,
            addresses,
            statuses,
        })
    }

    /// Sends the request to `node`, or else to the primary or another node that has a majority.
    async fn send(&self, request: &Request, node: Option<&NodeName>) -> anyhow::Result<()> {
        let (address, _) = (self.addresses.iter().zip(&self.statuses))
            .filter(|(_, status)| node.is_none_or(|node| node == &status.name))
            .max_by_key(|(_, status)| (status.has_quorum, status.role == Role::Primary))
            .with_context(|| {
                format!(
                    "{} does not answer: see `devral status`",
                    node.map_or("the store", NodeName::as_str)
                )
            })?;
        let node = Client::new(&self.link, *address);
        Ok(node.request(request, REQUEST_DEADLINE).await?)
    }

    async fn await_result<T>(
        &self,
        deadline: Duration,
        result: impl Fn(&[NodeStatus]) -> Option<T>,
    ) -> anyhow::Result<T> {
        let start = Instant::now();
        while start.elapsed() < deadline {
            let answers = join_all(
                self.addresses
                    .iter()
                    .map(|&address| fetch(&self.link, address)),
            )
            .await;
            if let Some(result) =
                result(&answers.into_iter().flatten().collect::<Vec<NodeStatus>>())
            {
                return Ok(result);
            }
            sleep(Duration::from_millis(50)).await;
        }
        bail!("it has not ended after {deadline:?}: follow it with `devral status`")
    }
}

async fn fetch(link: &Link, address: SocketAddr) -> Option<NodeStatus> {
    Client::new(link, address)
        .status(STATUS_DEADLINE)
        .await
        .ok()
}

pub async fn status() -> anyhow::Result<()> {
    let nodes = Nodes::find().await?;
    let mut status: ClusterStatus = summarise(&nodes.policy, &nodes.statuses);
    let archive = status.archive.iter();
    (status.warnings).extend(archive.flat_map(|it| it.warnings(SystemTime::now().into())));
    println!("{}", serde_json::to_string(&status)?);
    Ok(())
}

pub fn url() -> anyhow::Result<()> {
    secrets::print_app_url(Shared::read(&mut Settings::from_env())?.tls_dir.is_some())
}

pub async fn send(request: Request) -> anyhow::Result<()> {
    Nodes::find().await?.send(&request, None).await
}

pub async fn forget_archive() -> anyhow::Result<()> {
    let nodes = Nodes::find().await?;
    let link = Link::new(secrets::superuser_password()?, nodes.link.tls().cloned());
    let node = nodes.addresses.first().context("no node answers")?.ip();
    let client = archive::Client { link: &link, node };
    client.tell(Notice::after(&nodes.statuses, None)).await
}

pub async fn switchover(to: Option<NodeName>) -> anyhow::Result<()> {
    let nodes = Nodes::find().await?;
    let before = route(&nodes.statuses);
    nodes
        .send(&Request::Switchover { to: to.clone() }, None)
        .await?;
    let ended = nodes.await_result(SWITCHOVER_DEADLINE, |statuses| {
        let record: &Record = &newest(statuses)?.record;
        if record.term > before.term {
            route(statuses).primary.map(Ok)
        } else {
            record.refusal.clone().map(Err)
        }
    });
    let winner: NodeName = ended.await?.map_err(anyhow::Error::msg)?;
    if let Some(to) = to.filter(|to| to != &winner) {
        bail!(
            "{to} did not get the old primary's last record in time, so {winner} serves instead; nothing was lost"
        );
    }
    ensure!(
        before.primary.as_ref() != Some(&winner),
        "no standby got the last record in time, so {winner} serves again"
    );
    println!("{winner}");
    Ok(())
}

pub async fn reinit(node: NodeName) -> anyhow::Result<()> {
    let nodes = Nodes::find().await?;
    ensure!(
        nodes.policy.topology.holds_data(&node),
        "{node} is not a data node: `devral status` lists them"
    );
    let old = nodes
        .statuses
        .iter()
        .find(|status| status.name == node)
        .map(NodeStatus::member);
    nodes.send(&Request::Reinit, Some(&node)).await?;
    let rejoined = nodes.await_result(REINIT_DEADLINE, |statuses| {
        let status: &NodeStatus = statuses.iter().find(|status| status.name == node)?;
        let counts: bool = status.counts_in(&newest(statuses)?.record);
        (Some(status.member()) != old && status.role != Role::Joining && counts).then_some(())
    });
    rejoined.await
}
