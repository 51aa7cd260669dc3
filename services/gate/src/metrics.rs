//! The gate's metrics.

use std::sync::LazyLock;

use devral_cluster::sharing::GateStatus;
use devral_service::metrics::register;
use prometheus::{
    Histogram, IntCounter, IntCounterVec, IntGauge, IntGaugeVec, histogram_opts, opts,
};

pub struct Metrics {
    pub connections: IntGauge,
    pub peak: IntGauge,
    pub recent_peak: IntGauge,
    pub limit: IntGauge,
    pub held: IntGauge,
    pub has_primary: IntGauge,
    pub rejections: IntCounter,
    pub outage: Histogram,
    pub sessions: IntCounterVec,
    pub backend_changes: IntCounter,
    pub queue_refusals: IntCounter,
    pub queue_wait: Histogram,
    backends: IntGauge,
    backend_limit: IntGauge,
    waiting: IntGauge,
    pinned: IntGaugeVec,
}

impl Metrics {
    pub fn show(&self, status: &GateStatus) {
        self.backends.set(status.backends as i64);
        self.backend_limit.set(status.backend_limit as i64);
        self.waiting.set(status.waiting as i64);
        self.pinned.reset();
        for holders in status.holders.iter().filter(|holders| holders.pinned) {
            let labels: [&str; 3] = [&holders.reason, &holders.role, &holders.address.to_string()];
            self.pinned
                .with_label_values(&labels)
                .set(holders.count as i64);
        }
    }
}

pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let gauge = |name, help| register(IntGauge::new(name, help));
    Metrics {
        connections: gauge(
            "devral_gate_connections",
            "Connections that take a slot, held ones included.",
        ),
        peak: gauge(
            "devral_gate_connections_peak",
            "The most connections since the start, counting one that was then rejected.",
        ),
        recent_peak: gauge(
            "devral_gate_connections_recent_peak",
            "The most connections in the last 30 seconds.",
        ),
        limit: gauge(
            "devral_gate_connection_limit",
            "The most connections that the gate admits.",
        ),
        held: gauge(
            "devral_gate_held_connections",
            "Connections that wait for a primary to answer.",
        ),
        has_primary: gauge(
            "devral_gate_has_primary",
            "1 while the gate has a primary to relay to.",
        ),
        rejections: register(IntCounter::new(
            "devral_gate_rejections_total",
            "Logins refused over the connection limit, by the gate or by PostgreSQL.",
        )),
        sessions: register(IntCounterVec::new(
            opts!(
                "devral_gate_takeover_sessions_total",
                "Sessions that met a takeover, by what became of them."
            ),
            &["outcome", "reason"],
        )),
        backends: gauge(
            "devral_gate_backends",
            "Backends that are open, or being opened.",
        ),
        backend_limit: gauge(
            "devral_gate_backend_limit",
            "The most backends that this gate may have.",
        ),
        waiting: gauge(
            "devral_gate_waiting_clients",
            "Clients in the queue for a backend.",
        ),
        pinned: register(IntGaugeVec::new(
            opts!(
                "devral_gate_pinned_sessions",
                "Sessions that keep their backend between transactions."
            ),
            &["reason", "role", "address"],
        )),
        backend_changes: register(IntCounter::new(
            "devral_gate_backend_changes_total",
            "Times that a session went to a backend that another had used.",
        )),
        queue_refusals: register(IntCounter::new(
            "devral_gate_queue_refusals_total",
            "Clients that were ended because no backend came free.",
        )),
        queue_wait: register(Histogram::with_opts(histogram_opts!(
            "devral_gate_queue_wait_seconds",
            "How long a client waited for a backend, when none was free.",
            vec![0.001, 0.005, 0.025, 0.1, 0.25, 1.0, 5.0, 30.0]
        ))),
        outage: register(Histogram::with_opts(histogram_opts!(
            "devral_gate_outage_seconds",
            "From a primary's failure until the gate relays to a primary again.",
            vec![
                0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 4.0, 6.0, 8.0, 15.0, 30.0, 60.0, 300.0
            ]
        ))),
    }
});
