//! Clients that never retry: a success is stored once, a refusal not at all, and anything else at
//! most once. A transaction is stored whole or not at all.

use std::collections::{HashMap, HashSet};

use super::Ledger;
use crate::FindingKind::{Duplicates, LostWrites, RefusedButWritten, TornWrites, VanishedReads};
use crate::{Action, Operation, Outcome, ReadBack, Value, Work};

/// Each finding counts operations, except that vanished reads count rows.
pub fn check(operations: &[Operation], read_back: &ReadBack, ledger: &mut Ledger) {
    ledger.examined.extend([
        LostWrites,
        VanishedReads,
        Duplicates,
        RefusedButWritten,
        TornWrites,
    ]);
    let stored: HashSet<&Value> = read_back.rows.iter().map(|row| &row.value).collect();
    let mut copies: HashMap<&str, usize> = HashMap::with_capacity(read_back.rows.len());
    for row in &read_back.rows {
        *copies.entry(row.value.unstamped()).or_default() += 1;
    }

    let mut vanished: HashSet<&Value> = HashSet::new();
    for operation in operations {
        let Action::Session(work) = &operation.action else {
            continue;
        };
        let counts: Vec<usize> = (work.writes.iter())
            .map(|value| copies.get(value.0.as_str()).copied().unwrap_or(0))
            .collect();
        let has_some: bool = counts.iter().any(|count| *count > 0);
        let lacks_some: bool = counts.contains(&0);
        let outcome: Outcome = operation.outcome;
        for (kind, holds) in [
            (LostWrites, outcome == Outcome::Acknowledged && lacks_some),
            (RefusedButWritten, outcome == Outcome::Failed && has_some),
            (Duplicates, counts.iter().any(|count| *count > 1)),
            (TornWrites, has_some && lacks_some),
        ] {
            if holds {
                ledger.found(kind, || describe(operation, work, &counts));
            }
        }
        for row in work.seen.iter().filter(|_| operation.acknowledged()) {
            if !stored.contains(row) && vanished.insert(row) {
                let (form, at) = (&work.form, operation.end);
                ledger.found(VanishedReads, || format!("{row}, from a {form} at {at}"));
            }
        }
    }
}

fn describe(operation: &Operation, work: &Work, counts: &[usize]) -> String {
    let first: &str = work.writes.first().map_or("", |value| &value.0);
    let answer: &str = operation.error.as_deref().unwrap_or("success");
    let (form, at) = (&work.form, operation.end);
    format!("{first}, a {form} that got \"{answer}\" at {at}; copies of its rows: {counts:?}")
}
