use std::time::Duration;

use devral_history::FindingKind::*;
use devral_history::Outcome::{self, Acknowledged, Failed, Unknown};
use devral_history::{Action, Operation, Run, SessionError, SessionErrors, Value, Work, check};

use crate::checker::found;
use crate::{acknowledged, operation, run};

fn values(texts: &str) -> Vec<Value> {
    let words = texts.split_whitespace();
    words.map(|text| Value(text.into())).collect()
}

fn work(writes: &str, seen: &str) -> Action {
    Action::Session(Work {
        writes: values(writes),
        seen: values(seen),
        ..Work::default()
    })
}

/// One operation after a write that is in order, and what else the table held at the end.
fn after(action: Action, outcome: Outcome, stored: &str) -> Run {
    let rows = values(&format!("first@0 {stored}"));
    run(
        vec![
            acknowledged(0, 1, work("first", "")),
            operation(2, 3, action, outcome),
        ],
        rows.into_iter().map(Into::into).collect(),
    )
}

#[test]
fn each_outcome_of_a_transaction_allows_only_its_own_contents() {
    let (none, part, whole, twice) = ("", "b@1", "a@1 b@1", "a@1 b@1 a@2 b@2");
    for (outcome, stored, findings) in [
        (Acknowledged, whole, &[][..]),
        (Acknowledged, none, &[LostWrites]),
        (Acknowledged, part, &[LostWrites, TornWrites]),
        (Acknowledged, twice, &[Duplicates]),
        (Acknowledged, "a@1 b@1 b@1", &[Duplicates]),
        (Failed, none, &[]),
        (Failed, part, &[RefusedButWritten, TornWrites]),
        (Failed, whole, &[RefusedButWritten]),
        (Unknown, none, &[]),
        (Unknown, whole, &[]),
        (Unknown, part, &[TornWrites]),
        (Unknown, twice, &[Duplicates]),
    ] {
        assert_eq!(
            found(&after(work("a b", ""), outcome, stored)),
            Vec::from_iter(findings.iter().map(|kind| (*kind, 1))),
            "{outcome:?} with {stored:?}"
        );
    }
}

#[test]
fn an_answer_must_be_that_of_the_run_which_was_stored() {
    let returning = |stored| after(work("a", "a@1"), Acknowledged, stored);
    assert_eq!(found(&returning("a@1")), []);
    assert_eq!(found(&returning("a@2")), [(VanishedReads, 1)]);
    let read = |seen| after(work("", seen), Acknowledged, "");
    assert_eq!(found(&read("first@0")), []);
    assert_eq!(found(&read("gone@0")), [(VanishedReads, 1)]);
}

#[test]
fn sessions_that_were_not_read_back_prove_nothing() {
    let mut run = after(work("a", ""), Acknowledged, "a@1");
    run.workloads[0].read_back = None;
    assert_eq!(found(&run), [(NotReadBack, 1)]);
}

#[test]
fn a_sessions_read_ends_no_outage() {
    let operations = vec![
        acknowledged(0, 0, work("a", "")),
        acknowledged(40, 50, work("", "")),
        acknowledged(90, 100, work("b", "")),
    ];
    let outage = check(&run(operations, vec![])).longest_outage;
    assert_eq!(outage, Duration::from_millis(100));
}

#[test]
fn errors_are_counted_by_their_place_and_code() {
    let error = |(sqlstate, in_transaction, cut): (Option<&str>, bool, bool)| -> Operation {
        let work = Work {
            error: Some(SessionError {
                sqlstate: sqlstate.map(Into::into),
                in_transaction,
                cut,
            }),
            ..Work::default()
        };
        operation(0, 1, Action::Session(work), Failed)
    };
    let errors = [
        (Some("40001"), true, false),
        (Some("40001"), true, false),
        (Some("40001"), true, false),
        (Some("40001"), false, false),
        (Some("08007"), false, true),
        (None, true, true),
        (None, false, false),
    ];
    assert_eq!(
        check(&run(errors.map(error).into(), vec![])).session_errors,
        Some(SessionErrors {
            outside: 3,
            other_inside: 1,
            serialization_failures: 4,
            connections_lost: 2,
        })
    );
    let other = run(vec![acknowledged(0, 1, Action::Request)], vec![]);
    assert_eq!(check(&other).session_errors, None);
}
