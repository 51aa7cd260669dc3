//! What all of the gate's tasks share.

use std::{
    sync::{Arc, Mutex, MutexGuard, PoisonError},
    time::Instant,
};

use devral_link::Link;
use devral_service::{admin::Admin, memory};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::{
    Config, cancel::Sessions, limit::Limit, metrics::METRICS, reign::Target, view::Closed,
    wire::error::Fatal,
};

pub struct Gate {
    pub(crate) config: Config,
    pub(crate) link: Link,
    pub(crate) route: watch::Sender<Result<Target, Closed>>,
    pub(crate) sessions: Sessions,
    pub(crate) stopping: CancellationToken,
    limit: Mutex<Limit>,
    started: Instant,
}

impl Gate {
    pub fn new(config: Config, token: &str) -> Arc<Self> {
        Arc::new(Self {
            link: Link::new(token, config.tls.clone()),
            route: watch::Sender::new(Err(Closed::Unreachable)),
            sessions: Sessions::default(),
            stopping: CancellationToken::new(),
            limit: Mutex::new(Limit::new(config.limit)),
            started: Instant::now(),
            config,
        })
    }

    pub(crate) fn admit(&self) -> Result<Slot<'_>, Fatal> {
        if lock(&self.limit).admit(self.second()) {
            return Ok(Slot(self));
        }
        METRICS.rejections.inc();
        Err(Fatal::Full {
            limit: self.config.limit,
        })
    }

    fn second(&self) -> u64 {
        self.started.elapsed().as_secs()
    }
}

/// One of the limit's connections, until it is dropped.
pub(crate) struct Slot<'a>(&'a Gate);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.0.limit).release(self.0.second());
    }
}

impl Admin for Gate {
    fn ready(&self) -> Result<(), String> {
        if self.stopping.is_cancelled() {
            return Err("shutting down".into());
        }
        self.route
            .borrow()
            .as_ref()
            .map(drop)
            .map_err(Closed::to_string)
    }

    fn refresh_metrics(&self) {
        let limit = lock(&self.limit);
        METRICS.connections.set(limit.open() as i64);
        METRICS.peak.set(limit.peak() as i64);
        METRICS
            .recent_peak
            .set(limit.recent_peak(self.second()) as i64);
        METRICS.limit.set(self.config.limit as i64);
        METRICS.has_primary.set(self.route.borrow().is_ok().into());
        memory::report_own("gate");
    }
}

/// No holder of these locks leaves its data half changed.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
