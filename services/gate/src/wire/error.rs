//! ErrorResponse: the ones that the gate sends itself, and the fields of the server's.

use std::time::Duration;

/// Why the gate ends a client's connection. Clients see it as a FATAL error from PostgreSQL.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fatal {
    #[error("sorry, too many clients already")]
    Full { limit: usize },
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
    #[error("the store had no primary for {waited:?}: {why}")]
    NoPrimary { waited: Duration, why: String },
    #[error("terminating connection because the store's primary changed")]
    Deposed,
    #[error("terminating connection because the gate is shutting down")]
    Stopping,
    #[error(
        "the outcome is unknown: a wait for replication was cancelled, and no standby has confirmed it since"
    )]
    Unconfirmed,
}

pub const TOO_MANY_CONNECTIONS: &str = "53300";
pub const CANNOT_CONNECT_NOW: &str = "57P03";
pub const ADMIN_SHUTDOWN: &str = "57P01";
pub const NOT_AUTHORISED: &str = "28000";

impl Fatal {
    fn code(&self) -> &'static str {
        match self {
            Self::Full { .. } | Self::Crowded => TOO_MANY_CONNECTIONS,
            Self::Slow(_) | Self::Garbage => "08P01",
            Self::Protocol { .. } => "0A000",
            Self::TlsRequired => NOT_AUTHORISED,
            Self::NoPrimary { .. } => CANNOT_CONNECT_NOW,
            Self::Deposed | Self::Stopping => ADMIN_SHUTDOWN,
            Self::Unconfirmed => "08007",
        }
    }

    fn hint(&self) -> Option<String> {
        Some(match self {
            Self::Full { limit } => format!(
                "All {limit} connections of DEVRAL_CONNECTION_LIMIT are in use. `devral check --live` shows by whom."
            ),
            Self::TlsRequired => "Connect with sslmode=require or stricter.".into(),
            Self::NoPrimary { .. } => "`devral status` says what would end this.".into(),
            Self::Deposed | Self::Stopping => "Reconnect to the same address.".into(),
            Self::Unconfirmed => {
                "Reconnect, and check whether the transaction is there before repeating it.".into()
            }
            Self::Crowded | Self::Slow(_) | Self::Garbage | Self::Protocol { .. } => return None,
        })
    }

    /// The whole message, as it goes on the wire.
    pub fn encode(&self) -> Vec<u8> {
        let text = self.to_string().replace('\0', "");
        let hint = self
            .hint()
            .map(|hint| format!("H{hint}\0"))
            .unwrap_or_default();
        let body = format!("SFATAL\0VFATAL\0C{}\0M{text}\0{hint}\0", self.code());
        let length = body.len() as u32 + 4;
        [b"E", &length.to_be_bytes()[..], body.as_bytes()].concat()
    }
}

/// The SQLSTATE in the body of an ErrorResponse.
pub fn code(body: &[u8]) -> Option<&str> {
    let field = body
        .split(|&byte| byte == 0)
        .find_map(|field| field.strip_prefix(b"C"))?;
    str::from_utf8(field).ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_reason_cannot_add_fields() {
        let why = "odd\0C00000".into();
        let message = Fatal::NoPrimary {
            waited: Duration::from_secs(1),
            why,
        }
        .encode();
        assert_eq!(message[1..5], (message.len() as u32 - 1).to_be_bytes());
        assert_eq!(code(&message[5..]), Some("57P03"));
        assert!(!message.windows(7).any(|bytes| bytes == b"\0C00000"));
    }
}
