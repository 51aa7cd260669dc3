//! A model of the server module: a backend's output, its reports and markers, and the gate's commands.

use std::collections::{BTreeMap, VecDeque};

use bytes::Buf;

use crate::wire::{
    message::{frame, split_text},
    module::REPORT,
};

const BRIEF_LIMIT: usize = 128;
pub const ADVISORY_LOCK: u8 = 1;
pub const UNREPORTED: u8 = 1 << 7;

/// A marker and its commit. Its position in the WAL is its transaction's ID, so the ID of one that
/// is lost is given out again.
#[derive(Debug, Clone)]
pub struct Record {
    nonce: u64,
    request: u64,
    pub is_whole: bool,
    answer: Vec<u8>,
    pub rows: Vec<u32>,
    pub waits: bool,
}

/// What a backend does, in order. A takeover can come between any two.
#[derive(Debug)]
pub enum Event {
    Message(Vec<u8>),
    Flush,
    Commit(Record),
}

#[derive(Default)]
pub struct Module {
    pub events: VecDeque<Event>,
    pub nonce: u64,
    pub wal: Vec<Record>,
    pub request: u64,
    pub pins: u8,
    pub is_lost: bool,
    pub first_allowed: u64,
    /// Definitions, by their hashes.
    shelf: BTreeMap<Vec<u8>, String>,
    brief: Option<Vec<u8>>,
}

/// A part of a command, which starts with its length.
pub fn part<'a>(command: &mut &'a [u8]) -> &'a [u8] {
    let length = command.get_u32() as usize;
    command.split_off(..length).unwrap()
}

impl Module {
    pub fn new(nonce: u64, wal: Vec<Record>) -> Self {
        Self {
            nonce,
            wal,
            ..Self::default()
        }
    }

    pub fn send(&mut self, tag: u8, body: &[u8]) {
        let message = frame(tag, &[body]);
        let has_no_data = b"123nC".contains(&tag) || (tag == REPORT && b"fPp".contains(&body[0]));
        self.brief
            .take_if(|brief| !has_no_data || brief.len() + message.len() > BRIEF_LIMIT);
        if let Some(brief) = &mut self.brief {
            brief.extend(&message);
        }
        self.events.push_back(Event::Message(message));
    }

    pub fn flush(&mut self) {
        self.brief.take_if(|brief| !brief.is_empty());
        self.events.push_back(Event::Flush);
    }

    pub fn report(&mut self, kind: u8, parts: &[&[u8]]) {
        self.send(REPORT, &[&[kind], &parts.concat()[..]].concat());
    }

    pub fn set_pins(&mut self, pins: u8) {
        if std::mem::replace(&mut self.pins, pins) != pins {
            self.report(b'p', &[&[pins]]);
        }
    }

    pub fn ready(&mut self, status: u8) {
        self.send(b'Z', &[status]);
        self.flush();
        self.start_request(self.request + 1);
    }

    pub fn start_request(&mut self, number: u64) {
        (self.request, self.brief) = (number, Some(Vec::new()));
    }

    /// `rest` is what will follow the commit, unless the request has more to run after that.
    pub fn commit(&mut self, rows: Vec<u32>, rest: Option<Vec<u8>>, waits: bool) {
        let xid = self.wal.len() as u64;
        let mut answer = Vec::new();
        match (&rest, &self.brief) {
            (Some(rest), Some(brief)) => answer = [&brief[..], rest].concat(),
            (Some(rest), None) => {
                self.report(b'c', &[&xid.to_be_bytes(), rest]);
                self.flush();
            }
            (None, _) => {}
        }
        let (nonce, request, is_whole) = (self.nonce, self.request, rest.is_some());
        let record = Record {
            nonce,
            request,
            is_whole,
            answer,
            rows,
            waits,
        };
        self.wal.push(record.clone());
        self.events.push_back(Event::Commit(record));
        if !waits {
            self.report(b'u', &[&(xid + 1).to_be_bytes()]);
        }
    }

    pub fn refuses(&self) -> bool {
        self.is_lost || self.request < self.first_allowed
    }

    /// The session's named statements.
    pub fn take_down(&mut self, mut bytes: &[u8]) -> BTreeMap<String, String> {
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        if bytes.get_u8() != 0 {
            self.shelf.clear();
        }
        for _ in 0..bytes.get_u32() {
            let hash = bytes.split_off(..16).unwrap();
            self.shelf.insert(hash.into(), text(part(&mut bytes)));
        }
        let mut statements = BTreeMap::new();
        while !bytes.is_empty() {
            let (name, rest) = split_text(bytes);
            statements.insert(text(name), self.shelf[&rest[..16]].clone());
            bytes = &rest[16..];
        }
        statements
    }

    pub fn look_up(&mut self, mut command: &[u8]) {
        let (nonce, request, from) = (command.get_u64(), command.get_u64(), command.get_u64());
        let records = self.wal.iter().enumerate().skip(from as usize);
        let mut own = records.filter(|(_, one)| one.nonce == nonce && one.request >= request);
        let finding = own.next_back().map(|(xid, one)| {
            let extent: &[u8] = if one.is_whole { b"w" } else { b"p" };
            let xid = (xid as u32).to_be_bytes();
            [&one.request.to_be_bytes(), extent, &xid, &one.answer].concat()
        });
        self.report(b'o', &[&finding.unwrap_or_default()]);
    }
}
