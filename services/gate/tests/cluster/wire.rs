//! A client that sends exactly the messages that a test gives it, and never retries.

use std::{net::SocketAddr, time::Duration};

use anyhow::{Context, Result, bail};
use postgres_protocol::authentication::sasl::{ChannelBinding, ScramSha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::TcpStream,
    time::timeout,
};

use crate::stack::PASSWORD;

const PATIENCE: Duration = Duration::from_secs(90);

pub struct Wire {
    socket: TcpStream,
    pub key: Vec<u8>,
}

pub fn frame(tag: u8, parts: &[&[u8]]) -> Vec<u8> {
    let body = parts.concat();
    [&[tag], &(body.len() as u32 + 4).to_be_bytes()[..], &body].concat()
}

pub fn query(sql: &str) -> Vec<u8> {
    frame(b'Q', &[sql.as_bytes(), b"\0"])
}

pub fn parse(name: &str, sql: &str) -> Vec<u8> {
    frame(b'P', &[name.as_bytes(), b"\0", sql.as_bytes(), &[0; 3]])
}

/// Bind and Execute.
pub fn execute(name: &str) -> Vec<u8> {
    [
        frame(b'B', &[b"\0", name.as_bytes(), &[0; 7]]),
        frame(b'E', &[&[0; 5]]),
    ]
    .concat()
}

/// Parse, Bind and Execute.
pub fn extended(sql: &str) -> Vec<u8> {
    [parse("", sql), execute("")].concat()
}

pub fn sync() -> Vec<u8> {
    frame(b'S', &[])
}

impl Wire {
    pub async fn connect(address: SocketAddr, more: &str) -> Result<Self> {
        let mut wire = Self {
            socket: TcpStream::connect(address).await?,
            key: Vec::new(),
        };
        let parameters = format!("user\0app\0{more}\0");
        wire.send(&frame(0, &[&[0, 3, 0, 0], parameters.as_bytes()])[1..])
            .await?;
        let mut scram = ScramSha256::new(PASSWORD.as_bytes(), ChannelBinding::unsupported());
        loop {
            let (tag, body) = wire.message().await?.context("closed")?;
            match (tag, body.get(3)) {
                (b'R', Some(10)) => {
                    let length = (scram.message().len() as u32).to_be_bytes();
                    wire.send(&frame(
                        b'p',
                        &[b"SCRAM-SHA-256\0", &length, scram.message()],
                    ))
                    .await?;
                }
                (b'R', Some(11)) => {
                    scram.update(&body[4..])?;
                    wire.send(&frame(b'p', &[scram.message()])).await?;
                }
                (b'R', Some(12)) => scram.finish(&body[4..])?,
                (b'K', _) => wire.key = body,
                (b'E', _) => bail!("{}", describe(tag, &body).unwrap_or_default()),
                (b'Z', _) => return Ok(wire),
                _ => {}
            }
        }
    }

    pub async fn send(&mut self, bytes: &[u8]) -> Result<()> {
        Ok(self.socket.write_all(bytes).await?)
    }

    async fn message(&mut self) -> Result<Option<(u8, Vec<u8>)>> {
        let Ok(tag) = timeout(PATIENCE, self.socket.read_u8()).await? else {
            return Ok(None);
        };
        let mut body = vec![0; self.socket.read_u32().await? as usize - 4];
        self.socket.read_exact(&mut body).await?;
        Ok(Some((tag, body)))
    }

    /// What comes up to a message with the tag `last`, or to the connection's end, in a word for each.
    pub async fn until(&mut self, last: u8) -> Result<String> {
        let mut words: Vec<String> = Vec::new();
        loop {
            let Some((tag, body)) = self.message().await? else {
                words.push("closed".into());
                break;
            };
            words.extend(describe(tag, &body));
            if tag == last {
                break;
            }
        }
        Ok(words.join(", "))
    }

    pub async fn answer(&mut self) -> Result<String> {
        self.until(b'Z').await
    }

    pub async fn ask(&mut self, sql: &str) -> Result<String> {
        self.send(&query(sql)).await?;
        self.answer().await
    }

    /// Whether nothing has come that has not been read.
    pub fn is_silent(&self) -> bool {
        self.socket.try_read(&mut [0]).is_err()
    }

    /// Returns once the gate has dealt with the request.
    pub async fn cancel(&self) -> Result<()> {
        let mut socket = TcpStream::connect(self.socket.peer_addr()?).await?;
        socket
            .write_all(&frame(0, &[&[4, 210, 22, 46], &self.key])[1..])
            .await?;
        socket.read_to_end(&mut Vec::new()).await?;
        Ok(())
    }
}

/// A row is its first value in brackets, and a ReadyForQuery its status.
fn describe(tag: u8, body: &[u8]) -> Option<String> {
    let text = |bytes: &[u8]| {
        String::from_utf8_lossy(bytes)
            .replace('\0', " ")
            .trim()
            .to_owned()
    };
    let field = |name: u8| {
        body.split(|&byte| byte == 0)
            .find_map(|field| field.strip_prefix(&[name]).map(text))
    };
    Some(match tag {
        b'T' | b'N' => return None,
        b'D' => {
            let length = i32::from_be_bytes(body.get(2..6)?.try_into().ok()?).max(0) as usize;
            format!("[{}]", text(&body[6..6 + length.min(80)]))
        }
        b'C' | b'Z' => text(body),
        b'y' if body[0] == b'p' => format!("pins {}", body[1]),
        b'y' if body[0] == b'c' => {
            format!("committing {}", text(body.get(14..).unwrap_or_default()))
                .trim()
                .into()
        }
        b'y' if body[0] == b'f' => format!("shape {}", u8::from(body[1..] != [0; 4])),
        b'y' => format!("report {}", char::from(body[0])),
        b'S' => format!("({})", text(body)),
        b'E' => format!("{} {}", field(b'V')?, field(b'C')?),
        _ => char::from(tag).into(),
    })
}
