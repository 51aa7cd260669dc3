//! What the gate and the server module say to each other. docs/module.md describes it.

use bytes::Buf;
use devral_cluster::Lsn;

use super::message::{Message, frame, split_text};

pub const PARAMETER: &str = "devral.gate";
/// The tag of a report.
pub const REPORT: u8 = b'y';
/// The name of the gate's own statement, and of a portal that never exists.
const OWN: &[u8] = b"\x01devral\0";
const BYTEA: u32 = 17;

/// With a count of ReadyForQuery messages, it names one request of one backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Nonce(pub u64);

/// The database and the role, by their object identifiers. One that is dropped and made again has a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity(pub u64);

/// A hash of the types that a statement takes and gives.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Shape(pub u32);

/// What keeps a session on its backend, in the order of the module's bits.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pin {
    AdvisoryLock,
    Listen,
    TemporaryObject,
    HeldCursor,
    UnloggedWrite,
    HiddenState,
    TooLarge,
    Unreported,
}

impl Pin {
    pub const ALL: [Self; 8] = [
        Self::AdvisoryLock,
        Self::Listen,
        Self::TemporaryObject,
        Self::HeldCursor,
        Self::UnloggedWrite,
        Self::HiddenState,
        Self::TooLarge,
        Self::Unreported,
    ];
}

/// The open transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mode {
    pub only_begun: bool,
    isolation: u8,
    read_only: bool,
    deferrable: bool,
}

impl Mode {
    pub fn begin(self) -> String {
        let isolation: &str = match self.isolation {
            0 => "READ UNCOMMITTED",
            1 => "READ COMMITTED",
            2 => "REPEATABLE READ",
            _ => "SERIALIZABLE",
        };
        let access: &str = if self.read_only { "ONLY" } else { "WRITE" };
        let not: &str = if self.deferrable { "" } else { "NOT" };
        format!("BEGIN ISOLATION LEVEL {isolation} READ {access} {not} DEFERRABLE")
    }
}

/// How much of its request a commit was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Extent {
    Part,
    Whole,
    /// A step of a two-phase commit, which may or may not have been made.
    TwoPhase,
}

/// The last commit of a lost backend that the new primary has.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Commit {
    pub request: u64,
    pub extent: Extent,
    pub xid: u32,
    /// Its request's answer up to the commit's own tag. Empty if that was sent to the gate.
    pub answer: Vec<u8>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Report<'a> {
    Hello(Identity),
    Settings(&'a [u8]),
    /// The first of the session's pins.
    Pins(Option<Pin>),
    Mode(Mode),
    /// Of the statement whose ParseComplete follows.
    Shape(Shape),
    Prepared {
        shape: Shape,
        name: &'a [u8],
        sql: &'a [u8],
    },
    /// With an empty name, all of them.
    Deallocated(&'a [u8]),
    /// If this transaction commits, what came before and then `rest` is the answer up to there.
    Committing {
        xid: u64,
        rest: &'a [u8],
    },
    /// A commit before this position did not wait for the standbys.
    Unwaited(Lsn),
    Finding(Option<Commit>),
}

impl<'a> Report<'a> {
    /// Nothing if the message is not a report that this release knows.
    pub fn read(message: Message<'a>) -> Option<Self> {
        let mut body: &[u8] = (message.tag() == REPORT).then(|| message.body())?;
        Some(match body.try_get_u8().ok()? {
            b'h' => Self::Hello(Identity(body.try_get_u64().ok()?)),
            b's' => Self::Settings(body),
            b'p' => Self::Pins(
                Pin::ALL
                    .get(body.first()?.trailing_zeros() as usize)
                    .copied(),
            ),
            b'm' => {
                let &[only_begun, isolation, read_only, deferrable] = body.first_chunk()?;
                Self::Mode(Mode {
                    only_begun: only_begun != 0,
                    isolation,
                    read_only: read_only != 0,
                    deferrable: deferrable != 0,
                })
            }
            b'f' => Self::Shape(Shape(body.try_get_u32().ok()?)),
            b'P' => {
                let shape = Shape(body.try_get_u32().ok()?);
                let (name, sql) = split_text(body);
                Self::Prepared { shape, name, sql }
            }
            b'D' => Self::Deallocated(split_text(body).0),
            b'c' => Self::Committing {
                xid: body.try_get_u64().ok()?,
                rest: body,
            },
            b'u' => Self::Unwaited(Lsn(body.try_get_u64().ok()?)),
            b'o' if body.is_empty() => Self::Finding(None),
            b'o' => Self::Finding(Some(Commit {
                request: body.try_get_u64().ok()?,
                extent: match body.try_get_u8().ok()? {
                    b'w' => Extent::Whole,
                    b'2' => Extent::TwoPhase,
                    _ => Extent::Part,
                },
                xid: body.try_get_u32().ok()?,
                answer: body.to_vec(),
            })),
            _ => return None,
        })
    }
}

/// The value of [`PARAMETER`]. Only a backend that `resumes` a session takes commands.
pub fn handshake(key: &str, nonce: Nonce, resumes: bool) -> String {
    format!("{key}:{:016x}:{}", nonce.0, u8::from(resumes))
}

/// Asks what was committed from `request` on. No marker of those can lie before `from`.
pub fn look_up(nonce: Nonce, request: u64, from: Lsn) -> Vec<u8> {
    let numbers: [[u8; 8]; 3] = [nonce.0, request, from.0].map(u64::to_be_bytes);
    command(b'l', numbers.as_flattened())
}

pub fn restore_settings(report: &[u8]) -> Vec<u8> {
    command(b's', report)
}

/// The last command. The client's requests start at `first`, and the statements of `refused` of
/// them fail. If the transaction that is open by then is `lost`, it cannot be used or committed.
pub fn hand_back(first: u64, refused: u64, lost: bool) -> Vec<u8> {
    let numbers: [[u8; 8]; 2] = [first, first + refused].map(u64::to_be_bytes);
    command(b'r', &[numbers.as_flattened(), &[lost.into()]].concat())
}

fn command(kind: u8, argument: &[u8]) -> Vec<u8> {
    let sql: String = format!("SET {PARAMETER} TO DEFAULT");
    let length: [u8; 4] = (argument.len() as u32 + 1).to_be_bytes();
    let types: Vec<u8> = [&[0, 1], &BYTEA.to_be_bytes()[..]].concat();
    // One format code, which is binary, and one value.
    let values: Vec<u8> = [&[0, 1, 0, 1, 0, 1], &length[..], &[kind], argument].concat();
    [statement(&sql, &types, &values), sync()].concat()
}

/// Runs a statement, and leaves the client's unnamed one alone. A Sync must follow.
pub fn run(sql: &str) -> Vec<u8> {
    statement(sql, &[0; 2], &[0; 4])
}

fn statement(sql: &str, types: &[u8], values: &[u8]) -> Vec<u8> {
    [
        frame(b'P', &[OWN, sql.as_bytes(), b"\0", types]),
        frame(b'B', &[b"\0", OWN, values, &[0; 2]]),
        frame(b'E', &[b"\0", &[0; 4]]),
        frame(b'C', &[b"S", OWN]),
    ]
    .concat()
}

/// An Execute that is sure to fail.
pub fn failure() -> Vec<u8> {
    frame(b'E', &[OWN, &[0; 4]])
}

pub fn sync() -> Vec<u8> {
    frame(b'S', &[])
}
