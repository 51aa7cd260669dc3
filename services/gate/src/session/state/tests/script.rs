//! A client's messages, and seeded scripts of them. A script goes on whatever the answers are.

use rand::{RngExt, SeedableRng, rngs::SmallRng, seq::IndexedRandom};

use crate::{
    session::state::journal::REQUEST_LIMIT,
    wire::{command::sync, message::frame},
};

const NAMES: [&str; 3] = ["", "a", "b"];

pub fn query(sql: &str) -> Vec<u8> {
    frame(b'Q', &[sql.as_bytes(), b"\0"])
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    frame(b'P', &[name.as_bytes(), b"\0", sql.as_bytes(), b"\0\0\0"])
}

/// A Bind with this much more in it than `value`, and an Execute.
pub fn execute(name: &str, value: u32, padding: usize) -> Vec<u8> {
    let value = value.to_string();
    let length = (value.len() as u32).to_be_bytes();
    let parts: [&[u8]; 6] = [
        b"\0",
        name.as_bytes(),
        &[0, 0, 0, 0, 1],
        &length,
        value.as_bytes(),
        &vec![0; padding],
    ];
    [frame(b'B', &parts), frame(b'E', &[&[0; 5]])].concat()
}

/// One statement in the extended protocol, with no Sync.
pub fn extended(sql: &str) -> Vec<u8> {
    [parse("", sql), execute("", 0, 0)].concat()
}

pub fn flush() -> Vec<u8> {
    frame(b'H', &[])
}

pub fn copy_data() -> Vec<u8> {
    [
        frame(b'd', &[b"one"]),
        frame(b'd', &[b"two"]),
        frame(b'c', &[]),
    ]
    .concat()
}

fn describe(name: &str) -> Vec<u8> {
    frame(b'D', &[b"S", name.as_bytes(), b"\0"])
}

/// What a client says before it waits.
#[derive(Debug, Clone)]
pub struct Turn {
    pub bytes: Vec<u8>,
    /// It waits for `count` messages with any of these tags.
    pub awaits: &'static [u8],
    pub count: usize,
}

#[derive(Debug)]
pub struct Script {
    pub turns: Vec<Turn>,
    /// Some request is too large to be kept.
    pub is_oversized: bool,
    random: SmallRng,
    rows: u32,
}

impl Script {
    pub fn new(seed: u64) -> Self {
        let random = SmallRng::seed_from_u64(seed);
        let mut script = Self {
            turns: Vec::new(),
            is_oversized: false,
            random,
            rows: 0,
        };
        for _ in 0..2 {
            let is_transaction = script.random.random_bool(0.5);
            if is_transaction {
                script.one_of(&["BEGIN", "BEGIN SERIALIZABLE"]);
            }
            script.request();
            if is_transaction {
                script.one_of(&[
                    "COMMIT",
                    "COMMIT",
                    "COMMIT",
                    "ROLLBACK",
                    "ROLLBACK;BEGIN",
                    "COMMIT;BEGIN",
                ]);
            }
            if script.random.random_bool(0.3) {
                script.request();
            }
        }
        // Shows all of the session's state.
        let names = NAMES.map(|name| [describe(name), sync()].concat()).concat();
        script.wait_for(b"Z", [names, query("ROLLBACK;SHOW")].concat());
        script.turns.last_mut().unwrap().count = NAMES.len() + 1;
        script
    }

    fn wait_for(&mut self, awaits: &'static [u8], bytes: Vec<u8>) {
        self.turns.push(Turn {
            bytes,
            awaits,
            count: 1,
        });
    }

    /// A whole request, which may follow the last one without a wait.
    fn ask(&mut self, bytes: Vec<u8>) {
        let pipelines = self.random.random_bool(0.25);
        match self.turns.last_mut() {
            Some(last) if pipelines && last.awaits == b"Z" && last.bytes[0] != b'd' => {
                last.bytes.extend(bytes);
                last.count += 1;
            }
            _ => self.wait_for(b"Z", bytes),
        }
    }

    fn one_of(&mut self, choices: &[&str]) {
        let sql = choices.choose(&mut self.random).unwrap();
        let bytes = match self.random.random_bool(0.5) {
            true => query(sql),
            false => sql.split(';').flat_map(extended).chain(sync()).collect(),
        };
        self.ask(bytes);
    }

    fn row(&mut self) -> u32 {
        self.rows += 1;
        self.rows
    }

    fn statement(&mut self) -> String {
        let (row, name) = (self.row(), NAMES[self.random.random_range(1..3)]);
        match self.random.random_range(0..40) {
            0..10 => format!("INSERT {row}"),
            10..16 => format!("RETURN {row}"),
            16..20 => format!("SET {row}"),
            20..22 => "SHOW".into(),
            22..25 => "FAIL".into(),
            25..27 => "NOTICE".into(),
            27..29 => format!("PREPARE {name}"),
            29 => format!("DEALLOCATE {name}"),
            30 => format!("CALL {row}"),
            31 => "SELECT 20".into(),
            32 => "GIANT".into(),
            33 => "LOCK".into(),
            34..36 => "BEGIN".into(),
            36..39 => "COMMIT".into(),
            _ => "ROLLBACK".into(),
        }
    }

    fn statements(&mut self) -> Vec<String> {
        let count = [1, 1, 2, 3][self.random.random_range(0..4)];
        (0..count).map(|_| self.statement()).collect()
    }

    fn batch(&mut self) -> Vec<u8> {
        self.statements()
            .iter()
            .flat_map(|sql| extended(sql))
            .chain(sync())
            .collect()
    }

    fn request(&mut self) {
        let (row, name) = (self.row(), NAMES[self.random.random_range(0..3)]);
        let bytes = match self.random.random_range(0..24) {
            0..7 => query(&self.statements().join(";")),
            7..13 => self.batch(),
            13..16 => {
                self.ask([parse(name, "RETURN"), describe(name), sync()].concat());
                [execute(name, row, 0), sync()].concat()
            }
            16 => [frame(b'C', &[b"S", name.as_bytes(), b"\0"]), sync()].concat(),
            17..19 => {
                let first = [extended(&self.statement()), flush()].concat();
                self.wait_for(b"CE", first);
                if self.random.random_bool(0.5) {
                    self.batch()
                } else {
                    sync()
                }
            }
            19 => {
                self.wait_for(
                    b"nE",
                    [parse(name, "INSERT"), describe(name), flush()].concat(),
                );
                [execute(name, row, 0), sync()].concat()
            }
            20 => {
                self.is_oversized = true;
                [parse("", "INSERT"), execute("", row, REQUEST_LIMIT), sync()].concat()
            }
            21 | 22 => {
                self.wait_for(b"GZ", query(&format!("COPY {row}")));
                copy_data()
            }
            _ => {
                self.wait_for(b"GZ", [extended(&format!("COPY {row}")), sync()].concat());
                [copy_data(), sync()].concat()
            }
        };
        self.ask(bytes);
    }
}
