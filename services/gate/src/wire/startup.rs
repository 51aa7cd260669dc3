//! A connection's first packet, which has a length but no tag.

use super::error::Fatal;

/// The length and the code.
pub const HEAD: usize = 8;
/// PostgreSQL's own limit.
const LENGTH_LIMIT: usize = 10_000;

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
