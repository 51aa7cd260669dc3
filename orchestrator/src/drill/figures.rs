//! The figures that a drill's table can take from the recorded run.

use std::collections::BTreeMap;
use std::time::Duration;

use devral_history::{FindingKind, Run, SessionErrors, SessionFate, Tally, Trace, check};

use super::fates::OUTCOMES;

/// By name, as a table shows them.
pub type Figures = BTreeMap<String, String>;

const FINDINGS: [(&str, FindingKind); 7] = [
    ("lost", FindingKind::LostWrites),
    ("vanished", FindingKind::VanishedReads),
    ("duplicates", FindingKind::Duplicates),
    ("phantoms", FindingKind::RefusedButWritten),
    ("torn", FindingKind::TornWrites),
    ("lent_twice", FindingKind::LentTwice),
    ("two_primaries", FindingKind::TwoPrimaries),
];

const NEW_TERMS: &str = "new_terms";

pub fn names(workloads: &[String]) -> Vec<String> {
    let trace = |name: &String| Trace {
        name: name.clone(),
        ..Trace::default()
    };
    let empty = Run {
        workloads: workloads.iter().map(trace).collect(),
        sessions: Some(Vec::new()),
        ..Run::default()
    };
    let findings = FINDINGS.map(|(name, _)| name.to_owned());
    of(&empty)
        .into_keys()
        .chain(findings)
        .chain(session_errors(SessionErrors::default()).map(|(name, _)| name))
        .chain([NEW_TERMS.to_owned()])
        .collect()
}

/// Counts cover every workload. Times are the first workload's, and each has its own as `name.figure`.
pub fn of(run: &Run) -> Figures {
    let analysis = check(run);
    let mut figures = Figures::from([("takeovers".into(), run.takeovers.len().to_string())]);
    figures.extend(new_terms(run).map(|count| (NEW_TERMS.to_owned(), count.to_string())));
    for (name, kind) in FINDINGS {
        // What the checker had no means to look for is not a zero.
        if analysis.examined.contains(&kind) {
            figures.insert(name.to_owned(), analysis.count(kind).to_string());
        }
    }
    figures.extend(analysis.session_errors.into_iter().flat_map(session_errors));
    figures.extend(run.sessions.as_deref().into_iter().flat_map(sessions));
    let milliseconds = |time: Duration| format!("{:.0}", time.as_secs_f64() * 1e3);
    for (trace, summary) in run.workloads.iter().zip(&analysis.workloads).rev() {
        let times = [
            ("per_second", format!("{:.0}", summary.per_second)),
            ("p50_ms", format!("{:.1}", summary.p50.as_secs_f64() * 1e3)),
            ("p99_ms", format!("{:.1}", summary.p99.as_secs_f64() * 1e3)),
            ("longest_outage_ms", milliseconds(summary.longest_outage)),
            ("median_outage_ms", milliseconds(median_outage(run, trace))),
        ];
        for (name, figure) in times.into_iter().chain(counts(summary.tally)) {
            figures.insert(format!("{}.{name}", trace.name), figure.clone());
            figures.insert(name.to_owned(), figure);
        }
    }
    if !run.workloads.is_empty() {
        figures.extend(counts(analysis.tally).map(|(name, count)| (name.to_owned(), count)));
    }
    figures
}

/// How far the term rose. Unlike the takeovers, this counts terms in which nobody served.
fn new_terms(run: &Run) -> Option<u64> {
    let terms: Vec<u64> = (run.samples.iter())
        .filter_map(|sample| sample.nodes.iter().filter_map(|node| node.term).max())
        .collect();
    Some(terms.iter().max()? - terms.first()?)
}

fn counts(tally: Tally) -> [(&'static str, String); 4] {
    [
        ("acknowledged", tally.acknowledged),
        ("errors", tally.errors()),
        ("failed", tally.failed),
        ("unknown", tally.unknown),
    ]
    .map(|(name, count)| (name, count.to_string()))
}

fn session_errors(errors: SessionErrors) -> [(String, String); 4] {
    [
        ("errors_outside", errors.outside),
        ("other_errors_inside", errors.other_inside),
        ("errors_40001", errors.serialization_failures),
        ("connections_lost", errors.connections_lost),
    ]
    .map(|(name, count)| (name.to_owned(), count.to_string()))
}

fn sessions(fates: &[SessionFate]) -> [(String, String); 4] {
    OUTCOMES.map(|outcome| {
        let alike = fates.iter().filter(|fate| fate.outcome == outcome);
        let count: u64 = alike.map(|fate| fate.count).sum();
        (format!("sessions_{outcome}"), count.to_string())
    })
}

/// After each fault, the longest gap between acknowledged writes that ends before the next fault.
/// Of an even number of them, the higher of the middle two.
fn median_outage(run: &Run, trace: &Trace) -> Duration {
    let mut faults: Vec<_> = run.faults.iter().map(|fault| fault.start).collect();
    faults.sort();
    faults.dedup();
    let mut writes: Vec<_> = (trace.operations.iter())
        .filter(|op| op.acknowledged() && !op.action.only_reads())
        .map(|op| op.end)
        .collect();
    writes.sort();
    let mut longest = vec![Duration::ZERO; faults.len() + 1];
    for pair in writes.windows(2) {
        let gap = &mut longest[faults.partition_point(|start| *start < pair[1])];
        *gap = (*gap).max(pair[1].since(pair[0]));
    }
    let gaps = &mut longest[1..];
    gaps.sort();
    gaps.get(gaps.len() / 2).copied().unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use devral_history::{Action, Fault, Moment, NodeSample, Operation, Outcome, Sample};

    use super::*;

    #[test]
    fn new_terms_counts_from_the_first_sample_and_is_no_zero_without_one() {
        let sample = |term| Sample {
            at: Moment::from(Duration::ZERO),
            nodes: vec![NodeSample {
                name: "a".into(),
                role: "fenced".into(),
                term,
            }],
            connections: None,
        };
        let run = Run {
            samples: [None, Some(2), Some(5), None, Some(4)].map(sample).into(),
            ..Run::default()
        };
        assert_eq!(of(&run)["new_terms"], "3");
        assert!(!of(&Run::default()).contains_key("new_terms"));
    }

    #[test]
    fn figures_of_sessions_are_no_zero_where_nothing_counted_them() {
        let fate = |reason: &str, count| SessionFate {
            outcome: "moved".into(),
            reason: reason.into(),
            count,
        };
        let figures = of(&Run {
            sessions: Some(vec![fate("idle", 3), fate("only_begun", 1)]),
            ..Run::default()
        });
        assert_eq!(figures["sessions_moved"], "4");
        assert_eq!(figures["sessions_cut"], "0");
        for name in ["sessions_cut", "errors_outside", "torn"] {
            assert!(names(&[]).contains(&name.to_owned()));
            assert!(!of(&Run::default()).contains_key(name));
        }
    }

    #[test]
    fn the_median_outage_takes_one_gap_from_each_fault() {
        let at = |ms| Moment::from(Duration::from_millis(ms));
        let write = |ms| Operation {
            scheduled: at(ms),
            start: at(ms),
            end: at(ms),
            action: Action::Request,
            outcome: Outcome::Acknowledged,
            error: None,
        };
        let fault = |ms| Fault {
            description: String::new(),
            start: at(ms),
            end: None,
        };
        let trace = Trace {
            name: "w".into(),
            operations: [0, 5000, 5100, 5110, 5410, 5420, 6320].map(write).into(),
            read_back: None,
        };
        let run = Run {
            workloads: vec![trace],
            faults: [5001, 5111, 5421].map(fault).into(),
            ..Run::default()
        };
        let figures = of(&run);
        assert_eq!(figures["median_outage_ms"], "300");
        assert_eq!(figures["w.longest_outage_ms"], "5000");
        assert!(!figures.contains_key("two_primaries"));
    }
}
