//! The admin port's view of a node.

use crate::{archive, brain::Brain, files, processes};
use devral_cluster::{
    Cause, Policy,
    api::{NodeStatus, Phases, Role},
    node::Node,
};
use devral_service::{admin::Admin, memory, metrics::register};
use prometheus::{GaugeVec, HistogramVec, IntCounter, IntGauge, IntGaugeVec, histogram_opts, opts};
use std::sync::LazyLock;

const PHASE_BUCKETS: [f64; 11] = [
    0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0,
];
const PHASES: [&str; 5] = ["detect", "elect", "fence", "promote", "repoint"];

struct Metrics {
    role: IntGaugeVec,
    term: IntGauge,
    has_quorum: IntGauge,
    voters: IntGauge,
    voters_reachable: IntGauge,
    /// It has no labels; a vector can be left without a sample on a standby.
    copies: IntGaugeVec,
    lag: IntGaugeVec,
    replay_bytes: IntGaugeVec,
    replay_seconds: GaugeVec,
    volume_free: IntGauge,
    volume_size: IntGauge,
    paused: IntGauge,
    unsafe_mode: IntGauge,
    takeovers: IntCounter,
    phases: HistogramVec,
    last_phases: GaugeVec,
}

static METRICS: LazyLock<Metrics> = LazyLock::new(|| {
    let gauge =
        |name: &str, help: &str| register(IntGauge::new(format!("devral_store_{name}"), help));
    let gauges = |name: &str, help: &str, labels: &[&str]| {
        register(IntGaugeVec::new(
            opts!(format!("devral_store_{name}"), help),
            labels,
        ))
    };
    let phases = register(HistogramVec::new(
        histogram_opts!(
            "devral_takeover_phase_seconds",
            "The phases of the takeovers that this node won",
            PHASE_BUCKETS.to_vec()
        ),
        &["phase"],
    ));
    // A series that began with the first takeover would hide that one from `increase`.
    for phase in PHASES {
        phases.with_label_values(&[phase]);
    }
    Metrics {
        role: gauges(
            "role",
            "1 for the role that this node has",
            &["node", "role"],
        ),
        term: gauge("term", "The newest term that this node knows"),
        has_quorum: gauge(
            "has_quorum",
            "1 if the last call to etcd reached a majority",
        ),
        voters: gauge("voters", "The data nodes and the witness"),
        voters_reachable: gauge(
            "voters_reachable",
            "The voters that this node hears, itself included",
        ),
        copies: gauges(
            "copies",
            "On the primary: the copies that each commit needs",
            &[],
        ),
        lag: gauges(
            "replication_lag_bytes",
            "On the primary: WAL that a standby has not flushed",
            &["standby"],
        ),
        replay_bytes: gauges(
            "replay_lag_bytes",
            "On a standby: WAL that it has flushed and not replayed",
            &["standby"],
        ),
        replay_seconds: register(GaugeVec::new(
            opts!(
                "devral_store_replay_lag_seconds",
                "On a standby: what replaying that WAL would add to a takeover"
            ),
            &["standby"],
        )),
        volume_free: gauge("volume_free_bytes", "Free space on the node's volume"),
        volume_size: gauge("volume_size_bytes", "The size of the node's volume"),
        paused: gauge("paused", "1 while automatic takeovers are paused"),
        unsafe_mode: gauge("unsafe_mode", "1 in an unsafe mode"),
        takeovers: register(IntCounter::new(
            "devral_store_takeovers_total",
            "Takeovers that this node won",
        )),
        phases,
        last_phases: register(GaugeVec::new(
            opts!(
                "devral_takeover_last_phase_seconds",
                "The phases of the last takeover that this node won"
            ),
            &["phase"],
        )),
    }
});

pub fn took_over(phases: &Phases) {
    if phases.cause == Cause::Bootstrap {
        return;
    }
    METRICS.takeovers.inc();
    for (phase, seconds) in phases.named() {
        METRICS.phases.with_label_values(&[phase]).observe(seconds);
        METRICS.last_phases.with_label_values(&[phase]).set(seconds);
    }
}

pub struct Page {
    brain: Brain,
    voters: usize,
}

impl Page {
    pub fn new(brain: Brain, policy: &Policy) -> Self {
        Self {
            brain,
            voters: policy.topology.voters().count(),
        }
    }
}

fn level(value: impl TryInto<i64>) -> i64 {
    value.try_into().unwrap_or(i64::MAX)
}

impl Admin for Page {
    fn ready(&self) -> Result<(), String> {
        let status: NodeStatus = self.brain.ask(Node::status);
        let counts: bool = status
            .record
            .as_ref()
            .is_some_and(|stamped| status.counts_in(&stamped.record));
        match status.role {
            _ if !status.has_quorum => Err("out of touch with a majority".into()),
            _ if !status.voting => Err("its etcd member does not run, or does not answer".into()),
            Role::Witness => Ok(()),
            Role::Primary | Role::Standby if counts => Ok(()),
            role => Err(format!(
                "{role}: {}",
                status.detail.as_deref().unwrap_or("it does not count yet")
            )),
        }
    }

    fn refresh_metrics(&self) {
        let (metrics, status): (&Metrics, NodeStatus) = (&METRICS, self.brain.ask(Node::status));
        for role in [
            Role::Primary,
            Role::Standby,
            Role::Joining,
            Role::Witness,
            Role::Deposed,
        ] {
            metrics
                .role
                .with_label_values(&[status.name.as_str(), role.name()])
                .set((role == status.role).into());
        }
        metrics
            .term
            .set(status.term().map_or(0, |term| level(term.0)));
        metrics.has_quorum.set(status.has_quorum.into());
        metrics.voters.set(level(self.voters));
        metrics.voters_reachable.set(level(self.brain.ask(|node| {
            node.peers().filter(|peer| peer.voting).count() + usize::from(status.voting)
        })));
        metrics.paused.set(
            status
                .record
                .as_ref()
                .is_some_and(|s| s.record.paused)
                .into(),
        );
        metrics.unsafe_mode.set(status.unsafe_mode.is_some().into());
        metrics.copies.reset();
        metrics.lag.reset();
        if let Some(upstream) = &status.upstream {
            metrics
                .copies
                .with_label_values::<&str>(&[])
                .set(level(upstream.copies));
            for standby in &upstream.standbys {
                metrics
                    .lag
                    .with_label_values(&[standby.member.name.as_str()])
                    .set(level(standby.lag_bytes));
            }
        }
        metrics.replay_bytes.reset();
        metrics.replay_seconds.reset();
        if let Some(lag) = status.replay.filter(|_| status.role == Role::Standby) {
            let name: [&str; 1] = [status.name.as_str()];
            metrics
                .replay_bytes
                .with_label_values(&name)
                .set(level(lag.bytes));
            metrics
                .replay_seconds
                .with_label_values(&name)
                .set(lag.seconds);
        }
        archive::refresh_metrics(&status);
        if let Ok(space) = files::volume_space() {
            metrics.volume_free.set(level(space.free));
            metrics.volume_size.set(level(space.size));
        }
        memory::report_own("manager");
        for program in ["postgres", "etcd"] {
            memory::report(program, processes::resident_bytes(program));
        }
    }

    fn status(&self) -> Option<String> {
        serde_json::to_string(&self.brain.ask(Node::status)).ok()
    }
}
