//! The replica's metrics.

use std::sync::LazyLock;

use devral_service::metrics::{REQUEST_BUCKETS, register};
use prometheus::{Gauge, Histogram, IntCounter, IntCounterVec, IntGauge, histogram_opts, opts};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    pub ready_seconds: Gauge,
    pub pool_size: IntGauge,
    pub pool_open: IntGauge,
    pub pool_in_use: IntGauge,
    pub pool_waiting: IntGauge,
    pub pool_warmed: IntGauge,
    pub warmup_failures: IntCounter,
    pub retries: IntCounter,
    pub requests: IntCounterVec,
    pub request_seconds: Histogram,
}

impl Metrics {
    fn new() -> Self {
        let name = |name| format!("devral_replica_{name}");
        let gauge = |short, help| register(IntGauge::new(name(short), help));
        let counter = |short, help| register(IntCounter::new(name(short), help));
        Self {
            ready_seconds: register(Gauge::new(
                name("ready_seconds"),
                "Time from start to first being ready; 0 until then",
            )),
            pool_size: gauge("pool_size", "Connections that the pool should have"),
            pool_open: gauge("pool_open", "Connections that it has"),
            pool_in_use: gauge("pool_in_use", "Connections that are serving a request"),
            pool_waiting: gauge("pool_waiting", "Requests that wait for a connection"),
            pool_warmed: gauge("pool_warmed", "1 once the warm-up ended, however it went"),
            warmup_failures: counter(
                "warmup_failures_total",
                "Connections that the warm-up could not open",
            ),
            retries: counter(
                "retries_total",
                "Operations run again because their outcome was unknown",
            ),
            requests: register(IntCounterVec::new(
                opts!(name("requests_total"), "Responses, by route and status"),
                &["route", "code"],
            )),
            request_seconds: register(Histogram::with_opts(histogram_opts!(
                name("request_seconds"),
                "Time to answer a request, queueing and retries included",
                REQUEST_BUCKETS.to_vec()
            ))),
        }
    }
}
