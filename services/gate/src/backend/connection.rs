//! A connection to PostgreSQL, and the gate's own requests on it.

use std::{
    io,
    pin::Pin,
    task::{Context, Waker},
    time::Duration,
};

use devral_link::Stream;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, ReadBuf, copy, sink},
    time::timeout,
};

use crate::{
    routing::Target,
    wire::{
        command::Shelf,
        error::{is_farewell, is_last},
        message::{HEADER, Message, frame, length},
        module::{Build, Identity, Report},
    },
};

/// The most that the gate reads in answer to a login, or to requests of its own.
const ANSWER_LIMIT: usize = 8 << 20;
/// For an idle backend to end. PostgreSQL counts it until then.
const CLOSING: Duration = Duration::from_secs(2);

/// A server that has answered the startup packet.
pub struct Backend {
    pub target: Target,
    pub server: Stream,
    /// That answer, which the client has yet to see.
    pub answer: Vec<u8>,
    /// Empty unless the gate has logged in.
    pub hello: Option<(Identity, Build)>,
    /// For cancel requests.
    pub key: Vec<u8>,
    pub shelf: Shelf,
    /// It has state that cannot be cleared, although its session does not need that.
    pub is_worn: bool,
}

impl Backend {
    /// Sends a request, and returns its answer. It fails if the backend is ended from outside, or the term ends.
    pub async fn exchange(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.converse(request, true).await
    }

    /// The same for a request that starts with a handover. What comes before that is dropped.
    pub async fn hand_over(&mut self, request: &[u8]) -> io::Result<Vec<u8>> {
        self.converse(request, false).await
    }

    async fn converse(&mut self, request: &[u8], mut has_begun: bool) -> io::Result<Vec<u8>> {
        let talk = async {
            send(&mut self.server, request).await?;
            // Nothing follows the answer, but for the backend's last words.
            let (mut server, mut answer) = (BufReader::new(&mut self.server), Vec::new());
            loop {
                let message = Message(receive(&mut server, &mut answer).await?);
                if is_farewell(message) {
                    return Err(io::ErrorKind::ConnectionAborted.into());
                } else if is_last(message) || (has_begun && message.tag() == b'Z') {
                    return Ok(answer);
                } else if Report::read(message) == Some(Report::Handover) {
                    (has_begun, answer) = (true, Vec::new());
                }
            }
        };
        let done = self.target.tenure.deposed.run_until_cancelled(talk).await;
        done.ok_or(io::ErrorKind::ConnectionAborted)?
    }

    /// Whether an idle backend can go to another client. One that has spoken or closed cannot.
    pub fn is_sound(&mut self) -> bool {
        let (mut context, mut byte) = (Context::from_waker(Waker::noop()), [0]);
        let read = Pin::new(&mut self.server).poll_read(&mut context, &mut ReadBuf::new(&mut byte));
        read.is_pending() && !self.is_worn && !self.target.tenure.deposed.is_cancelled()
    }

    /// Ends an idle backend.
    pub async fn close(mut self: Box<Self>) {
        let end = async {
            send(&mut self.server, &frame(b'X', &[])).await?;
            copy(&mut self.server, &mut sink()).await
        };
        let _gone_anyway =
            timeout(CLOSING, self.target.tenure.deposed.run_until_cancelled(end)).await;
    }
}

/// Adds one message to `answers` and returns it. Nothing past it is read.
pub async fn receive<'a>(
    server: &mut (impl AsyncRead + Unpin),
    answers: &'a mut Vec<u8>,
) -> io::Result<&'a [u8]> {
    let start: usize = answers.len();
    answers.resize(start + HEADER, 0);
    server.read_exact(&mut answers[start..]).await?;
    let end = length(&answers[start..]).map(|length| start + length);
    answers.resize(
        end.filter(|&end| end <= ANSWER_LIMIT)
            .ok_or(io::ErrorKind::InvalidData)?,
        0,
    );
    server.read_exact(&mut answers[start + HEADER..]).await?;
    Ok(&answers[start..])
}

pub async fn send(peer: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    peer.write_all(bytes).await?;
    peer.flush().await
}
