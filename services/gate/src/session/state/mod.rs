//! A session as a pure state machine: bytes and facts go in, and bytes and decisions come out.
//!
//! Its knowledge is what the client has been told. Output changes nothing here until it is
//! delivered, so a takeover can drop what is held, and send the unanswered messages again.
//!
//! | File | Job |
//! |---|---|
//! | `requests`, `answers` | The two directions, while there is a backend. |
//! | `journal`, `held` | Unanswered messages, and undelivered output. |
//! | `memory`, `unnamed` | Settings and statements. |
//! | `sharing` | When the session can do without a backend, and its time without one. |
//! | `takeover` | What the loss of a backend means, given what the new primary finds. |
//! | `restore` | The command that brings another backend to the session's state. |

mod answers;
mod fate;
mod held;
mod journal;
mod memory;
mod requests;
mod restore;
mod sharing;
mod takeover;
#[cfg(test)]
mod tests;
mod unnamed;

use crate::wire::{
    error::{Fatal, Owed},
    module::Pin,
};
pub use fate::{Cut, Fate};
use held::Held;
use journal::Journal;
use memory::Memory;
pub use sharing::Activity;
use takeover::Plan;
pub use takeover::{Evidence, Finding, Question};

/// What a buffer may keep of its room while the session is idle.
const SPARE: usize = 16 * 1024;

/// A ReadyForQuery's word on the transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Status {
    #[default]
    Idle,
    Open,
    Failed,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Whereabouts {
    #[default]
    Here,
    /// It has no backend, or one that any other client may take.
    Away,
    /// Its backend has yet to say that it has changed hands.
    Arriving,
}

/// How far the first unfinished request has got, as the client sees it.
#[derive(Debug, Default)]
struct Progress {
    /// Some of its answer has been delivered.
    is_answered: bool,
    /// That shows work which only its backend can go on with.
    has_results: bool,
    /// That shows an error or a transaction's end, so the next status cannot be foreseen.
    has_turned: bool,
    is_cancelled: bool,
    second_runs: u8,
}

/// The key for cancel requests that the client has, and the one that its backend wants.
pub struct CancelKeys {
    pub client: Vec<u8>,
    pub backend: Vec<u8>,
}

#[derive(Debug, Default)]
pub struct State {
    /// The caller sends these two, and takes out what it has sent.
    pub to_client: Vec<u8>,
    pub to_server: Vec<u8>,
    /// The caller says whether other clients wait for a backend.
    pub is_wanted: bool,
    whereabouts: Whereabouts,
    /// The client's bytes that have not been forwarded.
    inbox: Vec<u8>,
    journal: Journal,
    held: Held,
    memory: Memory,
    progress: Progress,
    status: Status,
    /// The running request's number on this backend.
    readies: u64,
    /// What is left of a message too long to be gathered, in each direction.
    request_left: usize,
    answer_left: usize,
    /// That request began on a backend that is gone.
    drops_request: bool,
    /// The open transaction stands in for a lost one.
    is_lost: bool,
    owed: Option<Owed>,
    /// Between a takeover's decision and the session's return.
    plan: Option<Plan>,
    secret: [u8; 4],
    new_key: Option<Vec<u8>>,
    was_rejected: bool,
    /// An answer fitted no message.
    is_confused: bool,
    /// One side has said its last.
    has_ended: bool,
    /// The backend has been sent a message that ends it.
    is_spent: bool,
    is_withheld: bool,
}

impl State {
    /// `secret` is the gate's half of the client's cancel key.
    pub fn new(secret: [u8; 4]) -> Self {
        Self {
            secret,
            ..Self::default()
        }
    }

    fn is_reported(&self) -> bool {
        self.memory.identity.is_some()
    }

    /// Whether the backend has been sent something that may commit, or has begun to answer.
    fn is_working(&self) -> bool {
        !self.journal.is_empty() || self.progress.has_results
    }

    fn has_only_begun(&self) -> bool {
        self.status == Status::Open && self.memory.mode.only_begun && !self.is_lost
    }

    /// Whether it has nothing under way that a short wait would see finished. A held cursor is such
    /// a thing: Django reads through one for each choice in a form.
    fn is_between_transactions(&self) -> bool {
        !self.is_working()
            && (self.status == Status::Idle || self.has_only_begun())
            && self.memory.pin() != Some(Pin::HeldCursor)
    }

    /// Whether a switchover need not wait for it. One that the gate only relays is cut in any case.
    pub fn is_drained(&self) -> bool {
        self.is_between_transactions() || !self.is_reported()
    }

    /// Whether ending the session now would interrupt nothing.
    pub fn is_idle(&self) -> bool {
        !self.is_awaited()
            && self.status == Status::Idle
            && self.to_client.is_empty()
            && self.answer_left == 0
    }

    /// Whether the client is waiting for an answer.
    pub fn is_awaited(&self) -> bool {
        !self.journal.is_empty() || !self.inbox.is_empty()
    }

    /// Whether the client has said goodbye, or has been refused or dismissed by its backend.
    pub fn is_over(&self) -> bool {
        self.has_ended
            || (self.request_left == 0 && self.journal.is_empty() && self.inbox.starts_with(b"X"))
    }

    /// Whether the gate has ended it, so that a false success goes no further.
    pub fn is_withheld(&self) -> bool {
        self.is_withheld
    }

    /// The request that runs or waits now is not to be run by a later backend.
    pub fn cancel(&mut self) {
        self.progress.is_cancelled |= self.is_awaited();
    }

    /// Once, after the login. The client's key keeps its first backend's process ID.
    pub fn take_keys(&mut self) -> Option<CancelKeys> {
        let backend: Vec<u8> = self.new_key.take()?;
        Some(CancelKeys {
            client: self.client_key(&backend),
            backend,
        })
    }

    fn client_key(&self, backend: &[u8]) -> Vec<u8> {
        backend
            .iter()
            .take(4)
            .chain(&self.secret)
            .copied()
            .collect()
    }

    /// Whether PostgreSQL has just refused the login over a connection limit.
    pub fn take_rejection(&mut self) -> bool {
        std::mem::take(&mut self.was_rejected)
    }

    /// Tells the client why it is cut, unless that would break into a message.
    pub fn end_with(&mut self, fatal: &Fatal) {
        if self.answer_left > 0 || std::mem::replace(&mut self.has_ended, true) {
            return;
        }
        // A request that is known to have committed is answered in full.
        if self.plan.is_some_and(|plan| plan.fate == Fate::Committed) {
            self.succeed();
        }
        let is_unsettled: bool = self.is_reported() && self.question().is_some();
        let doubt: Option<&Fatal> = match fatal {
            Fatal::Unanswered(_) => Some(fatal),
            Fatal::Deposed(_) if is_unsettled => Some(&Fatal::UNKNOWN_OUTCOME),
            _ => None,
        };
        // Some pools take any FATAL for a request that never ran, and send it again unasked.
        if let Some(doubt) = doubt {
            self.to_client.extend(doubt.encode_as_answer());
        }
        self.to_client.extend(fatal.encode());
    }

    /// Gives back the room that a large request or answer took.
    pub fn trim(&mut self) {
        self.shrink_to(SPARE);
    }

    fn shrink_to(&mut self, room: usize) {
        for buffer in [
            &mut self.to_client,
            &mut self.to_server,
            &mut self.inbox,
            &mut self.held.bytes,
        ] {
            buffer.shrink_to(room);
        }
        self.journal.trim(room / 1024);
    }
}
