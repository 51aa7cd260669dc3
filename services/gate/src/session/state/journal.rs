//! The client's messages that a backend has been sent, and that the client has had no answer to.
//!
//! A *request* is the messages up to a Sync, a Query or a FunctionCall. One ReadyForQuery ends its answer.

use std::collections::VecDeque;

use devral_cluster::Lsn;

use crate::wire::command::{failure, sync};

/// The most bytes that are kept for a second run.
pub const REQUEST_LIMIT: usize = 256 * 1024;
/// What is kept of a message past that: its header, and the name of its statement.
pub const HEAD: usize = 72;
/// The answers to this many messages are more than the server and the gate hold back, so waiting
/// for them cannot stall a client.
const ENTRY_LIMIT: usize = 32 * 1024;

#[derive(Debug)]
pub struct Entry {
    pub tag: u8,
    pub bytes: Vec<u8>,
    pub is_whole: bool,
    /// A Flush follows it, so the client may be waiting for its answer alone.
    pub is_urgent: bool,
    /// The client has a part of its answer.
    pub is_begun: bool,
    /// Nothing that it writes lies before this.
    floor: Lsn,
}

impl Entry {
    fn ends_request(&self) -> bool {
        ends_request(self.tag)
    }
}

pub fn ends_request(tag: u8) -> bool {
    matches!(tag, b'S' | b'Q' | b'F')
}

/// Flush, the messages of COPY, a password and Terminate have no answer of their own.
pub fn is_answered(tag: u8) -> bool {
    matches!(tag, b'P' | b'B' | b'D' | b'E' | b'C') || ends_request(tag)
}

/// How the server reads what comes next.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq)]
enum Reading {
    #[default]
    Requests,
    /// It ignores Sync and Flush until the data ends.
    CopyData,
    /// After an error, it ignores all up to a Sync.
    Nothing,
}

#[derive(Debug, Default)]
pub struct Journal {
    entries: VecDeque<Entry>,
    size: usize,
    reading: Reading,
    /// The floor of the first unfinished request, even when its first messages have been answered.
    floor: Option<Lsn>,
    /// A Sync came during this request's COPY. The server ignores that, unless the COPY has failed by then.
    has_doubtful_sync: bool,
    /// So it may be running messages that are taken here for skipped.
    has_lost_track: bool,
}

impl Journal {
    /// `bytes` is the message, or at least its head.
    pub fn push(&mut self, bytes: &[u8], is_whole: bool, floor: Lsn) {
        let is_whole: bool =
            is_whole && (self.size + bytes.len() <= REQUEST_LIMIT || bytes.len() <= HEAD);
        if !self.heeds(bytes[0]) {
            return;
        }
        let kept: &[u8] = if is_whole { bytes } else { &bytes[..HEAD] };
        if bytes[0] == b'H' {
            let unflushed = self.entries.iter_mut().rev();
            (unflushed.take_while(|entry| !entry.ends_request() && !entry.is_urgent))
                .for_each(|entry| entry.is_urgent = true);
        }
        self.size += kept.len();
        self.floor.get_or_insert(floor);
        self.entries.push_back(Entry {
            tag: bytes[0],
            bytes: kept.to_vec(),
            is_whole,
            is_urgent: false,
            is_begun: false,
            floor,
        });
    }

    /// Whether a message that comes now must be answered, or sent again with those that must.
    fn heeds(&mut self, tag: u8) -> bool {
        match (self.reading, tag) {
            (Reading::Requests, _) => is_answered(tag) || !self.entries.is_empty(),
            (Reading::CopyData, b'd' | b'H' | b'S') => {
                self.has_doubtful_sync |= tag == b'S';
                false
            }
            (Reading::CopyData, _) | (Reading::Nothing, b'S') => {
                self.reading = Reading::Requests;
                is_answered(tag)
            }
            (Reading::Nothing, _) => {
                self.skip(tag);
                false
            }
        }
    }

    fn skip(&mut self, tag: u8) {
        self.has_lost_track |= self.has_doubtful_sync && is_answered(tag);
    }

    pub fn has_lost_track(&self) -> bool {
        self.has_lost_track
    }

    pub fn front(&mut self) -> Option<&mut Entry> {
        self.entries.front_mut()
    }

    /// Takes out the first message, which has had its whole answer.
    pub fn pop(&mut self) -> Option<Entry> {
        let first: Entry = self.remove_first()?;
        self.has_doubtful_sync = false;
        while self
            .entries
            .front()
            .is_some_and(|next| !is_answered(next.tag))
        {
            self.remove_first();
        }
        Some(first)
    }

    fn remove_first(&mut self) -> Option<Entry> {
        self.entries
            .pop_front()
            .inspect(|entry| self.size -= entry.bytes.len())
    }

    /// The first message has started a COPY from the client.
    pub fn copy_begins(&mut self) {
        self.reading = Reading::CopyData;
        while self.reading == Reading::CopyData
            && let Some(next) = self.entries.get(1)
            && !self.heeds(next.tag)
        {
            self.size -= self.entries.remove(1).map_or(0, |entry| entry.bytes.len());
        }
    }

    /// The first message has failed. Returns it, if that is all of its answer.
    pub fn fail(&mut self) -> Option<Entry> {
        self.reading = Reading::Requests;
        let first: &mut Entry = self.entries.front_mut()?;
        if first.ends_request() {
            first.is_begun = true;
            return None;
        }
        let failed: Option<Entry> = self.remove_first();
        while let Some(tag) = self
            .entries
            .front()
            .map(|next| next.tag)
            .filter(|&tag| tag != b'S')
        {
            self.remove_first();
            self.skip(tag);
        }
        if self.entries.is_empty() {
            self.reading = Reading::Nothing;
        }
        failed
    }

    /// Returns the message that a ReadyForQuery answers. A COPY that failed before it could swallow
    /// its Sync leaves one that answers none.
    pub fn ready(&mut self) -> Option<Entry> {
        (self.reading, self.has_doubtful_sync) = (Reading::Requests, false);
        let is_due = |first: &Entry| first.tag == b'S' || (first.ends_request() && first.is_begun);
        let answered = self.entries.front().is_some_and(is_due).then(|| self.pop());
        self.floor = self.entries.front().map(|next| next.floor);
        answered.flatten()
    }

    /// The first message has committed, and has had all of its answer but any ReadyForQuery.
    /// Returns it if it ended its request. A Sync then takes its place.
    pub fn committed(&mut self) -> Option<u8> {
        let first =
            (self.entries.front()).filter(|first| first.ends_request() && first.is_begun)?;
        let tag: u8 = first.tag;
        self.replace_first(b'S', sync());
        Some(tag)
    }

    /// Has the first message fail on the next backend, which then skips the rest of its request.
    /// False if a later request cannot be sent again.
    pub fn fail_first(&mut self) -> bool {
        match self.entries.front().map(|first| first.tag) {
            Some(tag @ (b'Q' | b'F')) => self.replace_first(tag, [failure(), sync()].concat()),
            Some(b'S') => self.put_first(b'E', failure(), self.entries[0].floor),
            Some(tag) => self.replace_first(tag, failure()),
            None => {}
        }
        let skipped = |entry: &&Entry| !self.entries[0].ends_request() && entry.tag != b'S';
        self.entries
            .iter()
            .skip_while(skipped)
            .all(|entry| entry.is_whole)
    }

    fn replace_first(&mut self, tag: u8, bytes: Vec<u8>) {
        if let Some(old) = self.remove_first() {
            self.put_first(tag, bytes, old.floor);
        }
    }

    fn put_first(&mut self, tag: u8, bytes: Vec<u8>, floor: Lsn) {
        self.size += bytes.len();
        self.entries.push_front(Entry {
            tag,
            bytes,
            is_whole: true,
            is_urgent: false,
            is_begun: tag != b'S',
            floor,
        });
    }

    /// All that can be sent again, to a primary that has flushed up to `floor`.
    pub fn resend(&mut self, floor: Lsn, mut send: impl FnMut(&[u8])) {
        self.floor = self.floor.and(Some(floor));
        for entry in &mut self.entries {
            entry.floor = floor;
            if entry.is_whole {
                send(&entry.bytes);
            }
        }
    }

    pub fn floor(&self) -> Option<Lsn> {
        self.floor
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub fn is_full(&self) -> bool {
        self.entries.len() >= ENTRY_LIMIT
    }

    /// Whether the client waits for nothing but a ReadyForQuery.
    pub fn only_syncs(&self) -> bool {
        self.entries
            .iter()
            .all(|entry| matches!(entry.tag, b'S' | b'H'))
    }

    /// Whether the next message would start a request behind one that is not yet answered.
    pub fn ends_with_a_request(&self) -> bool {
        self.reading == Reading::Requests && self.entries.back().is_some_and(Entry::ends_request)
    }

    /// Whether sending it all again would give the client just what it has yet to get.
    pub fn is_intact(&self) -> bool {
        self.entries
            .iter()
            .all(|entry| entry.is_whole && !entry.is_begun)
    }

    /// How many requests it has, with any that has not ended.
    pub fn requests(&self) -> u64 {
        let ended: usize = self
            .entries
            .iter()
            .filter(|entry| entry.ends_request())
            .count();
        let open: bool = self.entries.back().is_some_and(|last| !last.ends_request());
        ended as u64 + u64::from(open)
    }

    pub fn trim(&mut self, entries: usize) {
        self.entries.shrink_to(entries);
    }
}
