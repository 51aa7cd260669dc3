//! Puts the parts together, and tells the admin port how they stand.

use std::sync::Arc;

use devral_link::Link;
use devral_service::{admin::Admin, memory};
use tokio::net::TcpListener;

use crate::{
    backend::Backends,
    client::{self, Clients},
    config::Config,
    metrics::METRICS,
    routing::{self, Identity, Signpost},
    session::state::Fate,
};

pub struct Gate {
    config: Config,
    link: Link,
    signpost: Signpost,
    backends: Backends,
    clients: Arc<Clients>,
}

impl Gate {
    pub fn new(config: Config, token: &str) -> Arc<Self> {
        if config.mistake.is_some() {
            tracing::warn!(
                "DEVRAL_UNSAFE_SESSIONS is set: a takeover will duplicate or lose writes"
            );
        }
        for fate in Fate::all() {
            METRICS.sessions.with_label_values(&fate.labels());
        }
        let link: Link = Link::new(token, config.tls.clone()).of_gate();
        let signpost = Signpost::default();
        let backends = Backends::new(&config, link.clone(), signpost.clone());
        Arc::new(Self {
            clients: Arc::new(Clients::new(&config, backends.clone())),
            backends,
            config,
            link,
            signpost,
        })
    }
}

/// Serves clients until `shutdown`, and then ends each session as soon as it is between transactions.
pub async fn serve(listener: TcpListener, gate: Arc<Gate>, shutdown: impl Future<Output = ()>) {
    client::serve(listener, &gate.clients, shutdown).await;
}

/// Watches every node and keeps the gate's route and its pool, for ever.
pub async fn follow(gate: Arc<Gate>, identity: Identity) {
    tokio::select! {
        () = routing::follow(&gate.config, &gate.link, &gate.signpost, identity) => {}
        never = gate.backends.keep_pool(), if gate.config.shares() => match never {},
    }
}

impl Admin for Gate {
    fn ready(&self) -> Result<(), String> {
        if self.clients.is_stopping() {
            return Err("shutting down".into());
        }
        self.signpost
            .current()
            .map(drop)
            .map_err(|why| why.to_string())
    }

    fn refresh_metrics(&self) {
        self.clients.refresh_metrics();
        METRICS
            .has_primary
            .set(self.signpost.current().is_ok().into());
        memory::report_own("gate");
    }

    fn status(&self) -> Option<String> {
        serde_json::to_string(&self.clients.status()).ok()
    }
}
