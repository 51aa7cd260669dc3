//! Writes a client's request again, for a replica.

use std::io::Write;

use hyper::header::{CONNECTION, CONTENT_LENGTH, HOST, HeaderMap, TRANSFER_ENCODING, UPGRADE};
use hyper::http::request::Parts;
use hyper::{Method, Version};

use super::hop::{connection_lists, is_hop_by_hop};
use super::response::Asked;
use crate::config::Config;
use crate::refusal::Refusal;

pub struct Outgoing {
    /// The head; a small body is added to it.
    pub bytes: Vec<u8>,
    pub asked: Asked,
    /// Acting on it twice is the same as acting on it once.
    pub repeatable: bool,
}

impl Outgoing {
    /// `length` is the body's, or `None` if it is chunked. The framing headers are written from it
    /// and never copied, so a replica cannot disagree with hyper about where the request ends.
    pub fn new(
        request: &Parts,
        length: Option<u64>,
        peer: &str,
        config: &Config,
    ) -> Result<Self, Refusal> {
        let headers = &request.headers;
        if request.method == Method::CONNECT {
            return Err(Refusal::Connect);
        }
        let host = host(request, config)?;
        let target = request
            .uri
            .path_and_query()
            .map_or("/", |path| path.as_str());

        let mut head = HeadWriter(Vec::with_capacity(512));
        head.put(&[request.method.as_str().as_bytes(), b" ", target.as_bytes()]);
        head.put(&[b" HTTP/1.1\r\n"]);
        head.field("host", host);
        let has_connection = headers.contains_key(CONNECTION);
        for (name, value) in headers {
            let dropped = match name.as_str() {
                "host" | "content-length" | "expect" | "x-forwarded-for" => true,
                name if claims_origin(name) && !config.trust_forwarded => true,
                text => is_hop_by_hop(name) || has_connection && connection_lists(headers, text),
            };
            if !dropped {
                head.field(name.as_str(), value.as_bytes());
            }
        }
        head.forwarded(config.trust_forwarded.then_some(headers), peer, host);
        head.framing(headers, length)?;

        let asked = if has_connection && length == Some(0) && wants_websocket(request) {
            head.put(&[b"connection: upgrade\r\nupgrade: websocket\r\n"]);
            Asked::WebSocket
        } else if request.method == Method::HEAD {
            Asked::HeadOnly
        } else {
            Asked::Content
        };
        head.put(&[b"\r\n"]);
        Ok(Self {
            bytes: head.0,
            asked,
            repeatable: request.method.is_idempotent() || has_idempotency_key(headers),
        })
    }
}

fn host<'a>(request: &'a Parts, config: &'a Config) -> Result<&'a [u8], Refusal> {
    let mut hosts = request.headers.get_all(HOST).into_iter();
    match (request.uri.authority(), hosts.next(), hosts.next()) {
        (_, _, Some(_)) => Err(Refusal::Host),
        (Some(authority), _, _) => Ok(authority.as_str().as_bytes()),
        (_, Some(host), _) => Ok(host.as_bytes()),
        _ if request.version == Version::HTTP_10 => Ok(config.checks.host.as_str().as_bytes()),
        _ => Err(Refusal::Host),
    }
}

/// WSGI and CGI servers read `_` as `-`, so that spelling counts too.
fn claims_origin(name: &str) -> bool {
    match name.as_bytes() {
        [b'x', b'-' | b'_', rest @ ..] => {
            rest.starts_with(b"forwarded") || matches!(rest, b"real-ip" | b"real_ip")
        }
        name => name == b"forwarded",
    }
}

fn has_idempotency_key(headers: &HeaderMap) -> bool {
    headers
        .get("idempotency-key")
        .is_some_and(|key| !key.is_empty())
}

/// No other upgrade is passed on: h2c would carry requests past the private paths.
fn wants_websocket(request: &Parts) -> bool {
    let protocol = request.headers.get(UPGRADE);
    protocol.is_some_and(|name| name.as_bytes().eq_ignore_ascii_case(b"websocket"))
        && connection_lists(&request.headers, "upgrade")
        && request.version == Version::HTTP_11
}

struct HeadWriter(Vec<u8>);

impl HeadWriter {
    #[inline]
    fn put(&mut self, pieces: &[&[u8]]) {
        for piece in pieces {
            self.0.extend_from_slice(piece);
        }
    }

    #[inline]
    fn field(&mut self, name: &str, value: &[u8]) {
        self.put(&[name.as_bytes(), b": ", value, b"\r\n"]);
    }

    /// `trusted` holds the request's headers if it comes from a proxy whose word counts.
    fn forwarded(&mut self, trusted: Option<&HeaderMap>, peer: &str, host: &[u8]) {
        self.put(&[b"x-forwarded-for: "]);
        for earlier in trusted
            .iter()
            .flat_map(|all| all.get_all("x-forwarded-for"))
        {
            self.put(&[earlier.as_bytes(), b", "]);
        }
        self.put(&[peer.as_bytes(), b"\r\n"]);
        for (name, value) in [("x-forwarded-host", host), ("x-forwarded-proto", b"http")] {
            if !trusted.is_some_and(|all| all.contains_key(name)) {
                self.field(name, value);
            }
        }
    }

    fn framing(&mut self, headers: &HeaderMap, length: Option<u64>) -> Result<(), Refusal> {
        match length {
            Some(0) if !headers.contains_key(CONTENT_LENGTH) => {}
            Some(length) => {
                write!(self.0, "content-length: {length}\r\n").expect("a Vec takes every write");
            }
            None => {
                let mut codings = headers.get_all(TRANSFER_ENCODING).into_iter();
                if !codings.all(|coding| coding.as_bytes().eq_ignore_ascii_case(b"chunked")) {
                    return Err(Refusal::TransferCoding);
                }
                self.field("transfer-encoding", b"chunked");
            }
        }
        Ok(())
    }
}
