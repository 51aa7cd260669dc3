//! A session between a client and model backends. Nothing moves until a test says so.

use devral_cluster::Lsn;

use super::{
    backend::Backend,
    module::{Event, Module, Record},
};
use crate::{
    session::state::{Cut, Evidence, Fate, Finding, Question, State},
    wire::{
        command::{Shelf, look_up},
        message::Message,
        module::{Commit, Extent, Nonce, Report},
    },
};

const SEND_BUFFER: usize = 8 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mistake {
    /// It finds nothing, without looking.
    RunBlindly,
    /// It takes a commit that was announced for one that was made.
    TrustAnnouncement,
    /// It cannot read the WAL, and says so.
    CannotRead,
}

/// How a primary is lost.
#[derive(Debug, Clone, Copy, Default)]
pub struct Loss {
    /// Of a commit that no standby had yet acknowledged.
    pub loses_commit: bool,
    /// Of output that had been flushed, and had not reached the gate.
    pub loses_output: bool,
    /// The next primary is lost too, after the gate's decision and before the session is back.
    pub loses_successor: bool,
    pub backend_crashed: bool,
}

pub struct World {
    pub state: State,
    pub drains: bool,
    /// The backend serves another client whenever this one can do without it.
    pub shares: bool,
    pub changes: usize,
    pub runs_again: bool,
    pub mistake: Option<Mistake>,
    /// All that the client has said and heard since its login.
    pub said: Vec<u8>,
    pub heard: Vec<u8>,
    pub wal: Vec<Record>,
    /// On its way to the gate.
    pub wire: Vec<u8>,
    pub cut: Option<Cut>,
    backend: Backend,
    shelf: Shelf,
    nonce: u64,
    is_away: bool,
    buffer: Vec<u8>,
    /// How much of the WAL the standbys have acknowledged.
    acknowledged: usize,
}

/// Lets a backend do all that `requests` ask, and returns its output.
pub fn exchange(backend: &mut Backend, requests: &[u8]) -> Vec<u8> {
    Message::all(requests).for_each(|message| backend.receive(message));
    let mut output = Vec::new();
    for event in backend.module.events.drain(..) {
        if let Event::Message(message) = event {
            output.extend(&message);
        }
    }
    output
}

impl World {
    pub fn new() -> Self {
        let mut backend = Backend::new(Module::new(1, Vec::new()));
        let mut state = State::new(*b"gate");
        state.server_sent(&exchange(&mut backend, b""));
        state.to_client.clear();
        Self {
            state,
            drains: false,
            shares: false,
            changes: 0,
            shelf: Shelf::default(),
            nonce: 1,
            is_away: false,
            runs_again: true,
            mistake: None,
            said: Vec::new(),
            heard: Vec::new(),
            wal: Vec::new(),
            wire: Vec::new(),
            cut: None,
            backend,
            buffer: Vec::new(),
            acknowledged: 0,
        }
    }

    pub fn rows(&self) -> Vec<u32> {
        self.wal
            .iter()
            .flat_map(|record| record.rows.clone())
            .collect()
    }

    pub fn say(&mut self, bytes: &[u8]) {
        self.said.extend(bytes);
        self.state.client_sent(bytes);
        self.relay();
    }

    /// Takes `count` bytes from the wire to the gate.
    pub fn carry(&mut self, count: usize) {
        self.state.server_sent(&self.wire[..count]);
        self.wire.drain(..count);
        self.relay();
    }

    pub fn relay(&mut self) {
        if self.shares && !self.drains && self.state.can_let_go() && !self.can_work() {
            self.state.go_away();
            self.is_away = true;
        }
        if self.is_away && self.state.needs_backend() {
            self.backend.serve_a_stranger();
            (self.is_away, self.nonce, self.changes) = (false, self.nonce + 1, self.changes + 1);
            self.state.move_in(&mut self.shelf, Nonce(self.nonce));
        }
        if !self.is_away {
            self.state.forward(Lsn(self.wal.len() as u64), self.drains);
        }
        self.heard.append(&mut self.state.to_client);
    }

    pub fn can_work(&self) -> bool {
        !self.backend.module.events.is_empty() || Message::first(&self.state.to_server).is_some()
    }

    /// The backend does its next thing, or reads its next message.
    pub fn work(&mut self) {
        let Some(event) = self.backend.module.events.pop_front() else {
            let message = Message::first(&self.state.to_server).unwrap();
            let length = message.0.len();
            self.backend.receive(message);
            self.state.to_server.drain(..length);
            return;
        };
        if self.wal.last().is_some_and(|last| last.waits) {
            self.acknowledged = self.wal.len();
        }
        let sent = match event {
            Event::Commit(record) => return self.wal.push(record),
            Event::Flush => self.buffer.len(),
            Event::Message(message) => {
                self.buffer.extend(&message);
                self.buffer.len() / SEND_BUFFER * SEND_BUFFER
            }
        };
        self.wire.extend(&self.buffer[..sent]);
        self.buffer.drain(..sent);
    }

    pub fn can_lose_commit(&self) -> bool {
        self.acknowledged < self.wal.len()
    }

    /// All but the loss itself, so that a test can see what the client had by then.
    pub fn last_words(&mut self, loss: Loss) {
        if !loss.loses_output && !self.wire.is_empty() {
            self.carry(self.wire.len());
        }
        self.wire.clear();
    }

    pub fn take_over(&mut self, loss: Loss) -> Fate {
        self.last_words(loss);
        self.buffer.clear();
        if loss.loses_commit {
            self.wal.truncate(self.acknowledged);
        }
        self.acknowledged = self.wal.len();
        match self.relocate(loss) {
            Ok(fate) => {
                self.drains = false;
                self.relay();
                fate
            }
            Err(cut) => {
                self.cut = Some(cut);
                self.state.end_with(&cut.fatal());
                self.heard.append(&mut self.state.to_client);
                Fate::Cut(cut)
            }
        }
    }

    fn relocate(&mut self, loss: Loss) -> Result<Fate, Cut> {
        self.state.obstacle().map_or(Ok(()), Err)?;
        let lost = self.nonce;
        loop {
            self.nonce += 1;
            self.backend = Backend::new(Module::new(self.nonce, self.wal.clone()));
            self.shelf = Shelf::default();
            exchange(&mut self.backend, b"");
            let question = self.state.question();
            let finding = question.map_or(Finding::Nothing, |question| self.search(lost, question));
            self.state.settle(Evidence {
                finding,
                inherited: Lsn(self.wal.len() as u64),
                backend_crashed: loss.backend_crashed,
                runs_again: self.runs_again,
            })?;
            if self.is_away {
                return Ok(Fate::Idle);
            }
            let script = self.state.script(&mut self.shelf, Nonce(self.nonce));
            let answer = exchange(&mut self.backend, &script.request);
            if !loss.loses_successor || self.nonce > lost + 1 {
                return (self.state).resume(&script, &answer, Lsn(self.wal.len() as u64));
            }
        }
    }

    fn search(&mut self, nonce: u64, Question { request, from }: Question) -> Finding {
        let answers = exchange(&mut self.backend, &look_up(Nonce(nonce), request, from));
        let found = Message::all(&answers).find_map(|message| match Report::read(message)? {
            Report::Finding(commit) => commit,
            _ => None,
        });
        let announced = self.state.announced().map(|xid| Commit {
            request,
            extent: Extent::Whole,
            xid: xid as u32,
            answer: Vec::new(),
        });
        let commit = match self.mistake {
            None => found,
            Some(Mistake::RunBlindly) => None,
            Some(Mistake::TrustAnnouncement) => found.or(announced),
            Some(Mistake::CannotRead) => return Finding::Unknown,
        };
        commit.map_or(Finding::Nothing, Finding::Commit)
    }
}
