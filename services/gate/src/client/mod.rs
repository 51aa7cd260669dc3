//! The client's side: from a new socket until it has a backend, and its last message afterwards.

mod accept;
mod cancel;
mod greeting;
mod hold;
mod limit;
mod lobby;
mod login;
mod slots;

use std::time::Duration;

use devral_cluster::sharing::GateStatus;
use devral_link::Tls;
use tokio_util::sync::CancellationToken;

use crate::{backend::Backends, config::Config, metrics::METRICS, session::Sessions};
pub use accept::serve;
use slots::Slots;

/// What all clients' tasks share.
pub struct Clients {
    tls: Option<Tls>,
    hold_timeout: Duration,
    moves_sessions: bool,
    slots: Slots,
    sessions: Sessions,
    backends: Backends,
    stopping: CancellationToken,
}

impl Clients {
    pub fn new(config: &Config, backends: Backends) -> Self {
        let stopping = CancellationToken::new();
        Self {
            tls: config.tls.clone(),
            hold_timeout: config.hold_timeout,
            moves_sessions: config.moves_sessions,
            slots: Slots::new(config),
            sessions: Sessions::new(config, backends.clone(), stopping.clone()),
            backends,
            stopping,
        }
    }

    pub fn is_stopping(&self) -> bool {
        self.stopping.is_cancelled()
    }

    pub fn refresh_metrics(&self) {
        self.slots.refresh_metrics();
        METRICS.show(&self.status());
    }

    pub fn status(&self) -> GateStatus {
        let (clients, limit) = self.slots.count();
        self.backends.pool.status(clients, limit)
    }
}
