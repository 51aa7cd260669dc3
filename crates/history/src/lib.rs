//! What a drill saw, and what follows from it.
//!
//! A [`History`] holds observations only. The verdict is a pure function of it, so a saved
//! history can be checked again.
//!
//! Meant for outside use: [`History`] and the types that it holds, [`judge`] and [`write_reports`].
//! The rest is public for the orchestrator, and [`Reign`] because release 0.1 had that name.

mod checker;
mod evidence;
mod history;
mod moment;
mod operation;
mod recorder;
mod report;
mod session;
mod stack;
mod verdict;

pub use checker::{Analysis, Finding, Mismatch, PrimarySpan, Summary, as_of, check, summarise};
pub use evidence::{Cell, Check, FindingKind, Table};
pub use history::{History, ReadError, Run};
pub use moment::Moment;
pub use operation::{Action, Book, Operation, Outcome, Probe, ReadBack, Row, Tally, Trace, Value};
pub use recorder::Recorder;
pub use report::{HISTORY_FILE, REPORT_FILE, save, write_reports};
pub use session::{SERIALIZATION_FAILURE, SessionError, SessionErrors, SessionFate, Work};
pub use stack::{Connections, Fault, NodeSample, Phase, Sample, Takeover};
pub use verdict::{RunVerdict, Verdict, judge};

// The names of release 0.1. Nothing in this crate uses them.
pub use checker::PrimarySpan as Reign;
