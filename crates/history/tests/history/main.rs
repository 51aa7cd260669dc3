//! The checker and the reports, on histories written out by hand.
#![cfg(test)]

mod checker;
mod exactly_once;
mod reports;

use devral_history::{
    Action, Book, History, Moment, Operation, Outcome, ReadBack, Row, Run, Trace, Value,
};

fn value(member: u64) -> Value {
    Value(format!("member {member}"))
}

fn lend(member: u64, book: u64) -> Action {
    Action::Write {
        value: value(member),
        book: Some(Book(book)),
    }
}

fn row(member: u64, book: u64, returned: bool) -> Row {
    Row {
        value: value(member),
        book: Some(Book(book)),
        returned,
    }
}

/// Times are in milliseconds.
fn operation(start: u64, end: u64, action: Action, outcome: Outcome) -> Operation {
    let (start, end) = (Moment(start * 1000), Moment(end * 1000));
    Operation {
        scheduled: start,
        start,
        end,
        action,
        outcome,
        error: None,
    }
}

fn acknowledged(start: u64, end: u64, action: Action) -> Operation {
    operation(start, end, action, Outcome::Acknowledged)
}

fn run(operations: Vec<Operation>, rows: Vec<Row>) -> Run {
    let end = operations
        .iter()
        .map(|operation| operation.end)
        .max()
        .unwrap_or_default();
    let trace = Trace {
        name: "loans".into(),
        operations,
        read_back: Some(ReadBack { at: end, rows }),
    };
    Run {
        name: "only".into(),
        end,
        workloads: vec![trace],
        ..Run::default()
    }
}

fn history(run: Run) -> History {
    let mut history = History::new("example", "", "2030-01-01T00:00:00Z");
    history.runs.push(run);
    history
}
