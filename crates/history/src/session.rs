//! What clients that never retry were told, and what the gate says became of sessions.

use serde::{Deserialize, Serialize};

use crate::{Action, Operation, Value};

/// The SQLSTATE which promises that nothing was committed.
pub const SERIALIZATION_FAILURE: &str = "40001";

/// One statement or one transaction, sent once on a long-lived connection.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Work {
    /// For people, as in "prepared transaction".
    pub form: String,
    /// The rows that it adds, all or none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub writes: Vec<Value>,
    /// The rows in its answer, each [with its stamp](Value::STAMP).
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub seen: Vec<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<SessionError>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SessionError {
    /// `None` when the server said nothing.
    pub sqlstate: Option<String>,
    /// It came after a `BEGIN` had succeeded. That includes the answer to `COMMIT`.
    pub in_transaction: bool,
    /// The connection did not outlive it.
    pub cut: bool,
}

impl Value {
    /// In a row that was read, this follows the value, and then a random text that the server gave
    /// the row. It tells apart two runs of one statement.
    pub const STAMP: char = '@';

    pub(crate) fn unstamped(&self) -> &str {
        self.0.split(Self::STAMP).next().unwrap_or_default()
    }
}

/// The errors that clients met, by what devral promises about them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SessionErrors {
    /// Outside a transaction, whatever their code.
    pub outside: usize,
    /// Inside one, other than 40001.
    pub other_inside: usize,
    /// 40001, inside or outside.
    pub serialization_failures: usize,
    pub connections_lost: usize,
}

impl SessionErrors {
    /// `None` if no operation is a session's.
    pub fn of<'a>(operations: impl IntoIterator<Item = &'a Operation>) -> Option<SessionErrors> {
        let mut counts: Option<SessionErrors> = None;
        for operation in operations {
            let Action::Session(work) = &operation.action else {
                continue;
            };
            let counts: &mut SessionErrors = counts.get_or_insert_default();
            if let Some(error) = &work.error {
                let is_40001: bool = error.sqlstate.as_deref() == Some(SERIALIZATION_FAILURE);
                counts.outside += usize::from(!error.in_transaction);
                counts.other_inside += usize::from(error.in_transaction && !is_40001);
                counts.serialization_failures += usize::from(is_40001);
                counts.connections_lost += usize::from(error.cut);
            }
        }
        counts
    }
}

/// How many sessions the takeovers of a run dealt with in one way, by the gates' own count.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct SessionFate {
    /// `moved`, `run_again`, `resolved` or `cut`.
    pub outcome: String,
    pub reason: String,
    pub count: u64,
}
