//! What the access log says of one request.

use std::fmt::{self, Display, Formatter};
use std::net::SocketAddr;
use std::time::{Duration, Instant, SystemTime};

use hyper::header::{HOST, HeaderName, USER_AGENT};
use hyper::{Request, StatusCode};
use percent_encoding::{AsciiSet, CONTROLS, percent_encode};

use crate::origin;

/// With these encoded, and all beyond ASCII, text is safe in JSON and on a terminal.
const ENCODED: &AsciiSet = &CONTROLS.add(b'"').add(b'\\');
/// Fields are cut, so that a full queue of lines has a known size.
const PATH_BYTES: usize = 1024;
const FIELD_BYTES: usize = 256;
/// nginx's status for a client that left before its response.
const CLIENT_LEFT: u16 = 499;

pub struct Entry {
    /// The last one that was tried.
    pub replica: Option<SocketAddr>,
    started: Instant,
    client: Text,
    method: Text,
    host: Text,
    path: Text,
    agent: Text,
}

impl Entry {
    /// For a client that is refused before it has sent a whole and valid head.
    pub fn unread(peer: &str) -> Self {
        Self {
            replica: None,
            started: Instant::now(),
            client: Text::new(peer, FIELD_BYTES),
            method: Text(None),
            host: Text(None),
            path: Text(None),
            agent: Text(None),
        }
    }

    /// The query is left out, since it often carries a secret.
    pub fn of<B>(request: &Request<B>, peer: &str, trust_forwarded: bool) -> Self {
        let header = |name: HeaderName| match request.headers().get(name) {
            Some(value) => Text::new(value, FIELD_BYTES),
            None => Text(None),
        };
        let forwarded: Option<&[u8]> =
            origin::address(request.headers()).filter(|_| trust_forwarded);
        Self {
            replica: None,
            started: Instant::now(),
            client: Text::new(forwarded.unwrap_or(peer.as_bytes()), FIELD_BYTES),
            method: Text::new(request.method().as_str(), FIELD_BYTES),
            host: match request.uri().authority() {
                Some(authority) => Text::new(authority.host(), FIELD_BYTES),
                None => header(HOST),
            },
            path: Text::new(request.uri().path(), PATH_BYTES),
            agent: header(USER_AGENT),
        }
    }

    /// Its line as of now. There is no `status` if the client left without one.
    pub fn line(&self, status: Option<StatusCode>) -> String {
        self.line_at(status, SystemTime::now(), self.started.elapsed())
    }

    fn line_at(&self, status: Option<StatusCode>, now: SystemTime, took: Duration) -> String {
        let Self {
            client,
            method,
            host,
            path,
            agent,
            ..
        } = self;
        let time = humantime::format_rfc3339_millis(now);
        let status: u16 = status.map_or(CLIENT_LEFT, u16::from);
        let seconds: f64 = took.as_secs_f64();
        let replica: Text = Text(self.replica.map(|address| address.to_string()));
        format!(
            "{{\"time\":\"{time}\",\"client\":{client},\"method\":{method},\"host\":{host},\
             \"path\":{path},\"status\":{status},\"seconds\":{seconds:.4},\
             \"replica\":{replica},\"agent\":{agent}}}\n"
        )
    }
}

/// Printable ASCII that needs no escape, shown as a JSON string or as null.
struct Text(Option<String>);

impl Text {
    fn new(bytes: impl AsRef<[u8]>, most: usize) -> Self {
        let bytes: &[u8] = bytes.as_ref();
        let kept: &[u8] = bytes.get(..most).unwrap_or(bytes);
        Self(Some(percent_encode(kept, ENCODED).collect()))
    }
}

impl Display for Text {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.0 {
            Some(text) => write!(f, "\"{text}\""),
            None => f.write_str("null"),
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_line_has_no_query_and_believes_only_a_trusted_proxys_own_entry() {
        let request = Request::get("/a?token=secret")
            .header("host", "shop.test")
            .header("x-forwarded-for", "198.51.100.1, 192.0.2.7")
            .body(())
            .unwrap();
        let line = |trusted| {
            let (now, took) = (SystemTime::UNIX_EPOCH, Duration::from_millis(12));
            Entry::of(&request, "192.0.2.1", trusted).line_at(Some(StatusCode::OK), now, took)
        };
        let expected = concat!(
            r#"{"time":"1970-01-01T00:00:00.000Z","client":"192.0.2.1","method":"GET","#,
            r#""host":"shop.test","path":"/a","status":200,"seconds":0.0120,"#,
            r#""replica":null,"agent":null}"#,
            "\n"
        );
        assert_eq!(line(false), expected);
        assert_eq!(line(true), expected.replace("192.0.2.1", "192.0.2.7"));
    }

    proptest! {
        #[test]
        fn any_bytes_become_one_short_printable_json_string(bytes: Vec<u8>) {
            let shown = Text::new(&bytes, 40).to_string();
            prop_assert!(shown.len() <= 3 * 40 + 2);
            prop_assert!(shown.bytes().all(|byte| (b' '..=b'~').contains(&byte)));
            let read: String = serde_json::from_str(&shown).unwrap();
            prop_assert_eq!(read, &shown[1..shown.len() - 1]);
        }
    }
}
