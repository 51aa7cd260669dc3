//! What clients asked for, and what they were told.

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{Moment, Work};

/// The content of one write, unique within its workload. A row's id would not do: a takeover
/// that loses writes hands their ids out again.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Value(pub String);

impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

/// Something that at most one open loan may hold.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Book(pub u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    Acknowledged,
    /// Certainly had no effect.
    Failed,
    /// May have taken effect, or may still.
    Unknown,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Action {
    /// Adds a row. With a book, the row is a loan of it.
    Write {
        value: Value,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        book: Option<Book>,
    },
    /// A loan that the app turned down because the book was out: an answer, and no error.
    Declined {
        value: Value,
    },
    /// Closes the loan.
    Return {
        value: Value,
    },
    Read {
        seen: Vec<Row>,
    },
    /// A request whose effect is not followed up.
    Request,
    /// Of a client that never retries. A workload has only these, or none.
    Session(Work),
}

impl Action {
    /// Whether it is known to write nothing.
    pub fn only_reads(&self) -> bool {
        match self {
            Action::Read { .. } => true,
            Action::Session(work) => work.writes.is_empty(),
            _ => false,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Operation {
    /// When the fixed rate wanted it sent. Latency counts from here, so a stall cannot hide.
    pub scheduled: Moment,
    pub start: Moment,
    pub end: Moment,
    pub action: Action,
    pub outcome: Outcome,
    /// Why it was not acknowledged.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl Operation {
    pub fn acknowledged(&self) -> bool {
        self.outcome == Outcome::Acknowledged
    }

    pub fn latency(&self) -> Duration {
        self.end.since(self.scheduled)
    }
}

/// A write as a reader found it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub value: Value,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub book: Option<Book>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub returned: bool,
}

impl From<Value> for Row {
    fn from(value: Value) -> Self {
        Row {
            value,
            book: None,
            returned: false,
        }
    }
}

/// Every row of the workload, read after its last operation ended.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ReadBack {
    pub at: Moment,
    pub rows: Vec<Row>,
}

/// All that one workload did.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Trace {
    pub name: String,
    pub operations: Vec<Operation>,
    pub read_back: Option<ReadBack>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct Tally {
    pub acknowledged: usize,
    pub failed: usize,
    pub unknown: usize,
}

impl Tally {
    pub fn of<'a>(operations: impl IntoIterator<Item = &'a Operation>) -> Tally {
        let mut tally = Tally::default();
        for operation in operations {
            match operation.outcome {
                Outcome::Acknowledged => tally.acknowledged += 1,
                Outcome::Failed => tally.failed += 1,
                Outcome::Unknown => tally.unknown += 1,
            }
        }
        tally
    }

    /// Operations whose client saw an error.
    pub fn errors(self) -> usize {
        self.failed + self.unknown
    }
}

/// A write sent straight to one store node, past the gate.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Probe {
    pub node: String,
    pub start: Moment,
    pub end: Moment,
    pub outcome: Outcome,
    /// The term under which the node acknowledged it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub term: Option<u64>,
}
