//! Parses the head of a replica's response.

use std::mem::MaybeUninit;

use bytes::{Buf, Bytes};
use hyper::StatusCode;
use hyper::header::{
    CONNECTION, CONTENT_LENGTH, HeaderMap, HeaderName, HeaderValue, TRANSFER_ENCODING, UPGRADE,
};

use super::framing::Framing;
use super::hop::{is_hop_by_hop, tokens};
use crate::refusal::Refusal::{self, BadResponse};

const MAX_HEADERS: usize = 128;

/// What the request was for, which decides whether a body follows the head.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Asked {
    Content,
    HeadOnly,
    WebSocket,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Head {
    pub status: StatusCode,
    pub framing: Framing,
    /// The connection can take another request after this response.
    pub keep_alive: bool,
}

/// Takes a final head off the front of `input`, if one is whole, skipping interim ones. The headers
/// for the client go into `headers`, and share `input`'s memory.
pub fn parse(
    input: &mut Bytes,
    asked: Asked,
    headers: &mut HeaderMap,
) -> Result<Option<Head>, Refusal> {
    loop {
        let mut fields = [const { MaybeUninit::uninit() }; MAX_HEADERS];
        let mut response = httparse::Response::new(&mut []);
        let parsed = httparse::ParserConfig::default()
            .parse_response_with_uninit_headers(&mut response, input, &mut fields)
            .map_err(|_| BadResponse)?;
        let httparse::Status::Complete(length) = parsed else {
            return Ok(None);
        };
        let status = response.code.and_then(|code| code.try_into().ok());
        let status: StatusCode = status.ok_or(BadResponse)?;
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            input.advance(length);
            continue;
        }
        headers.clear();
        let head = Hop::sort(&response, input, headers)?.head(status, asked, headers);
        input.advance(length);
        return head.map(Some);
    }
}

/// What a head says about its own connection.
struct Hop {
    length: Option<u64>,
    chunked: bool,
    keep_alive: bool,
}

impl Hop {
    fn sort(
        response: &httparse::Response<'_, '_>,
        input: &Bytes,
        headers: &mut HeaderMap,
    ) -> Result<Self, Refusal> {
        let mut hop = Self {
            length: None,
            chunked: false,
            keep_alive: response.version == Some(1),
        };
        let mut listed = Vec::new();
        for &httparse::Header { name, value } in response.headers.iter() {
            let name = HeaderName::from_bytes(name.as_bytes()).map_err(|_| BadResponse)?;
            if name == CONTENT_LENGTH {
                let length = decimal(value).ok_or(BadResponse)?;
                match hop.length.replace(length) {
                    None => {}
                    Some(earlier) if earlier == length => continue,
                    Some(_) => return Err(BadResponse),
                }
            } else if name == TRANSFER_ENCODING {
                if !value.eq_ignore_ascii_case(b"chunked") {
                    return Err(BadResponse);
                }
                hop.chunked = true;
            } else if name == CONNECTION {
                for token in tokens(value) {
                    if token.eq_ignore_ascii_case(b"close") {
                        hop.keep_alive = false;
                    } else if !token.eq_ignore_ascii_case(b"keep-alive") {
                        listed.extend(HeaderName::from_bytes(token));
                    }
                }
            }
            if !is_hop_by_hop(&name) {
                let value = HeaderValue::from_maybe_shared(input.slice_ref(value));
                headers.append(name, value.map_err(|_| BadResponse)?);
            }
        }
        for name in listed {
            headers.remove(name);
        }
        Ok(hop)
    }

    fn head(
        self,
        status: StatusCode,
        asked: Asked,
        headers: &mut HeaderMap,
    ) -> Result<Head, Refusal> {
        if self.chunked && self.length.is_some() {
            return Err(BadResponse);
        }
        let framing = match status {
            StatusCode::SWITCHING_PROTOCOLS if asked == Asked::WebSocket => {
                headers.insert(CONNECTION, HeaderValue::from_static("upgrade"));
                headers.insert(UPGRADE, HeaderValue::from_static("websocket"));
                Framing::Length(0)
            }
            StatusCode::SWITCHING_PROTOCOLS => return Err(BadResponse),
            StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED => Framing::Length(0),
            _ if asked == Asked::HeadOnly => Framing::Length(0),
            _ if self.chunked => Framing::ChunkSize,
            _ => self.length.map_or(Framing::UntilClose, Framing::Length),
        };
        Ok(Head {
            status,
            framing,
            keep_alive: self.keep_alive && framing != Framing::UntilClose,
        })
    }
}

/// Digits only: `parse` alone would take a sign.
fn decimal(text: &[u8]) -> Option<u64> {
    text.first().filter(|first| first.is_ascii_digit())?;
    str::from_utf8(text).ok()?.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str, asked: Asked) -> Result<Option<(Framing, bool)>, Refusal> {
        let mut input = Bytes::from(text.replace('|', "\r\n"));
        let head = parse(&mut input, asked, &mut HeaderMap::new())?;
        Ok(head.map(|head| (head.framing, head.keep_alive)))
    }

    #[test]
    fn the_head_decides_where_the_body_ends_and_whether_the_connection_is_kept() {
        use Framing::*;
        for (text, expected) in [
            ("HTTP/1.1 200 OK|Content-Length: 5||", (Length(5), true)),
            ("HTTP/1.0 200 OK|Content-Length: 5||", (Length(5), false)),
            (
                "HTTP/1.1 200 OK|Transfer-Encoding: Chunked||",
                (ChunkSize, true),
            ),
            ("HTTP/1.1 200 OK||", (UntilClose, false)),
            ("HTTP/1.1 304 |Content-Length: 5||", (Length(0), true)),
            ("HTTP/1.1 204 |Connection: x, Close||", (Length(0), false)),
            ("HTTP/1.1 103 |Link: a||HTTP/1.1 204 ||", (Length(0), true)),
        ] {
            assert_eq!(read(text, Asked::Content), Ok(Some(expected)), "{text}");
        }
        let text = "HTTP/1.1 200 OK|Content-Length: 5||";
        assert_eq!(read(text, Asked::HeadOnly), Ok(Some((Length(0), true))));
        assert_eq!(read("HTTP/1.1 200 OK|Conte", Asked::Content), Ok(None));
    }

    #[test]
    fn a_response_whose_end_is_in_doubt_is_refused() {
        for text in [
            "HTTP/1.1 200 OK|Content-Length: 5|Content-Length: 6||",
            "HTTP/1.1 200 OK|Content-Length: +5||",
            "HTTP/1.1 200 OK|Content-Length: 5|Transfer-Encoding: chunked||",
            "HTTP/1.1 200 OK|Transfer-Encoding: gzip||",
            "HTTP/1.1 101 Switching Protocols|Upgrade: h2c||",
            "SSH-2.0|",
        ] {
            assert_eq!(read(text, Asked::Content), Err(BadResponse), "{text}");
        }
    }
}
