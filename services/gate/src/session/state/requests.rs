//! From the client to the backend.

use devral_cluster::Lsn;

use super::{
    State, Whereabouts,
    journal::{HEAD, REQUEST_LIMIT, ends_request, is_answered},
    unnamed::Unnamed,
};
use crate::wire::{
    command,
    message::{HEADER, Message, length, split_text},
};

/// What is read of a client that has no backend. The rest waits in its socket.
const WAITING_LIMIT: usize = 4096;
/// PostgreSQL's own.
const SMALL_MESSAGE_LIMIT: usize = 10_000;
const LARGE_MESSAGE_LIMIT: usize = (1 << 30) - 1;
/// After this many requests on one backend, a pipeline lets it go to a client that waits.
const TURN: u64 = 64;

/// Sends a client's message, or the head of a long one, with what the module must be told of it.
pub(super) fn send(message: &[u8], unnamed: &mut Unnamed, to_server: &mut Vec<u8>) {
    let names: bool = matches!(message[0], b'P' | b'B' | b'D' | b'C');
    let (first, rest) = split_text(if names { &message[HEADER..] } else { b"" });
    match (message[0], first) {
        (b'P', b"") | (b'C', b"S") | (b'Q', _) => unnamed.is_replaced(),
        (b'P', name) => command::name_next(to_server, name),
        (b'B', _) if rest.first() == Some(&0) => unnamed.bring(to_server),
        (b'D', b"S") => unnamed.bring(to_server),
        _ => {}
    }
    to_server.extend(message);
    if message[0] == b'C' && Message::first(message).is_some() {
        command::nothing(to_server);
    }
}

/// Terminate, and what PostgreSQL takes for a broken protocol although it has no answer to wait for.
fn ends_backend(message: &[u8], length: usize) -> bool {
    let fits: bool = match message[0] {
        b'c' | b'f' | b'H' => length <= SMALL_MESSAGE_LIMIT,
        b'd' => length < LARGE_MESSAGE_LIMIT,
        tag => is_answered(tag),
    };
    !fits || message[1..HEADER] < [0, 0, 0, 4][..]
}

impl State {
    /// How much more should be read from the client.
    pub fn room(&self) -> usize {
        let limit: usize = match self.whereabouts {
            Whereabouts::Away => WAITING_LIMIT,
            _ => REQUEST_LIMIT,
        };
        limit.saturating_sub(self.inbox.len())
    }

    pub fn client_sent(&mut self, bytes: &[u8]) {
        self.inbox.extend(bytes);
    }

    /// Whether it has sent what only a backend can take. The start of a short message can wait.
    pub fn has_work(&self) -> bool {
        self.has_unsent() || self.inbox.len() >= WAITING_LIMIT
    }

    /// Whether a whole message waits to be forwarded.
    pub fn has_unsent(&self) -> bool {
        self.request_left == 0 && Message::first(&self.inbox).is_some()
    }

    /// Passes on what may go to a primary that has flushed up to `floor`. While that `drains`, no new
    /// transaction may. Returns whether an answer was asked for.
    pub fn forward(&mut self, floor: Lsn, drains: bool) -> bool {
        if self.inbox.is_empty() {
            return false;
        }
        let mut inbox: Vec<u8> = std::mem::take(&mut self.inbox);
        let (mut rest, mut asks, mut flushes): (&[u8], bool, bool) = (&inbox, false, false);
        loop {
            let (part, after) = rest.split_at(self.request_left.min(rest.len()));
            if !self.drops_request {
                self.to_server.extend(part);
            }
            (self.request_left, rest) = (self.request_left - part.len(), after);
            let Some(length) = length(rest) else { break };
            let (tag, is_whole): (u8, bool) = (rest[0], length <= REQUEST_LIMIT);
            let needed: usize = if is_whole { length } else { HEAD };
            if rest.len() < needed || self.must_wait(tag, drains) {
                break;
            }
            self.is_spent |= ends_backend(rest, length);
            self.journal.push(&rest[..needed], is_whole, floor);
            if self.is_reported() {
                send(
                    &rest[..needed],
                    &mut self.memory.unnamed,
                    &mut self.to_server,
                );
            } else {
                self.to_server.extend(&rest[..needed]);
            }
            (self.request_left, self.drops_request) = (length - needed, false);
            rest = &rest[needed..];
            self.has_ended |= tag == b'X' && self.journal.is_empty();
            (asks, flushes) = (asks || ends_request(tag), flushes || tag == b'H');
        }
        inbox.drain(..inbox.len() - rest.len());
        self.inbox = inbox;
        if flushes {
            self.release();
        }
        asks
    }

    /// In a pipeline, only the answer to one request shows whether the next starts a transaction.
    fn must_wait(&self, tag: u8, drains: bool) -> bool {
        let may_start = || self.is_between_transactions() || self.journal.ends_with_a_request();
        let yields = || {
            self.is_wanted
                && self.readies > TURN
                && self.journal.ends_with_a_request()
                && self.memory.local_pin().is_none()
        };
        let is_held: bool = self.is_reported()
            && !matches!(tag, b'd' | b'c' | b'f' | b'X')
            && (drains && may_start() || yields());
        is_held || self.journal.is_full()
    }
}
