//! A model of a backend: PostgreSQL's protocol and transactions, over a toy language.
//!
//! | Statement | Effect |
//! |---|---|
//! | `BEGIN`, `COMMIT`, `ROLLBACK` | As in SQL. A `BEGIN` can name `SERIALIZABLE`. |
//! | `INSERT n`, `RETURN n`, `COPY n` | Writes row `n`; and returns it; or once the client's data ends. |
//! | `CALL n` | Writes row `n`, and commits on its way. |
//! | `HASTY n` | Writes row `n`, whose commit does not wait for the standbys. |
//! | `SELECT n`, `GIANT` | Gives `n` rows of 4 KiB, or one of 80 KiB. |
//! | `SET value`, `LOCK`, `SHOW` | Changes the one setting; takes an advisory lock; shows both, and the isolation. |
//! | `PREPARE name`, `DEALLOCATE name` | As in SQL. |
//! | `NOTICE`, `FAIL` | Raises a notice, or an error. |

use std::collections::{BTreeMap, VecDeque};

use bytes::Buf;

use super::module::{ADVISORY_LOCK, Module, UNREPORTED, part};
use crate::wire::message::{Message, frame, split_text};

pub const NOT_COMMITTED: &str = "40001";
const SERIALIZABLE: u8 = 3;
const READ_COMMITTED: u8 = 1;

/// The error is an SQLSTATE.
type Outcome<T = ()> = Result<T, &'static str>;

/// A backend's own account. A position is a count of the answers before it, which leaves out what
/// may come at any time: notices, parameters and reports.
#[derive(Default)]
pub struct Log {
    pub position: usize,
    /// Where it is to fail with 40001, as a serializable transaction might.
    pub failures: Vec<usize>,
    /// Those that come before their statement starts, as a cancel can. A COMMIT then ends nothing.
    pub interruptions: Vec<usize>,
    /// Where it did, and since where that transaction had done more than begin.
    pub failed: Vec<(usize, Option<usize>)>,
    pub commits: Vec<(usize, Vec<u32>)>,
    worked_since: Option<usize>,
    has_just_committed: bool,
}

#[derive(Default)]
struct Transaction {
    rows: Vec<u32>,
    setting: Option<String>,
    is_serializable: bool,
    is_hasty: bool,
    has_worked: bool,
}

#[derive(Default)]
pub struct Backend {
    pub module: Module,
    pub log: Log,
    status: u8,
    transaction: Transaction,
    setting: String,
    statements: BTreeMap<String, String>,
    portal: Option<(String, Vec<u8>)>,
    /// The statements that the running Query has left. Nothing in the extended protocol.
    query: Option<VecDeque<String>>,
    is_copying: bool,
    skips_to_sync: bool,
    /// A Close has come, and so a command must.
    awaits_command: bool,
    /// What the gate has said of the next Parse.
    next_name: Option<String>,
    next_shape: Option<Vec<u8>>,
    /// What it last sent of each.
    reported_setting: String,
    reported_mode: Vec<u8>,
    parameter: Option<String>,
}

fn text(bytes: &[u8]) -> (String, &[u8]) {
    let (text, rest) = split_text(bytes);
    (String::from_utf8_lossy(text).into(), rest)
}

fn shape(sql: &str) -> [u8; 4] {
    (sql.len() as u32).to_be_bytes()
}

fn is_control(sql: &str) -> bool {
    sql.starts_with("BEGIN") || sql == "COMMIT" || sql == "ROLLBACK"
}

impl Backend {
    /// Its first events are its greeting.
    pub fn new(mut module: Module) -> Self {
        module.send(b'K', &module.nonce.to_le_bytes());
        module.report(b'h', &[&[1; 12]]);
        let mut backend = Self {
            module,
            status: b'I',
            ..Self::default()
        };
        backend.ready();
        backend.log.position = 0;
        backend
    }

    pub fn receive(&mut self, message: Message) {
        if let Err(code) = self.obey(message.tag(), message.body()) {
            self.fail(code);
            self.skips_to_sync = self.query.is_none() && message.tag() != b'S';
            if !self.skips_to_sync {
                self.ready();
            }
        }
    }

    fn obey(&mut self, tag: u8, body: &[u8]) -> Outcome {
        match tag {
            _ if std::mem::take(&mut self.awaits_command) => {
                assert_eq!(tag, b'd');
                self.command(body)
            }
            b'c' if std::mem::take(&mut self.is_copying) => {
                self.complete("COPY")?;
                self.go_on()
            }
            _ if self.is_copying => Ok(()),
            b'S' => self.sync(),
            _ if self.skips_to_sync => Ok(()),
            b'H' => {
                self.module.flush();
                Ok(())
            }
            b'Q' => {
                self.statements.remove("");
                self.query = Some(text(body).0.split(';').map(String::from).collect());
                self.go_on()
            }
            b'P' => self.parse(body),
            b'B' => self.bind(body),
            b'D' => {
                self.start("")?;
                let sql = self
                    .statements
                    .get(&text(&body[1..]).0)
                    .ok_or("26000")?
                    .clone();
                self.send(b't', sql.as_bytes())?;
                self.send(b'n', b"")
            }
            b'E' => {
                let (sql, value) = self.portal.take().filter(|_| body[0] == 0).ok_or("34000")?;
                self.run(&sql, &value)
            }
            b'C' => {
                if body[0] == b'S' {
                    self.statements.remove(&text(&body[1..]).0);
                }
                // The one that has no gate is the reference.
                self.awaits_command = self.module.nonce != 0;
                if self.awaits_command {
                    Ok(())
                } else {
                    self.command(b"")
                }
            }
            _ => Ok(()),
        }
    }

    fn command(&mut self, body: &[u8]) -> Outcome {
        match body.split_first() {
            None => return self.start("ROLLBACK").and_then(|()| self.send(b'3', b"")),
            Some((b'a', rest)) => self.adopt(rest),
            Some((b'l', rest)) => self.module.look_up(rest),
            Some((b'n', name)) => self.next_name = Some(text(name).0),
            Some((b'u', shape)) => self.next_shape = Some(shape.into()),
            Some((other, _)) => panic!("command {other}"),
        }
        Ok(())
    }

    fn adopt(&mut self, mut command: &[u8]) {
        self.module.report(b'a', &[]);
        self.module.nonce = command.get_u64();
        let unnamed = self.statements.remove_entry("");
        self.statements = self.module.take_down(part(&mut command));
        self.statements.extend(unnamed);
        self.setting = text(part(&mut command)).0;
        let _sequences = part(&mut command);
        self.status = command.get_u8();
        self.transaction.is_serializable = self.status != b'I' && command[0] == SERIALIZABLE;
        command.advance(3);
        self.module.first_allowed = command.get_u64();
        self.module.is_lost = command.get_u8() != 0;
        (self.reported_setting, self.reported_mode) = (self.setting.clone(), Vec::new());
        self.parameter = (command.get_u8() == 0).then(|| self.setting.clone());
        self.module.start_request(1);
    }

    /// Leaves it as another client might.
    pub fn serve_a_stranger(&mut self) {
        self.setting = "a stranger's".into();
        self.statements = ["", "a", "b"]
            .map(|name| (name.into(), "INSERT 999".into()))
            .into();
        self.module.send(b'Z', b"I");
    }

    fn parse(&mut self, body: &[u8]) -> Outcome {
        let (name, rest) = text(body);
        let sql = text(rest).0;
        if name.is_empty() {
            self.statements.remove("");
        }
        self.start(&sql)?;
        self.prepare(&name, &sql)?;
        self.transaction.has_worked |= !is_control(&sql);
        assert_eq!(
            self.next_name.take().is_some(),
            !name.is_empty() && self.module.nonce != 0
        );
        if let Some(expected) = self.next_shape.take() {
            assert_eq!(expected, shape(&sql));
            return Ok(());
        }
        if name.is_empty() {
            self.module.report(b'f', &[&shape(&sql)]);
        }
        self.send(b'1', b"")
    }

    fn prepare(&mut self, name: &str, sql: &str) -> Outcome {
        if self.statements.contains_key(name) {
            return Err("42P05");
        }
        self.statements.insert(name.into(), sql.into());
        if !name.is_empty() {
            self.module
                .report(b'P', &[format!("{name}\0{name}\0{sql}").as_bytes()]);
        }
        Ok(())
    }

    /// Only the first value counts.
    fn bind(&mut self, body: &[u8]) -> Outcome {
        let (name, mut rest) = text(&body[1..]);
        let sql = self.statements.get(&name).cloned();
        self.start(sql.as_deref().unwrap_or("ROLLBACK"))?;
        let formats = usize::from(rest.get_u16());
        rest.advance(2 * formats);
        let length = if rest.get_u16() > 0 {
            rest.get_u32()
        } else {
            0
        };
        self.portal = Some((sql.ok_or("26000")?, rest[..length as usize].to_vec()));
        self.send(b'2', b"")
    }

    fn sync(&mut self) -> Outcome {
        if !std::mem::take(&mut self.skips_to_sync) {
            if !self.log.has_just_committed {
                self.fail_if_told()?;
            }
            if self.status == b'I' {
                self.commit(Some(Vec::new()))?;
            }
        }
        self.ready();
        Ok(())
    }

    fn go_on(&mut self) -> Outcome {
        while !self.is_copying
            && let Some(query) = &mut self.query
        {
            match query.pop_front() {
                Some(sql) => self.run(&sql, b"")?,
                None => self.ready(),
            }
        }
        Ok(())
    }

    fn start(&mut self, sql: &str) -> Outcome {
        self.log.worked_since.get_or_insert(self.log.position);
        self.log.has_just_committed = false;
        match (self.status, sql) {
            (_, "COMMIT") if !self.log.interruptions.contains(&self.log.position) => Ok(()),
            (b'E', _) if sql != "ROLLBACK" => Err("25P02"),
            _ => self.fail_if_told(),
        }
    }

    fn run(&mut self, sql: &str, value: &[u8]) -> Outcome {
        self.start(sql)?;
        let (verb, word) = sql.split_once(' ').unwrap_or((sql, ""));
        let number = || {
            word.parse()
                .or(String::from_utf8_lossy(value).parse())
                .unwrap()
        };
        self.transaction.has_worked |= !is_control(sql);
        match verb {
            "COMMIT" if self.status != b'E' => {}
            "COMMIT" | "ROLLBACK" => {
                (self.status, self.module.is_lost) = (b'I', false);
                self.end_transaction();
                return self.complete("ROLLBACK");
            }
            "BEGIN" if !self.module.is_lost => {
                self.status = b'T';
                self.transaction.is_serializable |= word.contains("SERIALIZABLE");
            }
            _ if self.module.refuses() => return Err(NOT_COMMITTED),
            "INSERT" => self.transaction.rows.push(number()),
            "RETURN" => {
                self.transaction.rows.push(number());
                self.send(b'D', number().to_string().as_bytes())?;
            }
            "COPY" => {
                self.transaction.rows.push(number());
                self.send(b'G', b"")?;
                self.module.flush();
                self.is_copying = true;
                return Ok(());
            }
            "CALL" if self.status == b'I' => {
                self.transaction.rows.push(number());
                self.commit(None)?;
            }
            "HASTY" => {
                self.transaction.rows.push(number());
                self.transaction.is_hasty = true;
            }
            "SELECT" => {
                (0..number()).try_for_each(|row| self.send(b'D', &[128 + row as u8; 4096]))?
            }
            "GIANT" => self.send(b'D', &vec![b'x'; 80 * 1024])?,
            "SET" => self.transaction.setting = Some(word.into()),
            "LOCK" => self.module.set_pins(self.module.pins | ADVISORY_LOCK),
            "SHOW" => {
                let lock = self.module.pins & ADVISORY_LOCK;
                let shown = format!("{}/{lock}/{}", self.setting(), self.isolation());
                self.send(b'D', shown.as_bytes())?;
            }
            "PREPARE" => self.prepare(word, "INSERT")?,
            "DEALLOCATE" => {
                self.statements.remove(word).ok_or("26000")?;
                self.module.report(b'D', &[word.as_bytes(), b"\0"]);
            }
            "NOTICE" => {
                self.module.send(b'N', b"VNOTICE\0C00000\0\0");
                self.module.flush();
            }
            _ => return Err("P0001"),
        }
        self.complete(verb)
    }

    /// A Query's last statement commits before its tag is sent, and so does any COMMIT.
    fn complete(&mut self, verb: &str) -> Outcome {
        let tag = [verb.as_bytes(), b"\0"].concat();
        let is_last = self.query.as_ref().map(VecDeque::is_empty);
        if verb == "COMMIT" || (is_last == Some(true) && self.status == b'I') {
            self.commit((is_last != Some(false)).then(|| frame(b'C', &[&tag])))?;
        }
        self.send(b'C', &tag)
    }

    fn commit(&mut self, rest: Option<Vec<u8>>) -> Outcome {
        self.status = b'I';
        if std::mem::take(&mut self.module.is_lost) {
            return Err(NOT_COMMITTED);
        }
        if !self.log.has_just_committed {
            self.fail_if_told()?;
        }
        let Transaction {
            rows,
            setting,
            is_hasty,
            ..
        } = self.end_transaction();
        if let Some(setting) = setting {
            self.setting = setting;
            self.module.set_pins(self.module.pins | UNREPORTED);
        }
        if !rows.is_empty() {
            self.log.commits.push((self.log.position, rows.clone()));
            self.log.has_just_committed = true;
            self.module.commit(rows, rest, !is_hasty);
        }
        Ok(())
    }

    fn end_transaction(&mut self) -> Transaction {
        (self.portal, self.log.worked_since) = (None, None);
        std::mem::take(&mut self.transaction)
    }

    fn setting(&self) -> String {
        (self.transaction.setting.as_ref())
            .unwrap_or(&self.setting)
            .clone()
    }

    fn isolation(&self) -> u8 {
        if self.transaction.is_serializable {
            SERIALIZABLE
        } else {
            READ_COMMITTED
        }
    }

    fn fail_if_told(&self) -> Outcome {
        match self.log.failures.contains(&self.log.position) {
            true => Err(NOT_COMMITTED),
            false => Ok(()),
        }
    }

    fn send(&mut self, tag: u8, body: &[u8]) -> Outcome {
        self.fail_if_told()?;
        self.module.send(tag, body);
        self.log.position += 1;
        Ok(())
    }

    fn fail(&mut self, code: &str) {
        let code = self.fail_if_told().err().unwrap_or(code);
        (self.next_name, self.next_shape) = (None, None);
        if code == NOT_COMMITTED {
            self.log
                .failed
                .push((self.log.position, self.log.worked_since));
        }
        self.module
            .send(b'E', format!("VERROR\0C{code}\0\0").as_bytes());
        self.module.flush();
        self.log.position += 1;
        let worked_since = self.log.worked_since;
        self.end_transaction();
        if self.status != b'I' {
            (self.status, self.log.worked_since) = (b'E', worked_since);
        }
    }

    fn ready(&mut self) {
        let setting = self.setting();
        if self.parameter.replace(setting.clone()).as_ref() != Some(&setting) {
            self.module
                .send(b'S', format!("setting\0{setting}\0").as_bytes());
        }
        let only_begun = !self.transaction.has_worked;
        let mode = vec![only_begun.into(), self.isolation(), 0, 0];
        if self.status == b'T' && self.reported_mode != mode {
            self.module.report(b'm', &[&mode]);
            self.reported_mode = mode;
        }
        if self.status == b'I' {
            if self.reported_setting != setting {
                self.module.report(b's', &[setting.as_bytes()]);
                self.reported_setting = setting;
            }
            self.module.set_pins(self.module.pins & !UNREPORTED);
        }
        if self.status != b'E' && only_begun {
            self.log.worked_since = None;
        }
        self.module.ready(self.status);
        self.log.position += 1;
        (self.query, self.log.has_just_committed) = (None, false);
    }
}
