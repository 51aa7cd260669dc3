//! The store, as the archiver sees and calls it.

use crate::{config::Config, program};
use anyhow::Context;
use devral_cluster::{
    ClusterId, Lsn, NodeName, Term,
    api::{CONTROL_PORT, NodeStatus},
    archive::desk::PASSWORD_FILE,
    route::{newest, route},
};
use devral_durable::Access;
use devral_format::pgpass;
use devral_link::{Link, archive::Client, control, resolve};
use futures_util::future::join_all;
use std::{
    collections::{BTreeMap, BTreeSet},
    net::{IpAddr, SocketAddr},
    path::Path,
    time::Duration,
};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

const CONTROL_TOKEN: &str = "/run/devral/store/control-token";
const SUPERUSER_PASSWORD: &str = "/run/devral/store/superuser-password";
const LOOK: Duration = Duration::from_secs(1);
const STATUS_DEADLINE: Duration = Duration::from_secs(2);
/// A primary that has been out of sight this long is not merely busy.
const OUT_OF_SIGHT: Duration = Duration::from_secs(20);

/// The nodes that answered the last look.
#[derive(Clone, Default)]
pub struct View {
    pub statuses: Vec<NodeStatus>,
    addresses: BTreeMap<NodeName, IpAddr>,
}

#[derive(Clone, Copy)]
pub struct Primary {
    pub address: IpAddr,
    pub cluster: ClusterId,
    pub term: Term,
    pub lsn: Option<Lsn>,
}

impl View {
    pub fn cluster(&self) -> Option<ClusterId> {
        newest(&self.statuses).map(|stamped| stamped.record.cluster)
    }

    pub fn primary(&self) -> anyhow::Result<Primary> {
        let found = || {
            let name: NodeName = route(&self.statuses).primary?;
            let status: &NodeStatus = self.statuses.iter().find(|it| it.name == name)?;
            Some(Primary {
                address: self.address(&name)?,
                cluster: status.cluster?,
                term: status.term()?,
                lsn: status.lsn,
            })
        };
        found().context(match self.statuses.is_empty() {
            true => "no store node answers; if the store has TLS, the archiver needs it too",
            false => "the store has no primary",
        })
    }

    /// That of the primary, if there is one.
    pub fn term(&self) -> Option<Term> {
        self.primary().ok().map(|primary| primary.term)
    }

    pub fn address(&self, name: &NodeName) -> Option<IpAddr> {
        self.addresses.get(name).copied()
    }
}

pub struct Store {
    seeds: Vec<NodeName>,
    control: Link,
    archive: Link,
    view: watch::Sender<View>,
}

impl Store {
    pub fn new(config: &Config) -> anyhow::Result<Self> {
        let password: String = secret(SUPERUSER_PASSWORD)?;
        let tls = config.tls()?;
        devral_durable::write(
            PASSWORD_FILE,
            pgpass::line("*", &password),
            Access::Mode(0o600),
        )?;
        Ok(Self {
            seeds: config.nodes.clone(),
            control: Link::new(secret(CONTROL_TOKEN)?, tls.clone()),
            archive: Link::new(password, tls),
            view: watch::Sender::default(),
        })
    }

    pub fn view(&self) -> View {
        self.view.borrow().clone()
    }

    pub fn call(&self, node: IpAddr) -> Client<'_> {
        Client {
            link: &self.archive,
            node,
        }
    }

    /// Waits for the end of the next look.
    pub async fn next_view(&self) -> View {
        let _sender_is_ours = self.view.subscribe().changed().await;
        self.view()
    }

    /// Whether a look that begins from now on finds the same term. The one that is under way may have
    /// had its answers seconds ago, and be waiting for a node that is down.
    pub async fn stays_in(&self, term: Option<Term>) -> bool {
        self.next_view().await.term() == term && self.next_view().await.term() == term
    }

    /// Resolves when `term` no longer has a primary that can be reached.
    pub async fn loses(&self, term: Term) {
        let mut seen: Instant = Instant::now();
        while seen.elapsed() < OUT_OF_SIGHT {
            match self.next_view().await.primary() {
                Ok(primary) if primary.term != term => return,
                Ok(_) => seen = Instant::now(),
                Err(_) => {}
            }
        }
    }

    pub async fn watch(&self) {
        let mut cohort: BTreeSet<NodeName> = BTreeSet::new();
        loop {
            let mut view: View = self.view();
            let seeds = self.seeds.iter().filter(|_| view.primary().is_err());
            let names: BTreeSet<&NodeName> = cohort.iter().chain(seeds).collect();
            let found = join_all(
                names
                    .into_iter()
                    .map(|name| self.look(name, view.address(name))),
            );
            let found: Vec<(IpAddr, NodeStatus)> = found.await.into_iter().flatten().collect();
            view.addresses = found
                .iter()
                .map(|(at, it)| (it.name.clone(), *at))
                .collect();
            view.statuses = found.into_iter().map(|(_, status)| status).collect();
            if let Some(stamped) = newest(&view.statuses) {
                cohort = stamped.record.cohort.names().cloned().collect();
            }
            self.view.send_replace(view);
            sleep(LOOK).await;
        }
    }

    async fn look(&self, name: &NodeName, known: Option<IpAddr>) -> Option<(IpAddr, NodeStatus)> {
        let address: IpAddr = match known {
            Some(address) => address,
            None => resolve(name.as_str()).await.ok()?,
        };
        let node = control::Client::new(&self.control, SocketAddr::new(address, CONTROL_PORT));
        let status: NodeStatus = node.status(STATUS_DEADLINE).await.ok()?;
        (&status.name == name).then_some((address, status))
    }
}

/// On a new stack, the first node may be a moment behind.
pub async fn await_secrets() {
    for _ in 0..100 {
        if [CONTROL_TOKEN, SUPERUSER_PASSWORD]
            .iter()
            .all(|path| Path::new(path).exists())
        {
            return;
        }
        sleep(Duration::from_millis(100)).await;
    }
}

fn secret(path: &str) -> anyhow::Result<String> {
    let text = std::fs::read_to_string(path);
    let text: String = text.with_context(|| {
        format!("cannot read {path}, which a store node writes when it first starts")
    })?;
    Ok(text.trim().to_owned())
}

/// Joins standard input and output to pgBackRest on the primary. As for ssh, the last two arguments
/// are `USER@HOST` and a command line. The user is the term.
pub async fn tunnel(config: &Config, ssh_arguments: &[String]) -> anyhow::Result<()> {
    let [.., destination, command_line] = ssh_arguments else {
        anyhow::bail!("only pgBackRest runs this");
    };
    let (term, node) = destination.split_once('@').context("no term")?;
    let link = Link::new(secret(SUPERUSER_PASSWORD)?, config.tls()?);
    let client = Client {
        link: &link,
        node: node.parse()?,
    };
    let rate: u64 = config.backup_bytes_per_second;
    let channel = client.tool(Term(term.parse()?), command_line.clone(), rate);
    program::join_stdio(channel.await?.0).await
}
