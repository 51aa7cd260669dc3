//! Brings a new backend to where the session's client believes its backend to be.

use std::collections::BTreeMap;

use devral_cluster::Lsn;

use super::{Cut, Fate, State, Status};
use crate::wire::{
    error::Owed,
    message::{Message, split_text},
    module::{self, Report, Shape, failure, run, sync},
};

/// What must come of one of the gate's requests.
#[derive(Debug, Clone, Copy)]
enum Expected {
    Success,
    Failure,
    Named(Shape),
    /// It is most often long done with, and may name a table that has gone. So it may fail.
    Unnamed(Shape),
}

#[derive(Debug, Default)]
pub struct Script {
    pub requests: Vec<u8>,
    expected: Vec<Expected>,
    /// The number of the first of them.
    first: u64,
    refuses_for_cancel: bool,
}

impl Script {
    pub fn count(&self) -> usize {
        self.expected.len()
    }

    fn add(&mut self, request: &[&[u8]], expected: Expected) {
        self.requests.extend(request.concat());
        self.expected.push(expected);
    }

    fn was_followed(&self, answers: &[u8]) -> bool {
        let (mut expected, mut failed, mut shape) = (self.expected.iter(), false, None);
        for message in Message::all(answers) {
            match (message.tag(), Report::read(message)) {
                (_, Some(Report::Shape(new) | Report::Prepared { shape: new, .. })) => {
                    shape = Some(new)
                }
                (b'E', _) => failed = true,
                (b'Z', _) => match (expected.next(), std::mem::take(&mut failed), shape.take()) {
                    (Some(Expected::Success), false, _)
                    | (Some(Expected::Failure | Expected::Unnamed(_)), true, _) => {}
                    (Some(&(Expected::Named(old) | Expected::Unnamed(old))), false, Some(new))
                        if new == old => {}
                    _ => return false,
                },
                _ => {}
            }
        }
        expected.next().is_none()
    }
}

impl State {
    /// Whether a new backend took the login, as the same role in the same database.
    pub fn check_greeting(&mut self, greeting: &[u8]) -> Result<(), Cut> {
        let identity = Message::all(greeting).find_map(|message| match Report::read(message)? {
            Report::Hello(identity) => Some(identity),
            _ => None,
        });
        match (Message::all(greeting).last().map(Message::tag), identity) {
            (Some(b'Z'), _) if identity == self.memory.identity => Ok(()),
            (Some(b'Z'), _) => Err(Cut::LostData),
            _ => Err(self.failure_to_restore()),
        }
    }

    pub fn has_statements(&self) -> bool {
        self.memory.unnamed.is_some() || self.memory.named().next().is_some()
    }

    /// Why the session is cut when no backend will have it.
    pub fn failure_to_restore(&mut self) -> Cut {
        match self.plan {
            Some(plan) if plan.fate == Fate::Committed => self.succeed_before(Cut::RestoreFailed),
            None if self.is_working() => Cut::UnknownOutcome,
            _ => Cut::RestoreFailed,
        }
    }

    /// For a settled session, and a backend that has sent `readies` ReadyForQuery messages.
    pub fn script(&self, readies: u64) -> Script {
        let mut script = Script {
            first: readies,
            refuses_for_cancel: self.progress.is_cancelled,
            ..Script::default()
        };
        let memory = &self.memory;
        if !memory.settings.is_empty() {
            script.add(
                &[&module::restore_settings(&memory.settings)],
                Expected::Success,
            );
        }
        // A Parse can name a statement that a Query has prepared, and a Query drops the unnamed one.
        for (tag, end) in [(b'Q', Vec::new()), (b'P', sync())] {
            for statement in memory
                .named()
                .filter(|statement| statement.message[0] == tag)
            {
                script.add(
                    &[&statement.message, &end],
                    Expected::Named(statement.shape),
                );
            }
        }
        if let Some(statement) = &memory.unnamed {
            script.add(
                &[&statement.message, &sync()],
                Expected::Unnamed(statement.shape),
            );
        }
        let own: u64 = script.count() as u64 + 1 + u64::from(self.status != Status::Idle);
        let refused: u64 = self.plan.map_or(0, |plan| plan.refused);
        let refused: u64 = refused.max(script.refuses_for_cancel.into());
        script.add(
            &[&module::hand_back(readies + own, refused, self.is_lost)],
            Expected::Success,
        );
        let begin: Vec<u8> = run(&memory.mode.begin());
        match self.status {
            Status::Idle => {}
            Status::Open => script.add(&[&begin, &sync()], Expected::Success),
            Status::Failed => script.add(&[&begin, &failure(), &sync()], Expected::Failure),
        }
        script
    }

    /// Goes on with the backend that gave these `answers` to the script, and has flushed up to `floor`.
    pub fn resume(
        &mut self,
        script: &Script,
        greeting: &[u8],
        answers: &[u8],
        floor: Lsn,
    ) -> Result<Fate, Cut> {
        if !script.was_followed(answers) {
            return Err(self.failure_to_restore());
        }
        let mut parameters: BTreeMap<&[u8], Message> = BTreeMap::new();
        for message in Message::all(greeting).chain(Message::all(answers)) {
            match (message.tag(), Report::read(message)) {
                (b'K', _) => self.new_key = Some(message.body().to_vec()),
                (b'S', _) => drop(parameters.insert(split_text(message.body()).0, message)),
                (
                    _,
                    Some(
                        report @ (Report::Hello(_)
                        | Report::Settings(_)
                        | Report::Pins(_)
                        | Report::Mode(_)),
                    ),
                ) => {
                    self.memory.note(report);
                }
                _ => {}
            }
        }
        // A lost transaction's settings are undone, and the server may be of another minor version.
        for message in parameters.into_values() {
            if self.memory.note_parameter(message) {
                self.to_client.extend(message.0);
            }
        }
        if script.refuses_for_cancel {
            self.owed.get_or_insert(Owed::Cancel);
        }
        self.readies = script.first + script.count() as u64;
        self.journal.resend(floor, &mut self.to_server);
        Ok(self.plan.take().map_or(Fate::Idle, |plan| plan.fate))
    }
}
