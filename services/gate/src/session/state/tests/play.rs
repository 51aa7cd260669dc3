//! Plays a script a step at a time. A step is a message or a part of one, in either direction, or
//! one thing that the backend does. The seed decides their order, and with an odd one backends are shared.

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::{
    script::Script,
    verdict::answers,
    world::{Loss, World},
};
use crate::{session::state::Fate, wire::message::Message};

pub struct Takeover {
    pub loss: Loss,
    pub fate: Fate,
    /// How many answers the client had before it.
    pub position: usize,
    /// The last of those was not a ReadyForQuery.
    pub was_half_answered: bool,
}

pub struct Play<'a> {
    pub world: World,
    pub script: &'a Script,
    pub takeovers: Vec<Takeover>,
    random: SmallRng,
    turn: usize,
    /// How much of the turn has been said, and where the message ends that is being said.
    said: usize,
    message_end: usize,
    /// How many of the turn's answers have come, and how much of its input the client has read.
    answered: usize,
    read: usize,
}

impl<'a> Play<'a> {
    pub fn new(script: &'a Script, seed: u64) -> Self {
        let mut world = World::new();
        world.shares = seed % 2 == 1;
        Self {
            world,
            script,
            takeovers: Vec::new(),
            random: SmallRng::seed_from_u64(seed),
            turn: 0,
            said: 0,
            message_end: 0,
            answered: 0,
            read: 0,
        }
    }

    pub fn is_finished(&self) -> bool {
        self.turn >= self.script.turns.len()
    }

    /// Takes at most this many steps, and returns how many there were.
    pub fn advance(&mut self, steps: usize) -> usize {
        (0..steps).take_while(|_| self.step()).count()
    }

    pub fn take_over(&mut self, loss: Loss) {
        if self.world.cut.is_some() {
            return;
        }
        self.world.last_words(loss);
        let had = answers(&self.world.heard);
        let (position, was_half_answered) =
            (had.len(), had.last().is_some_and(|last| last[0] != b'Z'));
        let fate = self.world.take_over(loss);
        self.takeovers.push(Takeover {
            loss,
            fate,
            position,
            was_half_answered,
        });
    }

    fn step(&mut self) -> bool {
        self.listen();
        let has_more = !self.is_finished() && self.said < self.script.turns[self.turn].bytes.len();
        let possible = [
            has_more && self.world.state.room() > 0,
            self.world.can_work(),
            !self.world.wire.is_empty(),
        ];
        let first = self.random.random_range(0..3);
        let mut choices = (first..first + 3).map(|choice| choice % 3);
        match choices.find(|&choice| possible[choice] && self.world.cut.is_none()) {
            Some(0) => self.speak(),
            Some(1) => self.world.work(),
            Some(_) => {
                // The wire may start inside a message, and then this is just some length.
                let next = Message::first(&self.world.wire).map(|message| message.0.len());
                let count = self.all_or_part(next.unwrap_or(self.world.wire.len()));
                self.world.carry(count);
            }
            None => return false,
        }
        true
    }

    fn all_or_part(&mut self, length: usize) -> usize {
        match self.random.random_bool(0.8) {
            true => length,
            false => self.random.random_range(1..=length),
        }
    }

    fn speak(&mut self) {
        let rest = &self.script.turns[self.turn].bytes[self.said..];
        if self.said == self.message_end {
            self.message_end += Message::first(rest).unwrap().0.len();
        }
        let count = self.all_or_part(self.message_end - self.said);
        self.world.say(&rest[..count]);
        self.said += count;
    }

    fn listen(&mut self) {
        while let Some(turn) = self.script.turns.get(self.turn)
            && self.said == turn.bytes.len()
            && let Some(message) = Message::first(&self.world.heard[self.read..])
        {
            self.read += message.0.len();
            self.answered += usize::from(turn.awaits.contains(&message.tag()));
            if self.answered == turn.count {
                // A COPY that did not start is sent no data.
                let skips = turn.awaits == b"GZ" && message.tag() == b'Z';
                self.turn += 1 + usize::from(skips);
                (self.said, self.message_end, self.answered) = (0, 0, 0);
            }
        }
    }
}
