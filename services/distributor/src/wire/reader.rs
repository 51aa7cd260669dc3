//! A connection to a replica, and the bytes read from it that nothing has used yet.

use std::pin::pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::HeaderMap;
use tokio::io::AsyncReadExt;
use tokio::net::TcpStream;

use super::response::{self, Asked, Head};
use crate::refusal::Refusal;

/// The longest head, chunk line or trailer that a replica may send.
const MAX_UNREAD: usize = 64 << 10;
const HEAD_READ: usize = 16 << 10;

pub struct Reader {
    pub stream: TcpStream,
    pub unread: Bytes,
}

impl Reader {
    pub fn new(stream: TcpStream) -> Self {
        Self {
            stream,
            unread: Bytes::new(),
        }
    }

    /// Reads up to `size` more bytes; `false` at the end of the stream. Memory is taken only when
    /// there is something to put in it, so a waiting connection holds none.
    pub fn poll_fill(&mut self, cx: &mut Context<'_>, size: usize) -> Poll<Result<bool, Refusal>> {
        if self.unread.len() > MAX_UNREAD {
            return Poll::Ready(Err(Refusal::BadResponse));
        }
        ready!(self.stream.poll_read_ready(cx)).map_err(|_| Refusal::ReplicaClosed)?;
        let mut buffer = BytesMut::with_capacity(self.unread.len() + size);
        buffer.extend_from_slice(&self.unread);
        let read = ready!(pin!(self.stream.read_buf(&mut buffer)).poll(cx));
        self.unread = buffer.freeze();
        Poll::Ready(read.map(|bytes| bytes > 0).or(Err(Refusal::ReplicaClosed)))
    }

    pub fn poll_head(
        &mut self,
        cx: &mut Context<'_>,
        asked: Asked,
        headers: &mut HeaderMap,
    ) -> Poll<Result<Head, Refusal>> {
        while ready!(self.poll_fill(cx, HEAD_READ))? {
            if let Some(head) = response::parse(&mut self.unread, asked, headers)? {
                return Poll::Ready(Ok(head));
            }
        }
        Poll::Ready(Err(Refusal::ReplicaClosed))
    }
}
