use std::time::Duration;

use devral_history::FindingKind::{self, *};
use devral_history::Outcome::{Acknowledged, Failed, Unknown};
use devral_history::{Action, Cell, Check, History, Moment, Probe, Run, Table, check, judge};

use crate::{acknowledged, history, lend, operation, row, run, value};

pub fn found(run: &Run) -> Vec<(FindingKind, usize)> {
    let findings: Vec<_> = check(run)
        .findings
        .iter()
        .map(|finding| (finding.kind, finding.count))
        .collect();
    assert_eq!(judge(&history(run.clone())).passed, findings.is_empty());
    findings
}

fn give_back(member: u64) -> Action {
    Action::Return {
        value: value(member),
    }
}

#[test]
fn only_an_acknowledged_write_can_be_lost() {
    let with = |outcome| {
        run(
            vec![
                acknowledged(0, 1, lend(1, 1)),
                operation(2, 3, lend(2, 2), outcome),
            ],
            vec![row(1, 1, false)],
        )
    };
    assert_eq!(found(&with(Acknowledged)), [(LostWrites, 1)]);
    assert_eq!(found(&with(Unknown)), []);
}

#[test]
fn a_return_is_a_write_too() {
    let with = |returned| {
        run(
            vec![
                acknowledged(0, 1, lend(1, 1)),
                acknowledged(2, 3, give_back(1)),
            ],
            vec![row(1, 1, returned)],
        )
    };
    assert_eq!(found(&with(false)), [(LostWrites, 1)]);
    assert_eq!(found(&with(true)), []);
}

#[test]
fn what_was_read_must_stay() {
    let with = |returned, rows| {
        let read = || {
            acknowledged(
                2,
                3,
                Action::Read {
                    seen: vec![row(1, 1, returned)],
                },
            )
        };
        run(
            vec![operation(0, 1, lend(1, 1), Unknown), read(), read()],
            rows,
        )
    };
    assert_eq!(found(&with(false, vec![])), [(VanishedReads, 1)]);
    assert_eq!(
        found(&with(true, vec![row(1, 1, false)])),
        [(VanishedReads, 1)]
    );
    assert_eq!(found(&with(false, vec![row(1, 1, true)])), []);
}

#[test]
fn a_write_is_stored_once() {
    let with = |second| {
        run(
            vec![acknowledged(0, 1, lend(1, 1))],
            vec![row(1, 1, true), row(second, 1, false)],
        )
    };
    assert_eq!(found(&with(1)), [(Duplicates, 1)]);
    assert_eq!(found(&with(2)), []);
}

#[test]
fn a_refused_write_is_not_stored() {
    let with = |action, outcome| {
        run(
            vec![
                acknowledged(0, 1, lend(1, 1)),
                operation(2, 3, action, outcome),
            ],
            vec![row(1, 1, false), row(2, 2, false)],
        )
    };
    assert_eq!(found(&with(lend(2, 2), Failed)), [(RefusedButWritten, 1)]);
    assert_eq!(
        found(&with(Action::Declined { value: value(2) }, Acknowledged)),
        [(RefusedButWritten, 1)]
    );
    assert_eq!(found(&with(lend(2, 2), Unknown)), []);
}

#[test]
fn a_book_is_lent_again_only_once_its_return_may_have_worked() {
    let with = |sent, outcome| {
        let operations = vec![
            acknowledged(0, 1, lend(1, 7)),
            acknowledged(2, 10, lend(2, 7)),
            operation(sent, 20, give_back(1), outcome),
        ];
        run(operations, vec![row(1, 7, true), row(2, 7, false)])
    };
    assert_eq!(found(&with(11, Acknowledged)), [(LentTwice, 1)]);
    assert_eq!(found(&with(9, Failed)), [(LentTwice, 1)]);
    assert_eq!(found(&with(9, Unknown)), []);
}

#[test]
fn two_open_loans_of_a_book_at_the_end_are_found_unacknowledged() {
    let with = |returned| {
        run(
            vec![acknowledged(0, 1, lend(1, 7))],
            vec![row(1, 7, false), row(2, 7, returned)],
        )
    };
    assert_eq!(found(&with(false)), [(LentTwice, 1)]);
    assert_eq!(found(&with(true)), []);
}

#[test]
fn primaries_overlap_only_when_the_order_of_their_writes_is_certain() {
    let with = |term, start| {
        let probe = |node: &str, term, start, end| Probe {
            node: node.into(),
            start: Moment(start),
            end: Moment(end),
            outcome: Acknowledged,
            term: Some(term),
        };
        Run {
            probes: vec![
                probe("a", 1, 0, 1),
                probe("b", 2, 10, 20),
                probe("a", term, start, 90),
            ],
            ..Run::default()
        }
    };
    assert_eq!(found(&with(1, 21)), [(TwoPrimaries, 1)]);
    assert_eq!(found(&with(1, 19)), [], "the answer was only late");
    assert_eq!(found(&with(3, 21)), [], "it won a later term");
}

#[test]
fn the_longest_outage_ignores_reads_and_counts_the_tail() {
    let read = acknowledged(300, 301, Action::Read { seen: vec![] });
    let mut operations = vec![
        acknowledged(0, 10, lend(1, 1)),
        read,
        acknowledged(20, 710, lend(2, 2)),
    ];
    assert_eq!(
        check(&run(operations.clone(), vec![])).longest_outage,
        Duration::from_millis(700)
    );
    operations.push(operation(720, 2710, lend(3, 3), Unknown));
    assert_eq!(
        check(&run(operations, vec![])).longest_outage,
        Duration::from_secs(2)
    );
}

#[test]
fn an_empty_or_unread_history_is_no_pass() {
    assert!(!judge(&History::new("empty", "", "")).passed);
    assert!(!judge(&history(Run::default())).passed);
    assert_eq!(found(&run(vec![], vec![])), [(NothingAcknowledged, 1)]);
    let unread = |action| {
        let mut run = run(vec![acknowledged(0, 1, action)], vec![]);
        run.workloads[0].read_back = None;
        run
    };
    assert_eq!(found(&unread(lend(1, 1))), [(NotReadBack, 1)]);
    assert_eq!(found(&unread(Action::Request)), []);
}

#[test]
fn a_run_that_sets_out_to_lose_writes_fails_if_it_keeps_them() {
    let with = |rows| {
        history(Run {
            must_find: vec![LostWrites],
            ..run(vec![acknowledged(0, 1, lend(1, 1))], rows)
        })
    };
    assert!(judge(&with(vec![])).passed);
    assert_eq!(
        judge(&with(vec![row(1, 1, false)])).reasons,
        ["acknowledged writes lost: expected some, found none"]
    );
}

#[test]
fn an_error_a_check_and_a_table_can_each_fail_a_drill() {
    let mut history = history(run(
        vec![acknowledged(0, 1, lend(1, 1))],
        vec![row(1, 1, false)],
    ));
    history.runs[0].error = Some("no primary".into());
    history.runs[0].checks.push(Check {
        name: "term".into(),
        expected: "2".into(),
        measured: "3".into(),
        passed: false,
    });
    history.tables.push(Table {
        title: "Pools".into(),
        columns: vec!["peak".into()],
        rows: vec![vec![Cell::compared(9, 8, false)]],
    });
    assert_eq!(
        judge(&history).reasons,
        [
            "stopped early: no primary",
            "term: 3, expected 2",
            "peak: 9, expected 8"
        ]
    );
}

/// A checker that compared operations in pairs would not finish.
#[test]
fn one_loss_is_found_among_a_million_operations() {
    let loans = 0..500_000;
    let pair = |member| {
        [
            acknowledged(4 * member, 4 * member + 1, lend(member, member % 3)),
            acknowledged(4 * member + 2, 4 * member + 3, give_back(member)),
        ]
    };
    let rows = loans
        .clone()
        .map(|member| row(member, member % 3, member != 123_456));
    let analysis = check(&run(loans.flat_map(pair).collect(), rows.collect()));
    assert_eq!(analysis.tally.acknowledged, 1_000_000);
    assert_eq!(analysis.findings.len(), 1);
    assert_eq!(
        analysis.findings[0].examples,
        ["the return of member 123456, acknowledged at 493.827 s"]
    );
}
