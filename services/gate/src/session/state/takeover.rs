//! What the loss of its backend means for a session. docs/sessions.md has the table. When in doubt
//! the answer is a cut, never a guess.

use devral_cluster::Lsn;

use super::{Cut, Fate, Progress, State, Status};
use crate::wire::{
    error::{self, Fatal, Owed},
    message::frame,
    module::{Commit, Extent, Report},
};

/// A request may have ended a node in some way that nobody saw, so it is not run again for ever.
const SECOND_RUNS: u8 = 2;

/// What the new primary is asked: was this request or a later one committed, at or after `from`?
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Question {
    pub request: u64,
    pub from: Lsn,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Finding {
    /// The WAL was read without a break, and has no such commit.
    Nothing,
    Commit(Commit),
    Unknown,
}

/// What is known once a primary of a later term has had a commit acknowledged.
#[derive(Debug, Clone)]
pub struct Evidence {
    pub finding: Finding,
    /// Where the lost term's WAL ends on that primary.
    pub inherited: Lsn,
    /// The term ended because some backend crashed.
    pub backend_crashed: bool,
    pub runs_again: bool,
}

/// How the session goes on. No later takeover changes this.
#[derive(Debug, Clone, Copy)]
pub(super) struct Plan {
    pub fate: Fate,
    /// How many of the requests that are sent again must fail.
    pub refused: u64,
}

impl State {
    /// What keeps the session from any other backend.
    pub fn obstacle(&self) -> Option<Cut> {
        if !self.is_reported() || self.is_confused {
            Some(Cut::Relayed)
        } else if self.answer_left > 0 {
            Some(Cut::HalfSent)
        } else {
            self.memory.pin().map(Cut::Pinned)
        }
    }

    /// Nothing if the lost backend can have committed nothing that the client has not heard of.
    pub fn question(&self) -> Option<Question> {
        (self.plan.is_none() && self.is_working()).then(|| Question {
            request: self.readies,
            from: self.journal.floor().unwrap_or(Lsn(0)),
        })
    }

    /// The last transaction that the backend said it was committing.
    pub fn announced(&self) -> Option<u64> {
        let xid = |message| match Report::read(message)? {
            Report::Committing { xid, .. } => Some(xid),
            _ => None,
        };
        self.held.messages().filter_map(xid).last()
    }

    /// Decides how the session goes on, and gives the client the answer to what committed.
    pub fn settle(&mut self, evidence: Evidence) -> Result<(), Cut> {
        if self.plan.is_some() {
            return Ok(());
        }
        if self.memory.unwaited.take() > Some(evidence.inherited) {
            return Err(Cut::LostData);
        }
        // Every other backend was told of the crash, and said so.
        if evidence.backend_crashed && self.is_working() && !self.held.said_farewell() {
            return Err(Cut::CrashedBackend);
        }
        let committed: bool = match evidence.finding {
            Finding::Nothing => false,
            Finding::Commit(commit) => self.finish(commit).map(|()| true)?,
            Finding::Unknown => return Err(Cut::UnknownOutcome),
        };
        // Values that a sequence has cached may be given out again by the new primary.
        (self.held, self.memory.sequences) = Default::default();
        self.to_server.clear();
        self.drops_request = true;
        let is_broken: bool = self.progress.has_results || !self.journal.is_intact();
        self.is_lost = self.status != Status::Idle && (is_broken || !self.has_only_begun());
        if is_broken {
            self.break_request()?;
        }
        if self.is_lost && self.status == Status::Open && self.owed.is_none() {
            self.owed = Some(Owed::LostTransaction);
        }
        let runs: bool = !self.journal.only_syncs();
        let may_run: bool = evidence.runs_again && self.progress.second_runs < SECOND_RUNS;
        self.progress.second_runs += u8::from(runs && may_run);
        self.progress.is_answered = false;
        let fate: Fate = match (committed, runs, self.is_lost) {
            (true, ..) => Fate::Committed,
            (_, true, false) if may_run && !is_broken => Fate::RunAgain,
            (_, true, _) => Fate::NotCommitted,
            (_, _, true) => Fate::TransactionLost,
            _ if self.status == Status::Open => Fate::OnlyBegun,
            _ => Fate::Idle,
        };
        let refused: u64 = if runs && !may_run {
            self.journal.requests()
        } else {
            0
        };
        self.plan = Some(Plan { fate, refused });
        Ok(())
    }

    /// Delivers the answer as far as the commit, after which the session is between transactions.
    fn finish(&mut self, commit: Commit) -> Result<(), Cut> {
        match commit.extent {
            Extent::Whole if commit.request == self.readies => {}
            Extent::Whole => return Err(Cut::AnswerLost),
            Extent::Part => return Err(Cut::CommittedInPart),
            Extent::TwoPhase => return Err(Cut::UnknownOutcome),
        }
        let answer: Vec<u8> = if commit.answer.is_empty() || self.progress.is_answered {
            self.held
                .answer_through(commit.xid)
                .ok_or(Cut::AnswerLost)?
        } else {
            commit.answer
        };
        self.deliver_all(&answer);
        if self.journal.committed() == Some(b'Q') {
            self.memory.unnamed.forget();
        }
        (self.status, self.is_lost, self.owed) = (Status::Idle, false, None);
        self.progress = Progress {
            second_runs: self.progress.second_runs,
            is_cancelled: self.progress.is_cancelled,
            ..Progress::default()
        };
        self.obstacle()
            .inspect(|_| self.succeed())
            .map_or(Ok(()), Err)
    }

    /// Has the first request end in 40001, as PostgreSQL might have failed it at this point.
    fn break_request(&mut self) -> Result<(), Cut> {
        if let Some(first) = self.journal.front() {
            // It is a later request that cannot be sent again, and this one may have committed.
            if first.tag == b'S' && !self.progress.has_results && self.status == Status::Idle {
                self.succeed();
                return Err(Cut::HalfAnswered);
            }
            self.memory.failed(first);
        }
        let has_no_place: bool = self.journal.is_empty() && self.status == Status::Idle;
        if self.progress.has_turned || has_no_place || !self.journal.fail_first() {
            return Err(Cut::HalfAnswered);
        }
        self.owed = Some(Owed::LostTransaction);
        Ok(())
    }

    /// A client whose request is known to have committed is told so in full, before it is cut.
    pub(super) fn succeed(&mut self) {
        if self.journal.front().is_some_and(|first| first.tag == b'S') {
            self.deliver_all(&frame(b'Z', &[b"I"]));
        }
    }

    /// The backend has closed, and its primary serves on.
    pub fn end_as_the_backend_did(&mut self) {
        if !self.pass_on_its_error() && self.is_working() {
            self.end_with(&Fatal::UNKNOWN_OUTCOME);
        }
    }

    /// The backend of a session that cannot move has closed, for whatever reason.
    pub fn end_after_close(&mut self, cut: Cut) {
        if !self.pass_on_its_error() && self.is_reported() {
            self.end_with(&cut.fatal());
        }
    }

    fn pass_on_its_error(&mut self) -> bool {
        let has_one: bool = self.held.messages().last().is_some_and(error::is_last);
        if has_one {
            let bytes: Vec<u8> = std::mem::take(&mut self.held).bytes;
            self.deliver_all(&bytes);
        }
        has_one
    }
}
