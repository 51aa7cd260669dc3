//! Who wins a term, given the reports that are in.

use crate::{
    Cause, NodeName, Phase, Policy, Record,
    api::{NodeStatus, Report},
};
use std::time::Duration;

/// How long to wait for a better choice once a safe one exists. These bound delay, not safety.
pub const PATIENCE_FOR_STRAGGLERS: Duration = Duration::from_millis(250);
pub const PATIENCE_FOR_THE_RIGHT_NODE: Duration = Duration::from_secs(2);

/// Why no winner can be named yet.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wait {
    TooFewReports {
        have: usize,
        need: usize,
        missing: Vec<NodeName>,
    },
    /// The furthest report is from a node that cannot be promoted, being mid-rebuild or full.
    FurthestIsUnfit {
        node: NodeName,
    },
    /// A winner could get no commit acknowledged, so its term would only be replaced.
    TooFewToCommit {
        have: usize,
        need: usize,
    },
    Patience,
}

struct Ballot<'a> {
    node: &'a NodeStatus,
    report: Report,
}

/// The record that names the winner. `age` is how long the election has run, and `reachable`
/// includes the caller.
pub fn decide(
    policy: &Policy,
    record: &Record,
    reachable: &[&NodeStatus],
    age: Duration,
) -> Result<Record, Wait> {
    let members = || {
        reachable
            .iter()
            .copied()
            .filter(|node| node.counts_in(record))
    };
    let report_of = |node: &NodeStatus| node.report.filter(|report| report.term == record.term);
    let ballots: Vec<Ballot> = members()
        .filter_map(|node| {
            Some(Ballot {
                node,
                report: report_of(node)?,
            })
        })
        .collect();
    let takeover = &record.takeover;
    let failed = |node: &NodeStatus| takeover.from.as_ref() == Some(&node.name);
    let preferred = |node: &NodeStatus| takeover.preferred.as_ref() == Some(&node.name);

    // The old primary's report is enough alone: it holds all that it acknowledged, and has stopped.
    let need: usize = record.cohort.report_quorum();
    let others: usize = ballots.iter().filter(|ballot| !failed(ballot.node)).count();
    if others < need && others == ballots.len() {
        let reported = |name: &&NodeName| ballots.iter().any(|ballot| &&ballot.node.name == name);
        let missing: Vec<NodeName> = record
            .cohort
            .names()
            .filter(|name| !reported(name))
            .cloned()
            .collect();
        return Err(Wait::TooFewReports {
            have: others,
            need,
            missing,
        });
    }

    let newcomers = reachable
        .iter()
        .filter(|node| policy.topology.holds_data(&node.name) && !node.counts_in(record));
    let (have, copies): (usize, usize) = (
        ballots.len() + newcomers.count(),
        record.cohort.write_quorum(),
    );
    if have < copies && !policy.may_shrink() {
        return Err(Wait::TooFewToCommit { have, need: copies });
    }

    let keeps_both: bool = policy.may_shrink() && takeover.cause == Cause::Switchover;
    let patience = |node: &NodeStatus| match failed(node) {
        _ if preferred(node) => PATIENCE_FOR_THE_RIGHT_NODE,
        true if keeps_both => PATIENCE_FOR_THE_RIGHT_NODE,
        true => Duration::ZERO,
        false if others < need => PATIENCE_FOR_THE_RIGHT_NODE,
        false => PATIENCE_FOR_STRAGGLERS,
    };
    if members().any(|node| report_of(node).is_none() && age < patience(node)) {
        return Err(Wait::Patience);
    }

    let all: Vec<&Ballot> = ballots.iter().collect();
    let spared: Vec<&Ballot> = ballots
        .iter()
        .filter(|ballot| !failed(ballot.node) || preferred(ballot.node))
        .collect();
    let winner: &NodeName = if others >= need {
        furthest(record, &spared).or_else(|_| furthest(record, &all))
    } else {
        furthest(record, &all)
    }?;

    let partner_is_ready: bool = ballots.iter().any(|ballot| {
        &ballot.node.name != winner
            && ballot.report.candidate
            && (keeps_both || !failed(ballot.node))
    });
    let shrinks: bool = policy.may_shrink()
        && record.cohort.size() == 2
        && takeover.cause != Cause::Bootstrap
        && !partner_is_ready;
    let cohort = if shrinks {
        record.cohort.only(winner)
    } else {
        record.cohort.clone()
    };
    Ok(Record {
        cohort,
        ..promoting(record, winner)
    })
}

/// The fit node that holds all that any of `ballots` holds.
fn furthest<'a>(record: &Record, ballots: &[&'a Ballot]) -> Result<&'a NodeName, Wait> {
    let takeover = &record.takeover;
    let top: &Ballot = ballots
        .iter()
        .max_by_key(|b| b.report.position)
        .ok_or(Wait::Patience)?;
    let all_full: bool = ballots.iter().all(|ballot| ballot.node.volume_full);
    let rank = |ballot: &Ballot| {
        let name: Option<&NodeName> = Some(&ballot.node.name);
        let holds_last: bool = takeover
            .last_record
            .is_none_or(|at| ballot.report.position.lsn > at);
        (
            !(holds_last && takeover.preferred.as_ref() == name),
            takeover.from.as_ref() == name,
        )
    };
    ballots
        .iter()
        .filter(|ballot| ballot.report.position == top.report.position)
        .filter(|ballot| ballot.report.candidate && (all_full || !ballot.node.volume_full))
        .min_by_key(|ballot| (rank(ballot), &ballot.node.name))
        .map(|ballot| &ballot.node.name)
        .ok_or_else(|| Wait::FurthestIsUnfit {
            node: top.node.name.clone(),
        })
}

/// The unsafe rule: the lowest data node of whatever group it is in promotes itself.
pub fn without_quorum(
    policy: &Policy,
    record: &Record,
    reachable: &[&NodeStatus],
) -> Option<Record> {
    let data = reachable
        .iter()
        .filter(|node| policy.topology.holds_data(&node.name));
    let lowest: &NodeStatus = data.min_by_key(|node| &node.name)?;
    let ready: bool = lowest
        .report
        .is_some_and(|r| r.term == record.term && r.candidate);
    ready.then(|| promoting(record, &lowest.name))
}

fn promoting(record: &Record, winner: &NodeName) -> Record {
    Record {
        phase: Phase::Promoting,
        primary: Some(winner.clone()),
        ..record.clone()
    }
}
