//! Finds the replicas in DNS and checks that each is ready, away from any request's path.

use std::collections::{BTreeSet, HashMap};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use hyper::{HeaderMap, StatusCode};
use tokio::io::AsyncWriteExt;
use tokio::net::{TcpStream, lookup_host};
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;

use super::balance::Health;
use super::fleet::Fleet;
use super::replica::Replica;
use crate::config::{Checks, Config};
use crate::wire::{Asked, Reader};

const LOOKUP_INTERVAL: Duration = Duration::from_millis(500);
/// Docker's DNS can take 10 s to say that a service has no containers.
const LOOKUP_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn discover(config: &Config, fleet: &Fleet) {
    let newcomer = match config.checks.enabled {
        true => Health::Unchecked,
        false => Health::Ready,
    };
    let mut answers = vec![Answer::default(); config.upstream_names.len()];
    let mut checkers = Checkers::default();
    loop {
        for (name, answer) in config.upstream_names.iter().zip(&mut answers) {
            answer.update(name.as_str()).await;
        }
        let addresses = answers.iter().flat_map(|answer| &answer.addresses);
        fleet.replace(&addresses.copied().collect(), newcomer);
        if config.checks.enabled {
            checkers.follow(fleet, &config.checks);
        } else {
            judge_by_name(fleet, &answers);
        }
        let _on_time = timeout(LOOKUP_INTERVAL, fleet.look_again.notified()).await;
    }
}

/// With no checks, the only sign that a service's containers have all stopped is that its name is gone.
fn judge_by_name(fleet: &Fleet, answers: &[Answer]) {
    for replica in fleet.all() {
        let names_it = |answer: &Answer| answer.addresses.contains(&replica.address);
        match answers.iter().any(|one| !one.failing && names_it(one)) {
            true => replica.set_health(Health::Ready, "its name resolves"),
            false => replica.set_health(Health::Unreachable, "its name no longer resolves"),
        }
    }
}

/// The last good answer for a name. It outlives a failed lookup: the replicas may be fine.
#[derive(Clone, Default)]
struct Answer {
    addresses: BTreeSet<SocketAddr>,
    failing: bool,
}

impl Answer {
    async fn update(&mut self, name: &str) {
        let lookup = async { timeout(LOOKUP_TIMEOUT, lookup_host(name)).await? };
        match lookup.await {
            Ok(found) => {
                // On a dual-stack network every container is there twice.
                let (v4, v6): (BTreeSet<_>, _) = found.partition(SocketAddr::is_ipv4);
                let addresses = if v4.is_empty() { v6 } else { v4 };
                if addresses != self.addresses {
                    tracing::info!("{name} is {addresses:?}");
                }
                (self.addresses, self.failing) = (addresses, false);
            }
            Err(error) => {
                if !std::mem::replace(&mut self.failing, true) {
                    tracing::warn!("cannot resolve {name} (DEVRAL_UPSTREAM): {error}");
                }
            }
        }
    }
}

/// A task for each replica, so that a hung one delays no other's check.
#[derive(Default)]
struct Checkers {
    tasks: JoinSet<()>,
    by_address: HashMap<SocketAddr, AbortHandle>,
}

impl Checkers {
    fn follow(&mut self, fleet: &Fleet, checks: &Checks) {
        let mut gone = std::mem::take(&mut self.by_address);
        for replica in fleet.all() {
            let address = replica.address;
            let start = || self.tasks.spawn(keep_checking(replica, checks.clone()));
            let task = gone.remove(&address).unwrap_or_else(start);
            self.by_address.insert(address, task);
        }
        gone.values().for_each(AbortHandle::abort);
        while self.tasks.try_join_next().is_some() {}
    }
}

async fn keep_checking(replica: Arc<Replica>, checks: Checks) {
    loop {
        let answer = async { timeout(checks.timeout, ask(replica.address, &checks)).await? };
        match answer.await {
            Ok(status) if status.is_success() || status.is_redirection() => {
                replica.set_health(Health::Ready, format_args!("{} gave {status}", checks.path));
            }
            Ok(status) => {
                let Checks { path, host, .. } = &checks;
                let reason = format_args!("{path} gave {status}, asked with Host {host}");
                replica.set_health(Health::Unready, reason);
            }
            Err(error) => {
                replica.set_health(Health::Unreachable, &error);
                if error.kind() == ErrorKind::ConnectionRefused {
                    // The drained process has gone. Whatever listens there next is a new one.
                    replica.set_drained(false);
                }
            }
        }
        let _on_time = timeout(checks.interval, replica.check_now.notified()).await;
    }
}

async fn ask(address: SocketAddr, checks: &Checks) -> io::Result<StatusCode> {
    let Checks { path, host, .. } = checks;
    let request = format!(
        "GET {path} HTTP/1.1\r\nhost: {host}\r\nuser-agent: devral-distributor\r\n\
         connection: close\r\n\r\n"
    );
    let mut reader = Reader::new(TcpStream::connect(address).await?);
    reader.stream.write_all(request.as_bytes()).await?;
    let mut headers = HeaderMap::new();
    let head = std::future::poll_fn(|cx| reader.poll_head(cx, Asked::Content, &mut headers));
    let status = head.await.map_err(io::Error::other)?.status;
    // Closing with the body unread would put a reset in the app's log at every check.
    let _unread = timeout(
        checks.interval.min(checks.timeout / 4),
        tokio::io::copy(&mut reader.stream, &mut tokio::io::sink()),
    )
    .await;
    Ok(status)
}
