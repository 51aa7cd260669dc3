//! The backend's output that the client has not been given. While it has none of a request's
//! answer, that request can be run again.

use crate::wire::{
    error::{is_farewell, is_last},
    message::{Message, length},
    module::{REPORT, Report},
};

/// The most of one answer that is held. A longer one streams.
pub const ANSWER_LIMIT: usize = 64 * 1024;
/// PostgreSQL's own send buffer. The module flushes that before a commit, when PostgreSQL would
/// not, so this much of a stream's end always waits.
const SEND_BUFFER: usize = 8 * 1024;

#[derive(Debug, Default)]
pub struct Held {
    pub bytes: Vec<u8>,
    /// Where the whole messages end.
    whole: usize,
    /// The client may be waiting for all before this, and PostgreSQL would have sent it by now.
    pub due: usize,
    /// From here on there is only word of a commit or a statement under way, or of the backend's end.
    pub free: usize,
    /// It holds some result, which a notice must not overtake.
    has_results: bool,
}

impl Held {
    /// Takes more output. A notice that comes before any result goes straight to `to_client`.
    pub fn extend(&mut self, bytes: &[u8], passes_notices: bool, to_client: &mut Vec<u8>) {
        self.bytes.extend(bytes);
        while let Some(message) = Message::first(&self.bytes[self.whole..]) {
            let end: usize = self.whole + message.0.len();
            match (message.tag(), Report::read(message)) {
                (_, Some(Report::Committing { .. })) => self.has_results = true,
                (b'E' | b'N', _) if is_farewell(message) => self.keep_back(end),
                // It takes effect with its statement's tag, or that could yet be said to have failed.
                (_, Some(Report::Prepared { .. } | Report::Deallocated(_))) => {
                    self.has_results = true;
                    self.keep_back(end);
                }
                (b'N', _) if passes_notices && !self.has_results && self.free == self.whole => {
                    to_client.extend(self.bytes.drain(self.whole..end));
                    continue;
                }
                (b'Z' | b'E' | b'N' | b'A' | b'G' | b'W', _) => {
                    (self.due, self.free, self.has_results) = (end, end, true)
                }
                (b'1' | b'2' | b'3' | b't' | b'T' | b'n', _) | (_, Some(Report::Shape(_))) => {
                    self.free = end
                }
                _ => (self.free, self.has_results) = (end, true),
            }
            self.whole = end;
        }
    }

    /// Takes the output of a backend that has just changed hands, and drops what was its last
    /// client's. Returns the rest, once that starts.
    pub fn skip_to_handover(&mut self, bytes: &[u8]) -> Option<Vec<u8>> {
        self.bytes.extend(bytes);
        while let Some(message) = Message::first(&self.bytes) {
            let has_begun: bool = Report::read(message) == Some(Report::Handover);
            if is_last(message) || is_farewell(message) {
                return Some(std::mem::take(&mut self.bytes));
            }
            self.bytes.drain(..message.0.len());
            if has_begun {
                return Some(std::mem::take(&mut self.bytes));
            }
        }
        None
    }

    /// A message that ends at `end` waits for the next. A function can send any number of them.
    fn keep_back(&mut self, end: usize) {
        self.free = self.free.max(end.saturating_sub(ANSWER_LIMIT));
    }

    /// How much must go because of its size.
    pub fn excess(&self, is_streaming: bool) -> usize {
        if is_streaming || self.whole > ANSWER_LIMIT {
            self.whole.saturating_sub(SEND_BUFFER)
        } else {
            0
        }
    }

    /// How much is still to come of a message that is too long to be gathered.
    pub fn unfinished_giant(&self) -> Option<usize> {
        let start: &[u8] = &self.bytes[self.whole..];
        let length = length(start).filter(|&length| length > ANSWER_LIMIT && start[0] != REPORT)?;
        Some(length - start.len())
    }

    /// Forgets the first `count` bytes, which have been delivered.
    pub fn consume(&mut self, count: usize) {
        self.bytes.drain(..count);
        for mark in [&mut self.whole, &mut self.due, &mut self.free] {
            *mark = mark.saturating_sub(count);
        }
        self.has_results &= self.whole > 0;
    }

    pub fn messages(&self) -> impl Iterator<Item = Message<'_>> {
        Message::all(&self.bytes)
    }

    /// Whether the backend's last words were that it was being ended. One that crashes has none.
    pub fn said_farewell(&self) -> bool {
        self.messages().last().is_some_and(is_farewell)
    }

    /// The answer up to the commit of `xid`, with that commit's own tag.
    pub fn answer_through(&self, xid: u32) -> Option<Vec<u8>> {
        let mut answer: Vec<u8> = Vec::new();
        for message in self.messages() {
            match Report::read(message) {
                Some(Report::Committing { xid: full, rest }) if full as u32 == xid => {
                    return Some([&answer, rest].concat());
                }
                _ => answer.extend(message.0),
            }
        }
        None
    }
}
