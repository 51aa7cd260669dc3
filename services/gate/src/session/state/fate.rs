//! What a takeover makes of a session.

use crate::wire::{error::Fatal, module::Pin};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fate {
    Idle,
    OnlyBegun,
    /// Its next statement fails with 40001.
    TransactionLost,
    RunAgain,
    Committed,
    /// Its request fails with 40001.
    NotCommitted,
    Cut(Cut),
}

/// Why a session does not outlive a takeover.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Cut {
    /// The gate did not log it in, or has lost track of its messages.
    Relayed,
    Pinned(Pin),
    LostData,
    RestoreFailed,
    NoPrimary,
    /// Its request did not commit, and too much of the answer has been delivered to go on.
    HalfAnswered,
    /// Its client has part of a message, so nothing more can be said.
    HalfSent,
    CrashedBackend,
    CommittedInPart,
    AnswerLost,
    UnknownOutcome,
}

impl Fate {
    /// Every one, so that each metric's series is there before its first takeover.
    pub fn all() -> impl Iterator<Item = Self> {
        let cuts = [
            Cut::Relayed,
            Cut::LostData,
            Cut::RestoreFailed,
            Cut::NoPrimary,
            Cut::HalfAnswered,
            Cut::CrashedBackend,
            Cut::CommittedInPart,
            Cut::AnswerLost,
            Cut::UnknownOutcome,
        ];
        let cuts = cuts.into_iter().chain(Pin::ALL.map(Cut::Pinned));
        let kept = [
            Self::Idle,
            Self::OnlyBegun,
            Self::TransactionLost,
            Self::RunAgain,
            Self::Committed,
            Self::NotCommitted,
        ];
        kept.into_iter().chain(cuts.map(Self::Cut))
    }

    /// The metric's `outcome` and `reason`.
    pub fn labels(self) -> [&'static str; 2] {
        match self {
            Self::Idle => ["moved", "idle"],
            Self::OnlyBegun => ["moved", "only_begun"],
            Self::TransactionLost => ["moved", "transaction_lost"],
            Self::RunAgain => ["run_again", "not_committed"],
            Self::Committed => ["resolved", "committed"],
            Self::NotCommitted => ["resolved", "not_committed"],
            Self::Cut(cut) => ["cut", cut.explain().0],
        }
    }
}

impl Cut {
    pub fn fatal(self) -> Fatal {
        self.explain().1
    }

    fn explain(self) -> (&'static str, Fatal) {
        use Fatal::{Deposed, NotCommitted, Unanswered};
        match self {
            Self::Relayed => ("relayed", Deposed("the gate only relays this session")),
            Self::Pinned(pin) => (pin.name(), Deposed(why_it_stays(pin))),
            Self::LostData => (
                "lost_data",
                Deposed("data that the session has seen may be lost"),
            ),
            Self::RestoreFailed => (
                "restore_failed",
                Deposed("the new one refuses the session's login or settings"),
            ),
            Self::NoPrimary => (
                "no_primary",
                Unanswered("no primary came that could tell whether it committed"),
            ),
            Self::HalfAnswered | Self::HalfSent => ("half_answered", NotCommitted),
            Self::CrashedBackend => (
                "crashed_backend",
                Unanswered("it may be what crashed PostgreSQL, and is not run again"),
            ),
            Self::CommittedInPart => ("committed_in_part", Unanswered("a part of it committed")),
            Self::AnswerLost => (
                "answer_lost",
                Unanswered("it committed, or one sent after it did"),
            ),
            Self::UnknownOutcome => ("unknown_outcome", Fatal::UNKNOWN_OUTCOME),
        }
    }
}

fn why_it_stays(pin: Pin) -> &'static str {
    match pin {
        Pin::AdvisoryLock => "the session held an advisory lock",
        Pin::Listen => "the session was listening for notifications",
        Pin::TemporaryObject => "the session had a temporary object",
        Pin::HeldCursor => "the session held a cursor",
        Pin::UnloggedWrite => "the session had written to an unlogged table",
        Pin::HiddenState => "the session had state in a library or an interpreter",
        Pin::TooLarge => "the session's settings or statements were too large to keep",
        Pin::Unreported => "the session's last commit had changed its state",
    }
}
