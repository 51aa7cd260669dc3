//! A connection to PostgreSQL, and the gate's own requests on it.

use std::io;

use devral_link::Stream;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use crate::{
    routing::Target,
    wire::message::{HEADER, length},
};

/// The most that the gate reads in answer to a login, or to requests of its own.
const ANSWER_LIMIT: usize = 8 << 20;

/// A server that has answered the startup packet.
pub struct Backend {
    pub target: Target,
    pub server: Stream,
    /// That answer, which the client has yet to see.
    pub answer: Vec<u8>,
}

impl Backend {
    /// Sends `count` requests, and returns all that answers them. It fails if the term ends first.
    pub async fn exchange(&mut self, requests: &[u8], count: usize) -> io::Result<Vec<u8>> {
        let (mut reader, mut writer) = tokio::io::split(&mut self.server);
        let read = async {
            let mut answers: Vec<u8> = Vec::new();
            for _ in 0..count {
                while receive(&mut reader, &mut answers).await?[0] != b'Z' {}
            }
            Ok(answers)
        };
        let both = async { tokio::try_join!(read, send(&mut writer, requests)) };
        let done = self.target.tenure.deposed.run_until_cancelled(both).await;
        Ok(done.ok_or(io::ErrorKind::ConnectionAborted)??.0)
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

pub async fn send(server: &mut (impl AsyncWrite + Unpin), bytes: &[u8]) -> io::Result<()> {
    server.write_all(bytes).await?;
    server.flush().await
}
