//! The archive's metrics. The nodes give them, so that they go on when the archiver does not.

use devral_cluster::{
    api::NodeStatus,
    archive::{Standing, Timestamp},
};
use devral_service::metrics::register;
use prometheus::{GaugeVec, opts};
use std::{sync::LazyLock, time::SystemTime};

/// What a node knows at a scrape.
struct Sight<'a> {
    standing: &'a Standing,
    status: &'a NodeStatus,
    now: Timestamp,
}

type Reading = fn(&Sight<'_>) -> Option<u64>;

const READINGS: [(&str, &str, Reading); 9] = [
    (
        "lag_seconds",
        "The archive has every write that was acknowledged longer ago",
        |it| it.age(Some(it.standing.complete_at)),
    ),
    (
        "backlog_bytes",
        "This node's WAL that is not archived",
        |it| Some(it.status.lsn?.0.saturating_sub(it.standing.needs?.0)),
    ),
    (
        "backup_age_seconds",
        "The age of the last base backup",
        |it| it.age(it.standing.backup_at),
    ),
    ("backup_interval_seconds", "How often one is taken", |it| {
        Some(it.standing.backup_every_seconds)
    }),
    (
        "verify_age_seconds",
        "The age of the last test restore that passed",
        |it| it.age(it.standing.verified_at),
    ),
    ("verify_interval_seconds", "How often one is made", |it| {
        Some(it.standing.verify_every_seconds)
    }),
    ("verify_failed", "1 if the last test restore failed", |it| {
        Some(it.standing.verify_failed.into())
    }),
    ("recent_hole", "1 for a day after the WAL broke off", |it| {
        Some(it.standing.has_recent_hole(it.now).into())
    }),
    ("failing", "1 while the archiver reports trouble", |it| {
        Some(it.standing.trouble.is_some().into())
    }),
];

/// They have no labels. A vector can be left without a sample.
static GAUGES: LazyLock<[GaugeVec; 9]> = LazyLock::new(|| {
    READINGS.map(|(name, help, _)| {
        register(GaugeVec::new(
            opts!(format!("devral_archive_{name}"), help),
            &[],
        ))
    })
});

impl Sight<'_> {
    fn age(&self, time: Option<Timestamp>) -> Option<u64> {
        Some(self.now.since(time?).as_secs())
    }
}

pub fn refresh_metrics(status: &NodeStatus) {
    let standing = status.archive.as_ref().and_then(|it| it.standing.as_ref());
    let sight: Option<Sight<'_>> = standing.map(|standing| Sight {
        standing,
        status,
        now: SystemTime::now().into(),
    });
    for (gauge, (_, _, reading)) in GAUGES.iter().zip(READINGS) {
        gauge.reset();
        if let Some(value) = sight.as_ref().and_then(reading) {
            gauge.with_label_values::<&str>(&[]).set(value as f64);
        }
    }
}
