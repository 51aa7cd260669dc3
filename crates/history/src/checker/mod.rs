//! What a run's observations prove. Time and memory grow linearly with the operations.

mod as_of;
mod books;
mod exactly_once;
mod primaries;
mod summary;
mod writes;

use std::time::Duration;

use serde::Serialize;

use crate::{FindingKind, Outcome, Run, SessionErrors, Tally};

pub use as_of::{Mismatch, as_of};
pub use primaries::PrimarySpan;
pub use summary::{Summary, summarise};

/// How many instances of a finding are spelt out. All are counted.
const EXAMPLES: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    pub count: usize,
    pub examples: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Analysis {
    pub findings: Vec<Finding>,
    /// What the run gave the checker the means to look for.
    pub examined: Vec<FindingKind>,
    pub tally: Tally,
    /// `None` without a workload whose clients never retry.
    pub session_errors: Option<SessionErrors>,
    #[serde(rename = "longest_outage_seconds", serialize_with = "seconds")]
    pub longest_outage: Duration,
    /// Who was the primary when, in order.
    pub reigns: Vec<PrimarySpan>,
    pub workloads: Vec<Summary>,
}

impl Analysis {
    pub fn count(&self, kind: FindingKind) -> usize {
        self.findings
            .iter()
            .find(|finding| finding.kind == kind)
            .map_or(0, |finding| finding.count)
    }
}

pub fn check(run: &Run) -> Analysis {
    let mut ledger = Ledger::default();
    for trace in &run.workloads {
        if Tally::of(&trace.operations).acknowledged == 0 {
            ledger.found(FindingKind::NothingAcknowledged, || trace.name.clone());
        }
        match (SessionErrors::of(&trace.operations), &trace.read_back) {
            (Some(_), Some(rows)) => exactly_once::check(&trace.operations, rows, &mut ledger),
            _ => {
                writes::check(trace, &mut ledger);
                books::check(trace, &mut ledger);
            }
        }
    }
    let spans = primaries::of(&run.probes);
    if run
        .probes
        .iter()
        .any(|probe| probe.outcome == Outcome::Acknowledged)
    {
        primaries::check(&spans, &mut ledger);
    } else if !run.probes.is_empty() {
        ledger.found(FindingKind::NothingAcknowledged, || {
            "direct probes".to_owned()
        });
    }
    let workloads: Vec<_> = run.workloads.iter().map(summarise).collect();
    ledger.findings.sort_by_key(|finding| finding.kind);
    ledger.examined.sort();
    ledger.examined.dedup();
    let operations = || run.workloads.iter().flat_map(|trace| &trace.operations);
    Analysis {
        findings: ledger.findings,
        examined: ledger.examined,
        tally: Tally::of(operations()),
        session_errors: SessionErrors::of(operations()),
        longest_outage: workloads
            .iter()
            .map(|summary| summary.longest_outage)
            .max()
            .unwrap_or_default(),
        reigns: spans,
        workloads,
    }
}

#[derive(Default)]
struct Ledger {
    findings: Vec<Finding>,
    examined: Vec<FindingKind>,
}

impl Ledger {
    fn found(&mut self, kind: FindingKind, example: impl FnOnce() -> String) {
        match self
            .findings
            .iter_mut()
            .find(|finding| finding.kind == kind)
        {
            None => self.findings.push(Finding {
                kind,
                count: 1,
                examples: vec![example()],
            }),
            Some(finding) => {
                finding.count += 1;
                if finding.examples.len() < EXAMPLES {
                    finding.examples.push(example());
                }
            }
        }
    }
}

fn seconds<S: serde::Serializer>(duration: &Duration, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.serialize_f64(duration.as_secs_f64())
}
