//! What a session has set up on its backend, as far as its client has been told.

use std::collections::BTreeMap;

use devral_cluster::Lsn;

use super::journal::Entry;
use crate::wire::{
    message::{HEADER, Message, frame, split_text},
    module::{Identity, Mode, Pin, Report, Shape},
};

/// The most bytes of named statements that are kept.
pub const STATEMENTS_LIMIT: usize = 2 << 20;
/// What a statement is taken to cost beyond its message.
const OVERHEAD: usize = 128;
/// PostgreSQL tells statements apart by this much of their names.
const NAME: usize = 63;

#[derive(Debug)]
pub struct Statement {
    /// The Parse or the Query that prepares it.
    pub message: Vec<u8>,
    pub shape: Shape,
}

#[derive(Debug, Default)]
pub struct Memory {
    /// Empty unless the server module reports.
    pub identity: Option<Identity>,
    pub settings: Vec<u8>,
    pub mode: Mode,
    /// Its commits that did not wait for the standbys lie before this.
    pub unwaited: Option<Lsn>,
    pub unnamed: Option<Statement>,
    /// The ParameterStatus messages that the client has, by name.
    pub parameters: BTreeMap<Vec<u8>, Vec<u8>>,
    /// One that was too large to keep is there, but empty.
    named: BTreeMap<Vec<u8>, Option<Statement>>,
    size: usize,
    /// There were more than can even be listed.
    has_unlisted: bool,
    pin: Option<Pin>,
    shape: Shape,
}

impl Memory {
    pub fn note(&mut self, report: Report) {
        match report {
            Report::Hello(identity) => (self.identity, self.pin) = (Some(identity), None),
            Report::Settings(settings) => self.settings = settings.to_vec(),
            Report::Pins(pin) => self.pin = pin,
            Report::Mode(mode) => self.mode = mode,
            Report::Shape(shape) => self.shape = shape,
            Report::Prepared { shape, name, sql } => {
                let message: Vec<u8> = frame(b'Q', &[sql, b"\0"]);
                self.keep(name, Some(Statement { message, shape }));
            }
            Report::Deallocated([]) => {
                (self.named, self.size, self.has_unlisted) = Default::default()
            }
            Report::Deallocated(name) => self.forget(name),
            Report::Unwaited(end) => self.unwaited = Some(end),
            Report::Committing { .. } | Report::Finding(_) => {}
        }
    }

    /// Whether the client did not have this value.
    pub fn note_parameter(&mut self, status: Message) -> bool {
        let (name, value) = split_text(status.body());
        self.parameters
            .insert(name.to_vec(), value.to_vec())
            .as_deref()
            != Some(value)
    }

    pub fn parsed(&mut self, parse: Entry) {
        let name: Vec<u8> = split_text(&parse.bytes[HEADER..]).0.to_vec();
        let statement = parse.is_whole.then_some(Statement {
            message: parse.bytes,
            shape: std::mem::take(&mut self.shape),
        });
        if name.is_empty() {
            self.unnamed = statement;
        } else if self.identity.is_some() {
            self.keep(&name, statement);
        }
    }

    pub fn closed(&mut self, close: &Entry) {
        match split_text(&close.bytes[HEADER..]).0 {
            b"S" => self.unnamed = None,
            [b'S', name @ ..] => self.forget(name),
            _ => {}
        }
    }

    /// These drop the unnamed statement before they can fail.
    pub fn failed(&mut self, message: &Entry) {
        if message.tag == b'Q' || (message.tag == b'P' && message.bytes.get(HEADER) == Some(&0)) {
            self.unnamed = None;
        }
    }

    fn keep(&mut self, name: &[u8], statement: Option<Statement>) {
        self.forget(name);
        let statement = statement.filter(|one| self.size + one.message.len() <= STATEMENTS_LIMIT);
        if self.size > STATEMENTS_LIMIT {
            self.has_unlisted = true;
            return;
        }
        self.size += cost(statement.as_ref());
        self.named.insert(key(name).to_vec(), statement);
    }

    fn forget(&mut self, name: &[u8]) {
        if let Some(statement) = self.named.remove(key(name)) {
            self.size -= cost(statement.as_ref());
        }
    }

    pub fn named(&self) -> impl Iterator<Item = &Statement> + Clone {
        self.named.values().flatten()
    }

    pub fn pin(&self) -> Option<Pin> {
        let lacks_some: bool = self.has_unlisted || self.named.values().any(Option::is_none);
        self.pin.or(lacks_some.then_some(Pin::TooLarge))
    }
}

fn key(name: &[u8]) -> &[u8] {
    &name[..name.len().min(NAME)]
}

fn cost(statement: Option<&Statement>) -> usize {
    OVERHEAD + statement.map_or(0, |statement| statement.message.len())
}
