//! What the gate says to the server module. docs/module.md describes it.
//!
//! A command is the CopyData message that follows a Close. The module reads one after every Close,
//! so an empty one must follow each of the client's.

use std::collections::HashSet;

use bytes::BufMut;
use devral_cluster::Lsn;
use sha2::{Digest, Sha256};

use super::{
    message::frame,
    module::{Mode, Nonce, Shape},
};

/// The name of a portal that never exists.
const NO_PORTAL: &[u8] = b"\x01devral\0";
const CLOSE_NOTHING: &[u8] = b"C\0\0\0\x0dP\x01devral\0";
/// The last client's unnamed statement goes with it.
const CLOSE_UNNAMED: &[u8] = b"C\0\0\0\x06S\0";

/// A backend's shelf is cleared when it holds more definitions than this, or more bytes of them.
const SHELF_COUNT: usize = 1024;
const SHELF_BYTES: usize = 4 << 20;

type Hash = [u8; 16];

/// A named statement, as the module has reported it.
#[derive(Debug)]
pub struct Statement {
    name: Box<[u8]>,
    hash: Hash,
    definition: Box<[u8]>,
}

impl Statement {
    pub fn new(name: &[u8], definition: &[u8]) -> Self {
        let digest = Sha256::digest(definition);
        Self {
            name: name.into(),
            hash: std::array::from_fn(|index| digest[index]),
            definition: definition.into(),
        }
    }

    pub fn len(&self) -> usize {
        self.definition.len()
    }
}

/// The definitions that one backend has been sent.
#[derive(Debug, Default)]
pub struct Shelf {
    hashes: HashSet<Hash>,
    bytes: usize,
}

impl Shelf {
    fn stock<'a>(&mut self, out: &mut Vec<u8>, all: impl Iterator<Item = &'a Statement> + Clone) {
        let is_full: bool = self.hashes.len() > SHELF_COUNT || self.bytes > SHELF_BYTES;
        let clears: bool = is_full && all.clone().any(|one| !self.hashes.contains(&one.hash));
        if clears {
            *self = Self::default();
        }
        let new: Vec<&Statement> =
            Vec::from_iter(all.clone().filter(|one| self.hashes.insert(one.hash)));
        out.put_u8(clears.into());
        out.put_u32(new.len() as u32);
        for statement in new {
            self.bytes += statement.len();
            out.extend(statement.hash);
            part(out, |out| out.extend(&statement.definition));
        }
        for statement in all {
            out.extend(&statement.name);
            out.push(0);
            out.extend(statement.hash);
        }
    }
}

/// All that a backend must be told of a session that comes to it. The next request's number is 1.
pub struct Adoption<'a, Statements> {
    pub nonce: Nonce,
    pub statements: Statements,
    pub settings: &'a [u8],
    pub sequences: &'a [u8],
    /// That of a ReadyForQuery. Unless it is idle, a transaction is opened to match.
    pub status: u8,
    pub mode: Mode,
    /// That transaction cannot be used or committed.
    pub is_lost: bool,
    /// The statements of earlier requests fail.
    pub first_allowed: u64,
    /// Whether the backend is to send every ParameterStatus.
    pub announces: bool,
}

impl<'a, Statements: Iterator<Item = &'a Statement> + Clone> Adoption<'a, Statements> {
    pub fn write(self, out: &mut Vec<u8>, shelf: &mut Shelf) {
        command(out, CLOSE_UNNAMED, |out| {
            out.push(b'a');
            out.put_u64(self.nonce.0);
            part(out, |out| shelf.stock(out, self.statements));
            part(out, |out| out.extend(self.settings));
            part(out, |out| out.extend(self.sequences));
            out.push(self.status);
            out.extend(self.mode.kind);
            out.put_u64(self.first_allowed);
            out.extend([self.is_lost, self.announces].map(u8::from));
        });
    }
}

/// A request that has a backend do a new client's login, and greet it.
pub fn log_in(nonce: Nonce, parameters: &[u8]) -> Vec<u8> {
    request(CLOSE_UNNAMED, &[b"g", &nonce.0.to_be_bytes(), parameters])
}

/// A request that asks what was committed from `request` on. No marker of those can lie before `from`.
pub fn look_up(nonce: Nonce, request: u64, from: Lsn) -> Vec<u8> {
    let numbers: [[u8; 8]; 3] = [nonce.0, request, from.0].map(u64::to_be_bytes);
    self::request(CLOSE_NOTHING, &[b"l", numbers.as_flattened()])
}

/// Says what the statement of the next Parse is called, so that the module can report it.
pub fn name_next(out: &mut Vec<u8>, name: &[u8]) {
    command(out, CLOSE_NOTHING, |out| {
        out.extend([&b"n"[..], name, b"\0"].into_iter().flatten())
    });
}

/// Sends a Parse again. It has no answer, unless it fails or has changed its shape.
pub fn repeat(out: &mut Vec<u8>, parse: &[u8], shape: Shape) {
    command(out, CLOSE_NOTHING, |out| {
        out.push(b'u');
        out.put_u32(shape.0);
    });
    out.extend(parse);
}

/// What follows a Close of the client's.
pub fn nothing(out: &mut Vec<u8>) {
    command(out, b"", |_| {});
}

/// An Execute that is sure to fail.
pub fn failure() -> Vec<u8> {
    frame(b'E', &[NO_PORTAL, &[0; 4]])
}

pub fn sync() -> Vec<u8> {
    frame(b'S', &[])
}

fn request(close: &[u8], parts: &[&[u8]]) -> Vec<u8> {
    [close, &frame(b'd', parts), &sync()].concat()
}

fn command(out: &mut Vec<u8>, close: &[u8], write: impl FnOnce(&mut Vec<u8>)) {
    out.extend(close);
    out.push(b'd');
    with_length(out, 4, write);
}

fn part(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) {
    with_length(out, 0, write);
}

fn with_length(out: &mut Vec<u8>, extra: usize, write: impl FnOnce(&mut Vec<u8>)) {
    let start: usize = out.len();
    out.put_u32(0);
    write(out);
    let length = (out.len() - start - 4 + extra) as u32;
    out[start..start + 4].copy_from_slice(&length.to_be_bytes());
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether the shelf is cleared, and how many definitions are sent.
    fn stock(shelf: &mut Shelf, texts: std::ops::Range<usize>) -> (u8, usize) {
        let all = Vec::from_iter(texts.map(|text| Statement::new(b"s", &text.to_be_bytes())));
        let mut out = Vec::new();
        shelf.stock(&mut out, all.iter());
        (
            out[0],
            u32::from_be_bytes(out[1..5].try_into().unwrap()) as usize,
        )
    }

    #[test]
    fn a_definition_is_sent_once_until_the_shelf_is_too_full() {
        let mut shelf = Shelf::default();
        assert_eq!(stock(&mut shelf, 0..3), (0, 3));
        assert_eq!(stock(&mut shelf, 1..2000), (0, 1997));
        assert_eq!(stock(&mut shelf, 0..5), (0, 0));
        assert_eq!(stock(&mut shelf, 1999..2001), (1, 2));
    }

    #[test]
    fn the_closes_are_whole_messages() {
        assert_eq!(CLOSE_NOTHING, frame(b'C', &[b"P", NO_PORTAL]));
        assert_eq!(CLOSE_UNNAMED, frame(b'C', &[b"S\0"]));
    }
}
