//! The distributor's metrics.

use std::sync::LazyLock;
use std::time::Duration;

use devral_service::metrics::register;
use hyper::StatusCode;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, histogram_opts, opts,
};

pub static METRICS: LazyLock<Metrics> = LazyLock::new(Metrics::new);

pub struct Metrics {
    requests: [IntCounter; 5],
    request_seconds: Histogram,
    pub retries: IntCounter,
    pub dropped_lines: IntCounter,
    pub upstreams: IntGaugeVec,
    pub clients: IntGauge,
}

impl Metrics {
    fn new() -> Self {
        let requests = register(IntCounterVec::new(
            opts!(
                "devral_distributor_requests_total",
                "Responses, by class of status"
            ),
            &["code"],
        ));
        let classes = ["1xx", "2xx", "3xx", "4xx", "5xx"];
        Self {
            requests: classes.map(|class| requests.with_label_values(&[class])),
            request_seconds: register(Histogram::with_opts(histogram_opts!(
                "devral_distributor_request_seconds",
                "Time from a request's head to its response's head",
                devral_service::metrics::REQUEST_BUCKETS.to_vec()
            ))),
            retries: register(IntCounter::new(
                "devral_distributor_retries_total",
                "Attempts after a request's first",
            )),
            dropped_lines: register(IntCounter::new(
                "devral_distributor_access_log_dropped_total",
                "Lines of the access log that its reader did not take in time",
            )),
            upstreams: register(IntGaugeVec::new(
                opts!(
                    "devral_distributor_upstreams",
                    "Replicas found, by whether they are in rotation"
                ),
                &["state"],
            )),
            clients: register(IntGauge::new(
                "devral_distributor_clients",
                "Open connections from clients",
            )),
        }
    }

    pub fn count(&self, status: StatusCode) {
        self.requests[usize::from(status.as_u16() / 100).clamp(1, 5) - 1].inc();
    }

    pub fn record(&self, status: StatusCode, took: Duration) {
        self.count(status);
        self.request_seconds.observe(took.as_secs_f64());
    }
}
