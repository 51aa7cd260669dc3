//! A workload as its clients felt it.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Serialize;

use super::seconds;
use crate::{Action, Operation, Tally, Trace};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Summary {
    pub name: String,
    pub tally: Tally,
    /// Acknowledged operations.
    pub per_second: f64,
    /// Latencies of acknowledged operations, from when each was due.
    #[serde(rename = "p50_seconds", serialize_with = "seconds")]
    pub p50: Duration,
    #[serde(rename = "p99_seconds", serialize_with = "seconds")]
    pub p99: Duration,
    #[serde(rename = "max_seconds", serialize_with = "seconds")]
    pub max: Duration,
    /// The longest time with no write acknowledged, the workload's start and end included.
    #[serde(rename = "longest_outage_seconds", serialize_with = "seconds")]
    pub longest_outage: Duration,
    /// How often each error was seen.
    pub errors: BTreeMap<String, usize>,
}

pub fn summarise(trace: &Trace) -> Summary {
    let operations = &trace.operations;
    let acknowledged = || {
        operations
            .iter()
            .filter(|operation| operation.acknowledged())
    };
    let began = operations
        .iter()
        .map(|operation| operation.scheduled)
        .min()
        .unwrap_or_default();
    let ended = operations
        .iter()
        .map(|operation| operation.end)
        .max()
        .unwrap_or_default();

    let mut latencies: Vec<_> = acknowledged().map(Operation::latency).collect();
    let mut percentile = |percent: usize| match (latencies.len() * percent).div_ceil(100) {
        0 => Duration::ZERO,
        rank => *latencies.select_nth_unstable(rank - 1).1,
    };

    // A primary that is cut off still answers reads, so they end no outage of a workload that writes.
    let writes = operations.iter().any(needs_commit);
    let served = acknowledged().filter(|operation| !writes || needs_commit(operation));
    let mut marks: Vec<_> = [began]
        .into_iter()
        .chain(served.map(|operation| operation.end))
        .chain([ended])
        .collect();
    marks.sort();

    let mut errors = BTreeMap::new();
    for error in operations
        .iter()
        .filter_map(|operation| operation.error.as_ref())
    {
        *errors.entry(error.clone()).or_default() += 1;
    }
    let tally = Tally::of(operations);
    Summary {
        name: trace.name.clone(),
        tally,
        per_second: tally.acknowledged as f64 / ended.since(began).as_secs_f64().max(1e-6),
        p50: percentile(50),
        p99: percentile(99),
        max: percentile(100),
        longest_outage: marks
            .windows(2)
            .map(|pair| pair[1].since(pair[0]))
            .max()
            .unwrap_or_default(),
        errors,
    }
}

fn needs_commit(operation: &Operation) -> bool {
    match &operation.action {
        Action::Write { .. } | Action::Return { .. } => true,
        Action::Session(work) => !work.writes.is_empty(),
        Action::Declined { .. } | Action::Read { .. } | Action::Request => false,
    }
}
