//! From the backend to the client.

use super::{State, Status, Whereabouts};
use crate::wire::{
    error::{self, Fatal, Owed, TOO_MANY_CONNECTIONS},
    message::{Message, frame, length},
    module::{REPORT, Report},
};

impl State {
    pub fn server_sent(&mut self, bytes: &[u8]) {
        if self.whereabouts == Whereabouts::Arriving {
            if let Some(own) = self.held.skip_to_handover(bytes) {
                self.whereabouts = Whereabouts::Here;
                self.server_sent(&own);
            }
            return;
        }
        let (part, rest) = bytes.split_at(self.answer_left.min(bytes.len()));
        self.to_client.extend(part);
        self.answer_left -= part.len();
        self.held
            .extend(rest, self.memory.identity.is_some(), &mut self.to_client);
        self.release();
        if let Some(left) = self.held.unfinished_giant() {
            let bytes: Vec<u8> = std::mem::take(&mut self.held).bytes;
            let whole: usize = self.deliver_all(&bytes);
            self.deliver(Message(&bytes[whole..]));
            self.answer_left = left;
        }
    }

    /// Delivers what the client may be waiting for, and what is too much to hold.
    pub(super) fn release(&mut self) {
        let (due, free) = (self.held.due, self.held.free);
        let excess: usize = self.held.excess(self.progress.has_results);
        let (bytes, mut done): (Vec<u8>, usize) = (std::mem::take(&mut self.held.bytes), 0);
        for message in Message::all(&bytes) {
            let end: usize = done + message.0.len();
            // What follows a ReadyForQuery is a new answer, however long the last one was.
            let is_excess: bool = end <= excess && (self.progress.has_results || due == 0);
            let mut is_awaited =
                || is_excess || self.journal.front().is_none_or(|first| first.is_urgent);
            if !(end <= due || (end <= free && is_awaited()) || !self.is_reported()) {
                break;
            }
            self.deliver(message);
            done = end;
        }
        self.held.bytes = bytes;
        self.held.consume(done);
    }

    /// Returns how much of `bytes` was whole messages.
    pub(super) fn deliver_all(&mut self, bytes: &[u8]) -> usize {
        let delivered = Message::all(bytes).inspect(|&message| self.deliver(message));
        delivered.map(|message| message.0.len()).sum()
    }

    /// The message can be the start of one that streams.
    fn deliver(&mut self, message: Message) {
        if self.is_withheld {
            return;
        }
        self.progress.is_answered = true;
        match message.tag() {
            REPORT => {
                return match Report::read(message) {
                    Some(report) => self.memory.note(report),
                    // It may tell of state that this release cannot carry.
                    None => self.is_confused = true,
                };
            }
            b'K' => {
                self.new_key = Some(message.body().to_vec());
                return self
                    .to_client
                    .extend(frame(b'K', &[&self.client_key(message.body())]));
            }
            // Without the module, a cancelled wait for the standbys is followed by a success.
            b'N' if !self.is_reported() && error::is_cancelled_wait(message.body()) => {
                self.is_withheld = true;
                return self.end_with(&Fatal::Unanswered(
                    "its wait for the standbys was cancelled",
                ));
            }
            b'E' => {
                if let Some(owed) = self.failed(message) {
                    return self.to_client.extend(owed.encode());
                }
            }
            // A new backend tells them all.
            b'S' if !self.memory.note_parameter(message) => return,
            b'Z' => self.ready(message.body()),
            b'N' | b'A' | b'R' | b'S' | b'v' => {}
            _ => self.answered(message),
        }
        self.to_client.extend(message.0);
    }

    fn answered(&mut self, message: Message) {
        let Some(first) = self.journal.front() else {
            self.is_confused = true;
            return;
        };
        let (is_last, is_result): (bool, bool) = match (first.tag, message.tag()) {
            (b'P', b'1') | (b'C', b'3') | (b'D', b'T' | b'n') => (true, false),
            (b'D', b't') => (false, false),
            (b'B', b'2') | (b'E', b'C' | b'I' | b's') => (true, true),
            (b'E' | b'Q' | b'F', _) => (false, true),
            _ => return self.is_confused = true,
        };
        first.is_begun = true;
        self.progress.has_results |= is_result;
        match (message.tag(), is_last.then(|| self.journal.pop()).flatten()) {
            (b'1', Some(parse)) => self.memory.parsed(parse),
            (b'3', Some(close)) => self.memory.closed(&close),
            (b'G' | b'W', _) => self.journal.copy_begins(),
            (b'C', _) => self.completed(message.body()),
            _ => {}
        }
    }

    fn completed(&mut self, tag: &[u8]) {
        match tag {
            // The module has not said in what mode, but its ReadyForQuery will.
            b"BEGIN\0" | b"START TRANSACTION\0" => self.status = Status::Open,
            b"COMMIT\0" | b"PREPARE TRANSACTION\0" => self.progress.has_turned = true,
            // The same request may begin another, which is not lost. A stand-in has no savepoint.
            b"ROLLBACK\0" => {
                (self.progress.has_turned, self.is_lost) = (true, false);
                self.owed.take_if(|owed| *owed == Owed::LostTransaction);
            }
            _ => {}
        }
    }

    /// Returns the error that the client is to have in its place, if any.
    fn failed(&mut self, error: Message) -> Option<Owed> {
        if error::is_fatal(error.body()) {
            self.has_ended = true;
            self.was_rejected =
                self.readies == 0 && error::code(error.body()) == Some(TOO_MANY_CONNECTIONS);
            return None;
        }
        (self.progress.has_results, self.progress.has_turned) = (true, true);
        if let Some(message) = self.journal.fail() {
            self.memory.failed(&message);
        }
        self.owed
            .take()
            .filter(|_| length(error.0) == Some(error.0.len()))
    }

    fn ready(&mut self, status: &[u8]) {
        self.readies += 1;
        self.is_confused |= self.journal.has_lost_track();
        let may_have_skipped: bool = std::mem::take(&mut self.progress).has_turned;
        self.status = match status {
            b"I" => Status::Idle,
            b"T" => Status::Open,
            _ => Status::Failed,
        };
        self.is_lost &= self.status != Status::Idle;
        self.owed = self
            .owed
            .filter(|&owed| self.is_lost && owed == Owed::LostTransaction);
        if self
            .journal
            .ready()
            .is_some_and(|request| request.tag == b'Q')
        {
            self.memory.unnamed.forget();
        }
        if may_have_skipped && self.journal.is_empty() {
            self.memory.unnamed.doubt();
        }
    }
}
