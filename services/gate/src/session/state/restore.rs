//! Brings another backend to where the session's client believes its backend to be.

use devral_cluster::Lsn;

use super::{Cut, Fate, State, Status, Whereabouts, requests::send};
use crate::wire::{
    command::{Adoption, Shelf, sync},
    error::Owed,
    message::Message,
    module::{Identity, Nonce, Report},
};

/// The request that brings a session to a new primary. Its client's requests wait for the answer.
#[derive(Debug)]
pub struct Script {
    pub request: Vec<u8>,
    refuses_for_cancel: bool,
}

impl State {
    /// Whether a new backend took the login, as the same role in the same database.
    pub fn check_identity(&self, identity: Option<Identity>) -> Result<(), Cut> {
        match identity {
            None => Err(self.failure_to_restore()),
            _ if identity == self.memory.identity => Ok(()),
            _ => Err(Cut::LostData),
        }
    }

    /// Why the session is cut when no backend will have it.
    pub fn failure_to_restore(&self) -> Cut {
        if self.question().is_some() {
            Cut::UnknownOutcome
        } else {
            Cut::RestoreFailed
        }
    }

    /// The client's next request has the number `first`.
    fn adopt(&self, out: &mut Vec<u8>, shelf: &mut Shelf, nonce: Nonce, first: u64) {
        let refused: u64 = self.plan.map_or(0, |plan| plan.refused);
        let adoption = Adoption {
            nonce,
            statements: self.memory.named(),
            settings: &self.memory.settings,
            sequences: &self.memory.sequences,
            status: match self.status {
                Status::Idle => b'I',
                Status::Open => b'T',
                Status::Failed => b'E',
            },
            mode: self.memory.mode,
            is_lost: self.is_lost,
            first_allowed: first + refused.max(self.progress.is_cancelled.into()),
            // A lost transaction's settings are undone, and the server may be of another minor version.
            announces: self.plan.is_some(),
        };
        adoption.write(out, shelf);
    }

    fn arrive(&mut self, first: u64, refuses_for_cancel: bool) -> Option<Fate> {
        if refuses_for_cancel {
            self.owed.get_or_insert(Owed::Cancel);
        }
        self.readies = first;
        self.memory.unnamed.leave_behind();
        self.plan.take().map(|plan| plan.fate)
    }

    /// For a session that is away. Its requests can follow at once. Returns its fate, if it has
    /// been settled because the primary changed meanwhile.
    pub fn move_in(&mut self, shelf: &mut Shelf, nonce: Nonce) -> Option<Fate> {
        let mut out: Vec<u8> = Vec::with_capacity(512 + self.inbox.len());
        self.adopt(&mut out, shelf, nonce, 1);
        (self.to_server, self.whereabouts) = (out, Whereabouts::Arriving);
        self.arrive(1, self.progress.is_cancelled)
    }

    /// For a settled session.
    pub fn script(&self, shelf: &mut Shelf, nonce: Nonce) -> Script {
        let mut request: Vec<u8> = Vec::new();
        self.adopt(&mut request, shelf, nonce, 2);
        request.extend(sync());
        Script {
            request,
            refuses_for_cancel: self.progress.is_cancelled,
        }
    }

    /// Goes on with the backend that gave this `answer` to the script, and has flushed up to `floor`.
    pub fn resume(&mut self, script: &Script, answer: &[u8], floor: Lsn) -> Result<Fate, Cut> {
        if Message::all(answer).any(|message| message.tag() == b'E') {
            return Err(self.failure_to_restore());
        }
        for message in Message::all(answer) {
            if let Some(report) = Report::read(message) {
                self.memory.note(report);
            } else if message.tag() == b'S' && self.memory.note_parameter(message) {
                self.to_client.extend(message.0);
            }
        }
        self.whereabouts = Whereabouts::Here;
        let fate: Option<Fate> = self.arrive(2, script.refuses_for_cancel);
        (self.journal).resend(floor, |message| {
            send(message, &mut self.memory.unnamed, &mut self.to_server)
        });
        Ok(fate.unwrap_or(Fate::Idle))
    }
}
