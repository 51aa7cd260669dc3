//! The unnamed statement. Most are never used after their own request, so one follows its session
//! to another backend only when the client names it there.

use super::journal::Entry;
use crate::wire::{command, module::Shape};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
enum Place {
    /// The backend has what the client takes it to have.
    #[default]
    Here,
    Behind,
    /// It or its successor has been sent, but an error may have made the backend skip that.
    Sent,
}

#[derive(Debug, Default)]
pub struct Unnamed {
    /// The last Parse that the client has had an answer to.
    parse: Option<(Entry, Shape)>,
    place: Place,
}

impl Unnamed {
    pub fn parsed(&mut self, parse: Entry, shape: Shape) {
        (self.parse, self.place) = (Some((parse, shape)), Place::Here);
    }

    pub fn forget(&mut self) {
        self.parse = None;
    }

    pub fn is_too_large(&self) -> bool {
        (self.parse.as_ref()).is_some_and(|(parse, _)| !parse.is_whole)
    }

    /// The session has a new backend, with no unnamed statement.
    pub fn leave_behind(&mut self) {
        self.place = Place::Behind;
    }

    /// A message is being sent that drops it.
    pub fn is_replaced(&mut self) {
        if self.place == Place::Behind {
            self.place = Place::Sent;
        }
    }

    /// A message is about to be sent that needs it.
    pub fn bring(&mut self, to_server: &mut Vec<u8>) {
        if let (Place::Behind, Some((parse, shape))) = (self.place, &self.parse)
            && parse.is_whole
        {
            command::repeat(to_server, &parse.bytes, *shape);
            self.place = Place::Sent;
        }
    }

    /// Call after an error, with no message in flight.
    pub fn doubt(&mut self) {
        if self.place == Place::Sent {
            self.place = Place::Behind;
        }
    }
}
