//! From the client to the backend.

use devral_cluster::Lsn;

use super::{
    State,
    journal::{HEAD, REQUEST_LIMIT, ends_request},
};
use crate::wire::message::{Message, length};

impl State {
    /// Whether more should be read from the client.
    pub fn has_room(&self) -> bool {
        self.inbox.len() < REQUEST_LIMIT
    }

    pub fn client_sent(&mut self, bytes: &[u8]) {
        self.inbox.extend(bytes);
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
            self.journal.push(&rest[..needed], is_whole, floor);
            (self.request_left, self.drops_request) = (length, false);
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
        let is_held: bool = drains
            && self.is_reported()
            && !matches!(tag, b'd' | b'c' | b'f' | b'X')
            && may_start();
        is_held || self.journal.is_full()
    }
}
