//! A connection's first packet, which has a length but no tag.

use super::{error::Fatal, message::frame, module::PARAMETER};

/// The length and the code.
pub const HEAD: usize = 8;
/// PostgreSQL's own limit.
const LENGTH_LIMIT: usize = 10_000;

/// Protocol 3.0, which is all that PostgreSQL 17 speaks.
const VERSION: [u8; 4] = [0, 3, 0, 0];
/// The room that the gate's handshake takes in a packet.
const HANDSHAKE: usize = 128;

const CANCEL: (u16, u16) = (1234, 5678);
const TLS: (u16, u16) = (1234, 5679);
const GSS: (u16, u16) = (1234, 5680);

pub const TLS_REQUEST: [u8; HEAD] = [0, 0, 0, 8, 0x04, 0xd2, 0x16, 0x2f];

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Login,
    /// The body is the session's key: 8 bytes in protocol 3.0, more in 3.2.
    Cancel,
    TlsRequest,
    GssRequest,
}

/// The packet's kind and whole length, judged before any more of it is read.
pub fn classify(head: [u8; HEAD]) -> Result<(Kind, usize), Fatal> {
    let [a, b, c, d, e, f, g, h] = head;
    let length = u32::from_be_bytes([a, b, c, d]) as usize;
    let (major, minor) = (u16::from_be_bytes([e, f]), u16::from_be_bytes([g, h]));
    let kind = match ((major, minor), length) {
        (_, ..HEAD) => return Err(Fatal::Garbage),
        _ if length > LENGTH_LIMIT => return Err(Fatal::Garbage),
        (TLS, HEAD) => Kind::TlsRequest,
        (GSS, HEAD) => Kind::GssRequest,
        (CANCEL, 16..) => Kind::Cancel,
        (TLS | GSS | CANCEL, _) => return Err(Fatal::Garbage),
        ((3, _), _) => Kind::Login,
        _ => return Err(Fatal::Protocol { major, minor }),
    };
    Ok((kind, length))
}

pub fn cancel_request(key: &[u8]) -> Vec<u8> {
    let code: [[u8; 2]; 2] = [CANCEL.0, CANCEL.1].map(u16::to_be_bytes);
    packet(code.as_flattened(), key)
}

fn packet(code: &[u8], body: &[u8]) -> Vec<u8> {
    [&((HEAD + body.len()) as u32).to_be_bytes()[..], code, body].concat()
}

/// A login that the gate can make itself.
#[derive(Debug, PartialEq, Eq)]
pub struct Startup {
    pub user: String,
    pub database: Vec<u8>,
    /// For a client that asked for a later protocol, or for an option of one.
    pub negotiation: Option<Vec<u8>>,
    /// The names and values that go on to PostgreSQL.
    pub parameters: Vec<u8>,
}

impl Startup {
    /// Nothing for a replication connection, or for a packet that PostgreSQL had better refuse itself.
    pub fn read(packet: &[u8]) -> Option<Self> {
        let body: &[u8] = packet.get(HEAD..)?.strip_suffix(b"\0\0")?;
        let fields: Vec<&[u8]> = body.split(|&byte| byte == 0).collect();
        let (pairs, []) = fields.as_chunks::<2>() else {
            return None;
        };
        let (mut user, mut parameters, mut options) = (None, Vec::new(), Vec::new());
        let mut database: &[u8] = b"";
        for &[name, value] in pairs {
            match name {
                b"" => return None,
                b"replication" if !matches!(value, b"false" | b"off" | b"no" | b"0") => {
                    return None;
                }
                _ if name == PARAMETER.as_bytes() => return None,
                _ if name.starts_with(b"_pq_.") => options.push([name, b"\0"].concat()),
                _ => parameters.extend([name, b"\0", value, b"\0"].concat()),
            }
            user = (name == b"user").then_some(value).or(user);
            database = if name == b"database" { value } else { database };
        }
        let count: [u8; 4] = (options.len() as u32).to_be_bytes();
        let negotiates: bool = packet[4..HEAD] != VERSION || !options.is_empty();
        // PostgreSQL looks a role up by its first 63 bytes.
        let user: &[u8] = user.filter(|user| !user.is_empty())?;
        (packet.len() + HANDSHAKE <= LENGTH_LIMIT).then_some(Self {
            user: String::from_utf8(user[..user.len().min(63)].to_vec()).ok()?,
            database: if database.is_empty() { user } else { database }.to_vec(),
            negotiation: negotiates.then(|| frame(b'v', &[&VERSION, &count, &options.concat()])),
            parameters,
        })
    }

    /// The packet for a backend.
    pub fn packet(&self, handshake: Option<&str>) -> Vec<u8> {
        let own: String =
            handshake.map_or(String::new(), |value| format!("{PARAMETER}\0{value}\0"));
        packet(
            &VERSION,
            &[&self.parameters, own.as_bytes(), b"\0"].concat(),
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_the_kinds_apart() {
        assert_eq!(classify(TLS_REQUEST), Ok((Kind::TlsRequest, 8)));
        assert_eq!(
            classify([0, 0, 0, 8, 4, 210, 22, 48]),
            Ok((Kind::GssRequest, 8))
        );
        assert_eq!(
            classify([0, 0, 0, 44, 4, 210, 22, 46]),
            Ok((Kind::Cancel, 44))
        );
        assert_eq!(classify([0, 0, 0, 30, 0, 3, 0, 0]), Ok((Kind::Login, 30)));
        assert_eq!(classify([0, 0, 0, 30, 0, 3, 0, 2]), Ok((Kind::Login, 30)));
    }

    fn read(minor: u8, body: &str) -> Option<Startup> {
        Startup::read(&packet(
            &[0, 3, 0, minor],
            body.replace('|', "\0").as_bytes(),
        ))
    }

    #[test]
    fn parameters_go_on_as_they_came_and_a_later_protocol_is_negotiated_down() {
        let plain = read(0, "user|app|options|||").unwrap();
        assert_eq!((&*plain.user, &plain.negotiation), ("app", &None));
        assert_eq!(
            plain.packet(Some("k"))[HEAD..],
            *b"user\0app\0options\0\0devral.gate\0k\0\0"
        );
        let later = read(2, "user|a|_pq_.x|1|user|b||").unwrap();
        assert_eq!(later.user, "b");
        assert_eq!(
            later.packet(None),
            packet(&VERSION, b"user\0a\0user\0b\0\0")
        );
        assert_eq!(
            later.negotiation.unwrap()[5..],
            *b"\0\x03\0\0\0\0\0\x01_pq_.x\0"
        );
    }

    #[test]
    fn replication_and_what_is_wrong_are_left_to_postgresql() {
        assert!(read(0, "user|a|replication|false||").is_some());
        let long = format!("user|a|options|{}||", "x".repeat(9900));
        for body in [
            "user|a|replication|database||",
            "user|a|devral.gate|x||",
            "user|||",
            "a|b||",
            "user|a|",
            "user|a|b||",
            "",
            &long,
        ] {
            assert_eq!(read(0, body), None, "{body}");
        }
    }

    #[test]
    fn refuses_the_rest() {
        assert_eq!(classify(*b"GET / HT"), Err(Fatal::Garbage));
        assert_eq!(classify([0; 8]), Err(Fatal::Garbage));
        assert_eq!(
            classify([0, 0, 0x27, 0x11, 0, 3, 0, 0]),
            Err(Fatal::Garbage)
        );
        assert_eq!(classify([0, 0, 0, 9, 4, 210, 22, 47]), Err(Fatal::Garbage));
        assert_eq!(
            classify([0, 0, 1, 40, 0, 2, 0, 0]),
            Err(Fatal::Protocol { major: 2, minor: 0 })
        );
    }
}
