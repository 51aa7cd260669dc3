//! What a drill expected, beside what it measured.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A way in which a run can break the guarantee, or fail to show that it held.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    LostWrites,
    VanishedReads,
    Duplicates,
    RefusedButWritten,
    LentTwice,
    TwoPrimaries,
    NothingAcknowledged,
    NotReadBack,
    TornWrites,
}

impl fmt::Display for FindingKind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            FindingKind::LostWrites => "acknowledged writes lost",
            FindingKind::VanishedReads => "values read and later gone",
            FindingKind::Duplicates => "writes stored more than once",
            FindingKind::RefusedButWritten => "writes refused yet stored",
            FindingKind::LentTwice => "books lent twice",
            FindingKind::TwoPrimaries => "overlapping primaries",
            FindingKind::NothingAcknowledged => "workloads with nothing acknowledged",
            FindingKind::NotReadBack => "workloads never read back",
            FindingKind::TornWrites => "transactions stored in part",
        })
    }
}

/// An expectation that the drill's runner compared with a measurement.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Check {
    pub name: String,
    pub expected: String,
    pub measured: String,
    pub passed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Table {
    pub title: String,
    pub columns: Vec<String>,
    pub rows: Vec<Vec<Cell>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub measured: String,
    /// `None` for a label, or a figure that is only reported.
    pub expected: Option<String>,
    pub passed: bool,
}

impl Cell {
    pub fn plain(text: impl ToString) -> Cell {
        Cell {
            measured: text.to_string(),
            expected: None,
            passed: true,
        }
    }

    pub fn compared(measured: impl ToString, expected: impl ToString, passed: bool) -> Cell {
        Cell {
            measured: measured.to_string(),
            expected: Some(expected.to_string()),
            passed,
        }
    }
}
