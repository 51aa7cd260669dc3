//! The client limit as clients meet it: each takes a slot, or is refused.

use std::{sync::Mutex, time::Instant};

use super::limit::Limit;
use crate::{config::Config, lock::lock, metrics::METRICS, wire::error::Fatal};

pub struct Slots {
    size: usize,
    /// The variable that sets it.
    setting: &'static str,
    limit: Mutex<Limit>,
    started: Instant,
}

impl Slots {
    pub fn new(config: &Config) -> Self {
        let size: usize = config.client_limit;
        Self {
            size,
            setting: if size == config.limit {
                "DEVRAL_CONNECTION_LIMIT"
            } else {
                "DEVRAL_CLIENT_LIMIT"
            },
            limit: Mutex::new(Limit::new(size)),
            started: Instant::now(),
        }
    }

    pub fn take(&self) -> Result<Slot<'_>, Fatal> {
        if lock(&self.limit).admit(self.second()) {
            return Ok(Slot(self));
        }
        METRICS.rejections.inc();
        Err(Fatal::Full {
            limit: self.size,
            setting: self.setting,
        })
    }

    /// How many are taken, and how many there are.
    pub fn count(&self) -> (usize, usize) {
        (lock(&self.limit).open(), self.size)
    }

    pub fn refresh_metrics(&self) {
        let limit = lock(&self.limit);
        METRICS.connections.set(limit.open() as i64);
        METRICS.peak.set(limit.peak() as i64);
        METRICS
            .recent_peak
            .set(limit.recent_peak(self.second()) as i64);
        METRICS.limit.set(self.size as i64);
    }

    fn second(&self) -> u64 {
        self.started.elapsed().as_secs()
    }
}

/// One of the limit's connections, until it is dropped.
pub struct Slot<'a>(&'a Slots);

impl Drop for Slot<'_> {
    fn drop(&mut self) {
        lock(&self.0.limit).release(self.0.second());
    }
}
