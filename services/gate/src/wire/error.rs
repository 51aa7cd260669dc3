//! ErrorResponse: the ones that the gate sends itself, and the fields of the server's.

use std::time::Duration;

use super::message::{Message, frame};

/// Why the gate ends a client's connection. Clients see it as a FATAL error from PostgreSQL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fatal {
    #[error("sorry, too many clients already")]
    Full { limit: usize, setting: &'static str },
    #[error("no backend came free {0}")]
    NoBackend(String),
    #[error("too many connections have not sent a startup packet")]
    Crowded,
    #[error("no startup packet arrived within {0:?}")]
    Slow(Duration),
    #[error("invalid startup packet: this port speaks the PostgreSQL protocol")]
    Garbage,
    #[error("unsupported frontend protocol {major}.{minor}: the gate supports 3.x")]
    Protocol { major: u16, minor: u16 },
    #[error("the gate requires TLS")]
    TlsRequired,
    #[error("password authentication failed for user \"{0}\"")]
    WrongPassword(String),
    #[error("malformed SCRAM message")]
    MalformedScram,
    #[error("client selected an invalid SASL authentication mechanism")]
    UnknownMechanism,
    #[error("SCRAM channel binding negotiation error")]
    BindingDowngraded,
    #[error("SCRAM channel binding check failed")]
    BindingFailed,
    #[error("canceling authentication due to timeout")]
    SlowPassword,
    #[error("the store had no primary for {waited:?}: {why}")]
    NoPrimary { waited: Duration, why: String },
    #[error("terminating connection because the store's primary changed, and {0}")]
    Deposed(&'static str),
    #[error(
        "the request did not commit, because the store's primary changed in the middle of its answer"
    )]
    NotCommitted,
    #[error("the request has no answer, because its backend was lost: {0}")]
    Unanswered(&'static str),
    #[error("terminating connection because its role or its database has been dropped")]
    Replaced,
    #[error("terminating connection because the gate is shutting down")]
    Stopping,
}

pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const ADMIN_SHUTDOWN: &str = "57P01";
const CRASH_SHUTDOWN: &str = "57P02";
pub const CANNOT_CONNECT_NOW: &str = "57P03";
pub const WRONG_PASSWORD: &str = "28P01";
pub const NOT_AUTHORISED: &str = "28000";
const SERIALIZATION_FAILURE: &str = "40001";
const QUERY_CANCELED: &str = "57014";

impl Fatal {
    pub const UNKNOWN_OUTCOME: Self = Self::Unanswered("whether it committed is unknown");

    fn code(&self) -> &'static str {
        match self {
            Self::Full { .. } | Self::NoBackend(_) | Self::Crowded => TOO_MANY_CONNECTIONS,
            Self::Slow(_) | Self::Garbage | Self::MalformedScram | Self::UnknownMechanism => {
                "08P01"
            }
            Self::Protocol { .. } => "0A000",
            Self::TlsRequired | Self::BindingDowngraded | Self::BindingFailed => NOT_AUTHORISED,
            Self::WrongPassword(_) => WRONG_PASSWORD,
            Self::SlowPassword => QUERY_CANCELED,
            Self::NoPrimary { .. } => CANNOT_CONNECT_NOW,
            Self::Deposed(_) | Self::Replaced | Self::Stopping => ADMIN_SHUTDOWN,
            Self::NotCommitted => SERIALIZATION_FAILURE,
            Self::Unanswered(_) => "08007",
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Full { limit, setting } => format!(
                "All {limit} connections of {setting} are in use. `devral check --live` shows by whom."
            ),
            Self::NoBackend(_) => "Nothing was run. Have those clients let go, or raise that limit. `devral status` lists them.".into(),
            Self::TlsRequired => "Connect with sslmode=require or stricter.".into(),
            Self::NoPrimary { .. } => "`devral status` says what would end this.".into(),
            Self::Deposed(_) | Self::Replaced | Self::Stopping => "Reconnect to the same address.".into(),
            Self::NotCommitted => "Reconnect, and run it again.".into(),
            Self::Unanswered(_) => {
                "Reconnect, and check whether the transaction is there before repeating it.".into()
            }
            _ => return None,
        })
    }

    /// The whole message, as it goes on the wire.
    pub fn encode(&self) -> Vec<u8> {
        self.encode_as("FATAL")
    }

    /// The same as an ordinary error, and the ReadyForQuery that ends a request with it.
    pub fn encode_as_answer(&self) -> Vec<u8> {
        [self.encode_as("ERROR"), frame(b'Z', &[b"I"])].concat()
    }

    fn encode_as(&self, severity: &str) -> Vec<u8> {
        let hint: Option<String> = self.hint();
        encode(severity, self.code(), &self.to_string(), hint.as_deref())
    }
}

/// An error that the session outlives. It takes the place of the next one from a new backend.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Owed {
    LostTransaction,
    Cancel,
}

impl Owed {
    pub fn encode(self) -> Vec<u8> {
        match self {
            Self::LostTransaction => encode(
                "ERROR",
                SERIALIZATION_FAILURE,
                "the transaction did not commit, because the store's primary changed",
                Some("Roll back, and run it again."),
            ),
            Self::Cancel => encode(
                "ERROR",
                QUERY_CANCELED,
                "canceling statement due to user request",
                None,
            ),
        }
    }
}

fn encode(severity: &str, code: &str, text: &str, hint: Option<&str>) -> Vec<u8> {
    let text: String = text.replace('\0', "");
    let hint: String = hint.map(|hint| format!("H{hint}\0")).unwrap_or_default();
    let body: String = format!("S{severity}\0V{severity}\0C{code}\0M{text}\0{hint}\0");
    frame(b'E', &[body.as_bytes()])
}

/// The SQLSTATE in the body of an ErrorResponse or a NoticeResponse.
pub fn code(body: &[u8]) -> Option<&str> {
    field(body, b"C")
}

/// Whether the error with this body is the backend's last message.
pub fn is_fatal(body: &[u8]) -> bool {
    matches!(field(body, b"V"), Some("FATAL" | "PANIC"))
}

/// What a backend says when it is ended from outside: by an operator, or because its server stops.
pub fn is_farewell(message: Message) -> bool {
    (message.tag() == b'N' || is_last(message))
        && matches!(code(message.body()), Some(ADMIN_SHUTDOWN | CRASH_SHUTDOWN))
}

pub fn is_last(message: Message) -> bool {
    message.tag() == b'E' && is_fatal(message.body())
}

/// Whether it is the warning that a commit's wait for the standbys was ended. Unlike its text, the
/// routine is never translated.
pub fn is_cancelled_wait(body: &[u8]) -> bool {
    field(body, b"R") == Some("SyncRepWaitForLSN")
}

fn field<'a>(body: &'a [u8], name: &[u8]) -> Option<&'a str> {
    let mut fields = body.split(|&byte| byte == 0);
    str::from_utf8(fields.find_map(|field| field.strip_prefix(name))?).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_users_text_cannot_add_fields() {
        let message = Fatal::WrongPassword("odd\0C00000".into()).encode();
        assert_eq!(message[1..5], (message.len() as u32 - 1).to_be_bytes());
        assert_eq!(code(&message[5..]), Some("28P01"));
        assert!(!message.windows(7).any(|bytes| bytes == b"\0C00000"));
    }

    #[test]
    fn a_users_notice_cannot_pass_for_the_servers_warning() {
        assert!(is_cancelled_wait(
            b"SWARNUNG\0MWarten\0RSyncRepWaitForLSN\0\0"
        ));
        assert!(!is_cancelled_wait(
            b"SWARNING\0MRSyncRepWaitForLSN\0Rexec_stmt_raise\0\0"
        ));
    }
}
