//! The admin port, and the actions with which an orchestrator moves replicas in and out.

use std::fmt;
use std::net::{IpAddr, SocketAddr};
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use devral_service::admin::{self, Admin};
use devral_service::http::{Reply, text};
use devral_service::memory;
use hyper::{Method, Request, StatusCode};
use percent_encoding::percent_decode_str;
use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::metrics::METRICS;
use crate::proxy::Proxy;
use crate::replicas::Replica;

/// How long `drain` and `await` wait.
const PATIENCE: Duration = Duration::from_secs(60);
const POLL: Duration = Duration::from_millis(25);

/// A replica: an address, with a port if several replicas share it.
#[derive(Clone, Copy, Debug)]
pub enum Target {
    Host(IpAddr),
    Socket(SocketAddr),
}

impl FromStr for Target {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let host = text.parse().map(Self::Host);
        host.or_else(|_| text.parse().map(Self::Socket))
            .map_err(|_| "write the replica's address as IP or IP:PORT")
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Host(address) => address.fmt(f),
            Self::Socket(address) => address.fmt(f),
        }
    }
}

impl Target {
    fn among(self, proxy: &Proxy) -> Vec<Arc<Replica>> {
        let mut replicas = proxy.fleet.all();
        replicas.retain(|replica| match self {
            Self::Host(address) => replica.address.ip() == address,
            Self::Socket(address) => replica.address == address,
        });
        replicas
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Action {
    Drain,
    Undrain,
    Await,
}

impl Action {
    fn path(self) -> &'static str {
        match self {
            Self::Drain => "/drain",
            Self::Undrain => "/undrain",
            Self::Await => "/await",
        }
    }

    /// Asks the distributor whose admin port is at `admin`, and returns its answer.
    pub async fn request(self, admin: SocketAddr, target: Target) -> anyhow::Result<String> {
        let path = format!("{}?address={target}", self.path());
        admin::call(admin, Method::POST, &path, PATIENCE * 2).await
    }

    async fn perform(self, proxy: &Proxy, target: Target) -> Result<String, String> {
        let replicas = target.among(proxy);
        for replica in &replicas {
            // `await` ends a drain too: a new container often gets the address of a drained one.
            replica.set_drained(matches!(self, Self::Drain));
        }
        match self {
            Self::Drain => drain(&replicas, target).await,
            Self::Undrain => Ok(format!("{target} is not drained")),
            Self::Await => await_ready(proxy, target).await,
        }
    }
}

async fn drain(replicas: &[Arc<Replica>], target: Target) -> Result<String, String> {
    let in_flight = || replicas.iter().map(|each| each.unfinished()).sum::<usize>();
    match wait_until(|| in_flight() == 0).await {
        true => Ok(format!("{target} has no requests in flight")),
        false => Err(format!(
            "{target} still has {} requests in flight after {PATIENCE:?}",
            in_flight()
        )),
    }
}

async fn await_ready(proxy: &Proxy, target: Target) -> Result<String, String> {
    let in_rotation = || {
        let replicas = target.among(proxy);
        if replicas.is_empty() {
            proxy.fleet.look_again.notify_one();
            return false;
        }
        for replica in &replicas {
            replica.check_now.notify_one();
        }
        replicas.iter().all(|replica| replica.in_rotation())
    };
    if wait_until(in_rotation).await {
        Ok(format!("{target} is in rotation"))
    } else if target.among(proxy).is_empty() {
        Err(format!("DEVRAL_UPSTREAM does not resolve to {target}"))
    } else {
        let path = &proxy.config.checks.path;
        let replicas = target.among(proxy);
        let why = replicas.iter().find_map(|replica| replica.objection());
        let why: String = why.map(|why| format!(": {why}")).unwrap_or_default();
        Err(format!("{target} did not pass {path} in {PATIENCE:?}{why}"))
    }
}

async fn wait_until(done: impl Fn() -> bool) -> bool {
    let wait = async {
        while !done() {
            sleep(POLL).await;
        }
    };
    timeout(PATIENCE, wait).await.is_ok()
}

pub async fn respond<B>(proxy: Arc<Proxy>, request: Request<B>, peer: IpAddr) -> Reply {
    let actions = [Action::Drain, Action::Undrain, Action::Await];
    let path = request.uri().path();
    let Some(action) = actions.into_iter().find(|action| action.path() == path) else {
        return admin::respond(&proxy, &request);
    };
    if !peer.is_loopback() {
        let reason = "only from inside the distributor's container\n";
        return text(StatusCode::FORBIDDEN, reason);
    }
    if request.method() != Method::POST {
        return text(StatusCode::METHOD_NOT_ALLOWED, "use POST\n");
    }
    let query = percent_decode_str(request.uri().query().unwrap_or_default()).decode_utf8_lossy();
    let Some(Ok(target)) = query.strip_prefix("address=").map(str::parse) else {
        return text(StatusCode::BAD_REQUEST, "add ?address=IP\n");
    };
    match action.perform(&proxy, target).await {
        Ok(outcome) => text(StatusCode::OK, outcome + "\n"),
        Err(reason) => text(StatusCode::CONFLICT, reason + "\n"),
    }
}

impl Admin for Proxy {
    fn ready(&self) -> Result<(), String> {
        let replicas = self.fleet.all();
        if self.clients.is_stopping() {
            Err("stopping".into())
        } else if replicas.iter().any(|replica| replica.in_rotation()) {
            Ok(())
        } else {
            Err(format!("none of {} replicas is ready", replicas.len()))
        }
    }

    fn status(&self) -> Option<String> {
        let entry = |replica: &Arc<Replica>| {
            let why: Option<String> = replica.objection();
            json!({ "address": replica.address, "in_rotation": why.is_none(), "why": why })
        };
        let replicas: Vec<Value> = self.fleet.all().iter().map(entry).collect();
        Some(json!({ "replicas": replicas }).to_string())
    }

    fn refresh_metrics(&self) {
        let replicas = self.fleet.all();
        let ready = replicas.iter().filter(|each| each.in_rotation()).count();
        for (state, count) in [("ready", ready), ("unready", replicas.len() - ready)] {
            let gauge = METRICS.upstreams.with_label_values(&[state]);
            gauge.set(count as i64);
        }
        METRICS.clients.set(self.clients.count() as i64);
        memory::report_own("distributor");
    }
}

#[cfg(test)]
mod tests {
    use devral_service::Settings;

    use super::*;
    use crate::Config;

    #[tokio::test]
    async fn another_container_cannot_drain_a_replica() {
        let config = Config::read(Settings::from_pairs([("", "")])).unwrap();
        let proxy = Arc::new(Proxy::new(config));
        let ask = |peer: [u8; 4]| {
            let request = Request::post("/drain?address=192.0.2.9").body(()).unwrap();
            respond(proxy.clone(), request, peer.into())
        };
        assert_eq!(ask([192, 0, 2, 1]).await.status(), StatusCode::FORBIDDEN);
        assert_eq!(ask([127, 0, 0, 1]).await.status(), StatusCode::OK);
    }
}
