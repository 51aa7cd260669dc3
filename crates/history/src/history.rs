//! The saved form of a drill.

use devral_format::stored::{self, Field, Unreadable};
use devral_format::text::without_bom;
use serde::{Deserialize, Serialize};

use crate::{
    Check, Fault, FindingKind, Moment, Probe, Sample, SessionFate, Table, Takeover, Trace,
};

const VERSION: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct History {
    version: u32,
    pub drill: String,
    pub description: String,
    /// RFC 3339.
    pub started_at: String,
    /// One for each stack that the drill brought up.
    pub runs: Vec<Run>,
    pub tables: Vec<Table>,
}

/// The life of one stack, on one clock.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Run {
    pub name: String,
    pub end: Moment,
    /// The unsafe mode that the store ran in.
    pub unsafe_mode: Option<String>,
    pub workloads: Vec<Trace>,
    pub probes: Vec<Probe>,
    pub faults: Vec<Fault>,
    pub samples: Vec<Sample>,
    pub takeovers: Vec<Takeover>,
    /// `None` when no gate counted them.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sessions: Option<Vec<SessionFate>>,
    pub checks: Vec<Check>,
    /// Findings that the run sets out to provoke: it fails without them.
    pub must_find: Vec<FindingKind>,
    /// Findings that may come with those, and decide nothing.
    pub may_find: Vec<FindingKind>,
    /// Why the run stopped before its last step.
    pub error: Option<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    #[error("it is not a drill's history.json: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("it has format version {0} and this devral reads version {VERSION}: upgrade devral")]
    Version(u32),
}

impl History {
    pub fn new(drill: &str, description: &str, started_at: &str) -> History {
        History {
            version: VERSION,
            drill: drill.to_owned(),
            description: description.to_owned(),
            started_at: started_at.to_owned(),
            runs: Vec::new(),
            tables: Vec::new(),
        }
    }

    pub fn from_json(text: &str) -> Result<History, ReadError> {
        let json: &[u8] = without_bom(text).as_bytes();
        stored::from_json(json, Field::Version, VERSION).map_err(|error| match error {
            Unreadable::Malformed(error) => ReadError::Malformed(error),
            Unreadable::Format { found, .. } => ReadError::Version(found),
        })
    }
}
