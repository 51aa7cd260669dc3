//! What the server module says to the gate. docs/module.md describes it.

use bytes::Buf;
use devral_cluster::Lsn;

use super::message::{Message, split_text};

pub const PARAMETER: &str = "devral.gate";
/// The tag of a report.
pub const REPORT: u8 = b'y';

/// With a count of ReadyForQuery messages, it names one request of one backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Nonce(pub u64);

/// The database and the role, by their object identifiers. One that is dropped and made again has a new one.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Identity(pub u64);

/// A hash of what a login has set that stays with its backend, such as preloaded libraries.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Build(pub u32);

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

    /// In metrics and in the status.
    pub fn name(self) -> &'static str {
        match self {
            Self::AdvisoryLock => "advisory_lock",
            Self::Listen => "listen",
            Self::TemporaryObject => "temporary_object",
            Self::HeldCursor => "held_cursor",
            Self::UnloggedWrite => "unlogged_write",
            Self::HiddenState => "hidden_state",
            Self::TooLarge => "too_large",
            Self::Unreported => "unreported_state",
        }
    }
}

/// A bit for each [`Pin`].
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Pins(pub u8);

impl Pins {
    pub fn first(self) -> Option<Pin> {
        Pin::ALL.get(self.0.trailing_zeros() as usize).copied()
    }

    pub fn only(self, pin: Pin) -> Self {
        Self(self.0 & 1 << pin as u8)
    }

    pub fn without(self, pin: Pin) -> Self {
        Self(self.0 ^ self.only(pin).0)
    }
}

/// The open transaction.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Mode {
    pub only_begun: bool,
    /// Its isolation level, whether it is read-only, and whether it is deferrable.
    pub kind: [u8; 3],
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
    Hello(Identity, Build),
    /// All that came before was for the backend's last client.
    Handover,
    Settings(&'a [u8]),
    Sequences(&'a [u8]),
    Pins(Pins),
    /// The session can leave its backend, but no other can come there.
    Worn,
    Mode(Mode),
    /// Of the unnamed statement whose ParseComplete follows.
    Shape(Shape),
    Prepared {
        /// In the client's encoding, and in the server's.
        name: &'a [u8],
        server_name: &'a [u8],
        /// Empty if it is too large.
        definition: &'a [u8],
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
            b'h' => Self::Hello(
                Identity(body.try_get_u64().ok()?),
                Build(body.try_get_u32().ok()?),
            ),
            b'a' => Self::Handover,
            b's' => Self::Settings(body),
            b'w' => Self::Worn,
            b'q' => Self::Sequences(body),
            b'p' => Self::Pins(Pins(*body.first()?)),
            b'm' => {
                let &[only_begun, kind @ ..]: &[u8; 4] = body.first_chunk()?;
                let only_begun: bool = only_begun != 0;
                Self::Mode(Mode { only_begun, kind })
            }
            b'f' => Self::Shape(Shape(body.try_get_u32().ok()?)),
            b'P' => {
                let (name, rest) = split_text(body);
                let (server_name, definition) = split_text(rest);
                Self::Prepared {
                    name,
                    server_name,
                    definition,
                }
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

/// The value of [`PARAMETER`].
pub fn handshake(key: &str, nonce: Nonce, shares: bool) -> String {
    format!("{key}:{:016x}:{}", nonce.0, u8::from(shares))
}
