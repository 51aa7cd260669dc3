//! Starts the node's etcd member, restarts it, and keeps etcd's leader off the primary.

use super::{
    Etcd,
    gateway::{CLIENT_PORT, LOCAL},
};
use crate::{brain::Brain, config::Config, files, state};
use anyhow::Context;
use devral_cluster::{
    NodeName, Phase,
    node::Node,
    seat::{self, Admission, Seat, Start},
};
use serde::Deserialize;
use serde_json::{Value, json};
use std::{net::IpAddr, time::Duration};
use tokio::{process::Command, time::sleep};
use tracing::{info, warn};

const DATA: &str = "/var/lib/devral/etcd";
const PEER_PORT: u16 = 2380;
const RESTART_PAUSE: Duration = Duration::from_millis(500);

#[derive(Deserialize)]
struct Members {
    members: Vec<Member>,
}

#[derive(Deserialize)]
struct Member {
    #[serde(rename = "ID")]
    id: String,
    /// Empty until the member has started.
    #[serde(default)]
    name: String,
    #[serde(rename = "peerURLs")]
    peer_urls: (String,),
}

impl Member {
    fn host(&self) -> &str {
        let url: &str = &self.peer_urls.0;
        url.split(['/', ':']).nth(3).unwrap_or(url)
    }
}

pub async fn supervise(config: &Config, etcd: &Etcd, brain: &Brain) {
    if !config.policy().needs_quorum() {
        brain.tell(|node| node.votes(true));
        return std::future::pending().await;
    }
    let restart = async {
        loop {
            if let Err(error) = run(config, etcd, brain).await {
                warn!("etcd: {error:#}");
            }
            brain.tell(|node| node.votes(false));
            sleep(RESTART_PAUSE).await;
        }
    };
    let steer = async {
        loop {
            let serves = |node: &Node| {
                node.leads().is_some()
                    && node
                        .record()
                        .is_some_and(|r| r.phase == Phase::Serving && r.handover.is_none())
            };
            brain.when(serves).await;
            if let Err(error) = shed_leadership(etcd, brain).await {
                tracing::debug!("cannot move etcd's leader: {error:#}");
            }
            sleep(Duration::from_secs(1)).await;
        }
    };
    let listen = async {
        loop {
            let answered: bool = etcd.own_member_answers().await;
            brain.tell(|node| node.called_own_member(answered));
            sleep(Duration::from_millis(if answered { 1000 } else { 100 })).await;
        }
    };
    tokio::join!(restart, steer, listen);
}

fn url(config: &Config, host: impl std::fmt::Display, port: u16) -> String {
    let scheme: &str = if config.shared.tls_dir.is_some() {
        "https"
    } else {
        "http"
    };
    format!("{scheme}://{host}:{port}")
}

async fn run(config: &Config, etcd: &Etcd, brain: &Brain) -> anyhow::Result<()> {
    let seat = |name: &str| format!("{name}={}", url(config, name, PEER_PORT));
    let has_data: bool =
        files::names(format!("{DATA}/member/wal")).is_ok_and(|names| !names.is_empty());
    let mut command: Command = command(config);
    let survivor: bool = state::is_survivor();
    if !survivor && !has_data {
        files::remove(DATA).await?;
    }
    let alone: Vec<String> = vec![seat(config.name.as_str())];
    let (seats, state): (Vec<String>, &str) = match brain
        .until(|node| seat::start(node, survivor, has_data))
        .await
    {
        Start::Alone => {
            command.arg("--force-new-cluster");
            (alone, "new")
        }
        Start::Resume => (alone, "existing"),
        Start::Found => {
            let voters = config.policy().topology.voters();
            (voters.map(|name| seat(name.as_str())).collect(), "new")
        }
        Start::Join {
            sponsor,
            has_quorum,
        } => {
            let sponsor: IpAddr = brain.address(&sponsor).context("no known address")?;
            let members: Vec<Member> = take_seat(config, etcd, sponsor, has_quorum).await?;
            (members.iter().map(|m| seat(m.host())).collect(), "existing")
        }
    };
    command.args([
        "--initial-cluster",
        &seats.join(","),
        "--initial-cluster-state",
        state,
    ]);
    let mut child = command
        .kill_on_drop(true)
        .spawn()
        .context("cannot run it")?;
    brain.tell(|node| node.votes(true));
    anyhow::bail!(
        "it ended ({}), and will be started again",
        child.wait().await?
    )
}

/// Replaces this node's lost member with a new one, and returns all members.
async fn take_seat(
    config: &Config,
    etcd: &Etcd,
    sponsor: IpAddr,
    has_quorum: bool,
) -> anyhow::Result<Vec<Member>> {
    let Members { members } = etcd
        .call(sponsor, "/v3/cluster/member/list", &json!({}))
        .await?;
    let old: Option<&Member> = members.iter().find(|m| m.host() == config.name.as_str());
    let seat: Seat = match old {
        None => Seat::None,
        Some(member) if member.name.is_empty() => Seat::Unused,
        Some(_) => Seat::Used,
    };
    match seat::admission(seat, has_quorum) {
        Admission::Take => return Ok(members),
        Admission::Wait => anyhow::bail!("this node cannot join until the others have a majority"),
        Admission::Replace => {
            let lost: Value = json!({ "ID": old.map(|member| &member.id) });
            etcd.call::<Value>(sponsor, "/v3/cluster/member/remove", &lost)
                .await?;
        }
        Admission::Add => {}
    }
    info!("joining etcd as a new member");
    let seat: Value = json!({ "peerURLs": [url(config, &config.name, PEER_PORT)] });
    Ok(etcd
        .call::<Members>(sponsor, "/v3/cluster/member/add", &seat)
        .await?
        .members)
}

fn command(config: &Config) -> Command {
    let election: Duration = config
        .policy()
        .interval
        .clamp(Duration::from_millis(250), Duration::from_secs(5));
    let mut command = Command::new("etcd");
    // Compose gives every container the proxy of Docker's client, and etcd would call its peers through it.
    command.env("NO_PROXY", "*");
    command.args([
        format!("--name={}", config.name),
        format!("--data-dir={DATA}"),
        format!(
            "--listen-client-urls={}",
            url(config, "0.0.0.0", CLIENT_PORT)
        ),
        format!("--listen-peer-urls={}", url(config, "0.0.0.0", PEER_PORT)),
        format!(
            "--advertise-client-urls={}",
            url(config, &config.name, CLIENT_PORT)
        ),
        format!(
            "--initial-advertise-peer-urls={}",
            url(config, &config.name, PEER_PORT)
        ),
        format!("--election-timeout={}", election.as_millis()),
        format!("--heartbeat-interval={}", election.as_millis() / 5),
    ]);
    command.args([
        "--auto-compaction-mode=revision",
        "--auto-compaction-retention=1000",
        "--snapshot-count=5000",
        "--max-wals=2",
        "--log-level=error",
        // The check would keep a wiped node out for as long as any other node is down.
        "--strict-reconfig-check=false",
    ]);
    if let Some(dir) = &config.shared.tls_dir {
        for side in ["", "peer-"] {
            for (flag, file) in [
                ("cert-file", "tls.crt"),
                ("key-file", "tls.key"),
                ("trusted-ca-file", "ca.crt"),
            ] {
                command.arg(format!("--{side}{flag}={}", dir.join(file).display()));
            }
            command.arg(format!("--{side}client-cert-auth"));
        }
        // The nodes share one certificate, and their addresses do not resolve back to its names.
        command.arg("--experimental-peer-skip-client-san-verification");
    }
    command
}

/// With etcd's leader elsewhere, the primary's crash costs one election rather than two.
async fn shed_leadership(etcd: &Etcd, brain: &Brain) -> anyhow::Result<()> {
    let status: Value = etcd
        .call(LOCAL, "/v3/maintenance/status", &json!({}))
        .await?;
    if status["leader"] != status["header"]["member_id"] {
        return Ok(());
    }
    let heirs: Vec<NodeName> = brain.ask(|node| {
        node.peers()
            .filter(|peer| peer.has_quorum)
            .map(|peer| peer.name.clone())
            .collect()
    });
    let Members { members } = etcd
        .call(LOCAL, "/v3/cluster/member/list", &json!({}))
        .await?;
    for heir in &heirs {
        let (Some(member), Some(address)) = (
            members.iter().find(|m| m.name == heir.as_str()),
            brain.address(heir),
        ) else {
            continue;
        };
        // A transfer to a member that is behind would stall etcd for an election timeout.
        if etcd
            .call::<Value>(address, "/v3/kv/range", &json!({ "key": "AA==" }))
            .await
            .is_ok()
        {
            let target: Value = json!({ "targetID": member.id });
            return etcd
                .call::<Value>(LOCAL, "/v3/maintenance/transfer-leadership", &target)
                .await
                .map(drop);
        }
    }
    Ok(())
}
