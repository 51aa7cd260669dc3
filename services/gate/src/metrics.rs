//! The gate's metrics.

use std::sync::LazyLock;

use devral_service::metrics::register;
use prometheus::{Histogram, IntCounter, IntCounterVec, IntGauge, histogram_opts, opts};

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
        outage: register(Histogram::with_opts(histogram_opts!(
            "devral_gate_outage_seconds",
            "From a primary's failure until the gate relays to a primary again.",
            vec![
                0.1, 0.25, 0.5, 0.75, 1.0, 2.0, 4.0, 6.0, 8.0, 15.0, 30.0, 60.0, 300.0
            ]
        ))),
    }
});
