//! When a session can do without a backend, and its time without one.

use super::{
    State, Status, Whereabouts,
    journal::{ends_request, is_answered},
};
use crate::wire::{
    error::Owed,
    message::{Message, frame, length},
    module::{Identity, Pin},
};

/// What a session is doing with its backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Idle,
    Running,
    IdleInTransaction,
    Pinned(Pin),
    Relayed,
}

impl State {
    pub fn activity(&self) -> Activity {
        match self.memory.local_pin() {
            _ if !self.is_reported() || self.is_confused => Activity::Relayed,
            Some(pin) if pin != Pin::Unreported => Activity::Pinned(pin),
            _ if self.journal.floor().is_some() => Activity::Running,
            _ if self.status != Status::Idle => Activity::IdleInTransaction,
            _ if self.has_work() || self.request_left > 0 => Activity::Running,
            _ => Activity::Idle,
        }
    }

    /// Whether its backend has nothing of it that another could not be given.
    pub fn can_let_go(&self) -> bool {
        self.is_reported()
            && !self.is_confused
            && self.was_at_rest()
            && self.memory.local_pin().is_none()
            && self.whereabouts == Whereabouts::Here
            && self.answer_left == 0
            && self.held.bytes.is_empty()
            && self.to_server.is_empty()
            && !(self.has_ended || self.is_spent)
    }

    /// Whether the loss of its backend has interrupted nothing.
    pub fn was_at_rest(&self) -> bool {
        self.journal.floor().is_none() && self.status == Status::Idle && self.request_left == 0
    }

    /// Whether its backend has just become unfit for other clients.
    pub fn take_wear(&mut self) -> bool {
        std::mem::take(&mut self.memory.has_worn_backend)
    }

    pub fn identity(&self) -> Option<Identity> {
        self.memory.identity
    }

    /// It changes when a request has been answered.
    pub fn request_number(&self) -> u64 {
        self.readies
    }

    /// Its backend may go to another client at any time. An idle client keeps no buffers.
    pub fn rest(&mut self) {
        self.shrink_to(0);
        self.whereabouts = Whereabouts::Away;
    }

    /// It has its backend back, and no other client has used that.
    pub fn stay(&mut self) {
        self.whereabouts = Whereabouts::Here;
    }

    /// Its backend has gone to another client, or has been lost.
    pub fn go_away(&mut self) {
        (self.held, self.to_server) = Default::default();
        self.whereabouts = Whereabouts::Away;
    }

    /// For a session that is away. It deals with what it can, and says whether more is left.
    pub fn needs_backend(&mut self) -> bool {
        if self.progress.is_cancelled {
            self.cancel_first_request();
        }
        // PostgreSQL would ignore the rest of a COPY that has failed, and have nothing to flush.
        loop {
            self.request_left -= self
                .inbox
                .drain(..self.request_left.min(self.inbox.len()))
                .len();
            match length(&self.inbox).filter(|_| b"dcfH".contains(&self.inbox[0])) {
                Some(length) => self.request_left = length,
                None => break,
            }
        }
        self.has_work()
    }

    /// One that is not whole yet is refused by its backend.
    fn cancel_first_request(&mut self) {
        let mut length: usize = 0;
        let last = Message::all(&self.inbox)
            .inspect(|message| length += message.0.len())
            .find(|message| ends_request(message.tag()));
        let (Some(last), Some(&first)) = (last.map(Message::tag), self.inbox.first()) else {
            return;
        };
        // After an error in the extended protocol, only a Sync would be answered.
        if !is_answered(first) || (last != b'S' && first != last) {
            return;
        }
        if last == b'Q' {
            self.memory.unnamed.forget();
        }
        self.inbox.drain(..length);
        self.progress.is_cancelled = false;
        (self.to_client).extend([Owed::Cancel.encode(), frame(b'Z', &[b"I"])].concat());
    }
}
