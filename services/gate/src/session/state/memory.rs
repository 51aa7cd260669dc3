//! What a session has set up on its backend, as far as its client has been told.

use std::collections::BTreeMap;

use devral_cluster::Lsn;

use super::{journal::Entry, unnamed::Unnamed};
use crate::wire::{
    command::Statement,
    message::{HEADER, Message, split_text},
    module::{Identity, Mode, Pin, Pins, Report, Shape},
};

/// The most bytes of named statements that are kept.
pub const STATEMENTS_LIMIT: usize = 2 << 20;
/// What a statement is taken to cost beyond its definition.
const OVERHEAD: usize = 128;
/// PostgreSQL tells statements apart by this much of their names.
const NAME: usize = 63;

#[derive(Debug, Default)]
pub struct Memory {
    /// Empty unless the server module reports.
    pub identity: Option<Identity>,
    pub settings: Vec<u8>,
    pub sequences: Vec<u8>,
    /// Its present backend is of use to no other client.
    pub has_worn_backend: bool,
    pub mode: Mode,
    /// Its commits that did not wait for the standbys lie before this.
    pub unwaited: Option<Lsn>,
    pub unnamed: Unnamed,
    /// The ParameterStatus messages that the client has.
    parameters: Vec<u8>,
    /// One that was too large to keep is there, but empty.
    named: BTreeMap<Vec<u8>, Option<Statement>>,
    size: usize,
    /// There were more than can even be listed.
    has_unlisted: bool,
    /// How many of those listed are empty.
    empty: usize,
    pins: Pins,
    shape: Shape,
}

impl Memory {
    pub fn note(&mut self, report: Report) {
        match report {
            Report::Hello(identity, _) => self.identity = Some(identity),
            Report::Settings(settings) => self.settings = settings.to_vec(),
            Report::Sequences(sequences) => self.sequences = sequences.to_vec(),
            // Only the backend that made an unlogged write knows of it.
            Report::Pins(pins) => self.pins = Pins(pins.0 | self.pins.only(Pin::UnloggedWrite).0),
            Report::Worn => self.has_worn_backend = true,
            Report::Mode(mode) => self.mode = mode,
            Report::Shape(shape) => self.shape = shape,
            Report::Prepared {
                name,
                server_name,
                definition,
            } => {
                let is_given: bool = !definition.is_empty();
                self.keep(
                    name,
                    is_given.then(|| Statement::new(server_name, definition)),
                );
            }
            Report::Deallocated([]) => {
                (self.named, self.size, self.empty, self.has_unlisted) = Default::default()
            }
            Report::Deallocated(name) => self.forget(name),
            Report::Unwaited(end) => self.unwaited = Some(end),
            Report::Handover | Report::Committing { .. } | Report::Finding(_) => {}
        }
    }

    /// Whether the client did not have this value.
    pub fn note_parameter(&mut self, status: Message) -> bool {
        let name: &[u8] = split_text(status.body()).0;
        let (mut start, mut end): (usize, usize) = (0, 0);
        for known in Message::all(&self.parameters) {
            end += known.0.len();
            if split_text(known.body()).0 == name {
                break;
            }
            start = end;
        }
        let is_news: bool = self.parameters[start..end] != *status.0;
        self.parameters.splice(start..end, status.0.iter().copied());
        is_news
    }

    /// The module has reported a named one.
    pub fn parsed(&mut self, parse: Entry) {
        if parse.bytes.get(HEADER) == Some(&0) {
            self.unnamed.parsed(parse, std::mem::take(&mut self.shape));
        }
    }

    pub fn closed(&mut self, close: &Entry) {
        match split_text(&close.bytes[HEADER..]).0 {
            b"S" => self.unnamed.forget(),
            [b'S', name @ ..] => self.forget(name),
            _ => {}
        }
    }

    /// These drop the unnamed statement before they can fail.
    pub fn failed(&mut self, message: &Entry) {
        if message.tag == b'Q' || (message.tag == b'P' && message.bytes.get(HEADER) == Some(&0)) {
            self.unnamed.forget();
        }
    }

    fn keep(&mut self, name: &[u8], statement: Option<Statement>) {
        self.forget(name);
        let statement = statement.filter(|one| self.size + one.len() <= STATEMENTS_LIMIT);
        if self.size > STATEMENTS_LIMIT {
            self.has_unlisted = true;
            return;
        }
        self.size += cost(statement.as_ref());
        self.empty += usize::from(statement.is_none());
        self.named.insert(key(name).to_vec(), statement);
    }

    fn forget(&mut self, name: &[u8]) {
        if let Some(statement) = self.named.remove(key(name)) {
            self.size -= cost(statement.as_ref());
            self.empty -= usize::from(statement.is_none());
        }
    }

    pub fn named(&self) -> impl Iterator<Item = &Statement> + Clone {
        self.named.values().flatten()
    }

    /// What keeps the session from another primary.
    pub fn pin(&self) -> Option<Pin> {
        self.pins.first().or(self.lacks_some())
    }

    /// What keeps it from another backend of the same primary.
    pub fn local_pin(&self) -> Option<Pin> {
        let lacks_unnamed = self.unnamed.is_too_large().then_some(Pin::TooLarge);
        let reported: Option<Pin> = self.pins.without(Pin::UnloggedWrite).first();
        reported.or(self.lacks_some()).or(lacks_unnamed)
    }

    fn lacks_some(&self) -> Option<Pin> {
        (self.has_unlisted || self.empty > 0).then_some(Pin::TooLarge)
    }
}

fn key(name: &[u8]) -> &[u8] {
    &name[..name.len().min(NAME)]
}

fn cost(statement: Option<&Statement>) -> usize {
    OVERHEAD + statement.map_or(0, Statement::len)
}
