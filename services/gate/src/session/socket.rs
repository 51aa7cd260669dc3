//! Reads and writes that never wait. Reads go through one buffer, which all sessions share.

use std::{
    cell::RefCell,
    io,
    pin::Pin,
    task::{Context, Poll, ready},
};

use devral_link::Stream;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use super::state::State;

pub const BATCH: usize = 64 * 1024;

thread_local! {
    static BUFFER: RefCell<Vec<u8>> = RefCell::new(vec![0; BATCH]);
}

/// Gives one batch to `take`. False if the peer has closed.
pub fn poll_receive(
    context: &mut Context,
    stream: &mut Stream,
    most: usize,
    take: impl FnOnce(&[u8]),
) -> Poll<bool> {
    BUFFER.with_borrow_mut(|buffer| {
        let mut batch = ReadBuf::new(&mut buffer[..most.min(BATCH)]);
        let read: io::Result<()> = ready!(Pin::new(stream).poll_read(context, &mut batch));
        let is_open: bool = read.is_ok() && !batch.filled().is_empty();
        if is_open {
            take(batch.filled());
        }
        Poll::Ready(is_open)
    })
}

/// Ready once `bytes` is empty and flushed. After an error the rest is dropped.
pub fn poll_send(
    context: &mut Context,
    stream: &mut Stream,
    bytes: &mut Vec<u8>,
) -> Poll<io::Result<()>> {
    while !bytes.is_empty() {
        let written = ready!(Pin::new(&mut *stream).poll_write(context, bytes));
        bytes.drain(..*written.as_ref().unwrap_or(&bytes.len()));
        written?;
    }
    Pin::new(stream).poll_flush(context)
}

/// The client's socket. It can stop speaking, and still listen.
pub struct Client<'a> {
    stream: &'a mut Stream,
    pub speaks: bool,
    /// How much output has been dropped since it stopped listening.
    pub discarded: Option<usize>,
}

impl<'a> Client<'a> {
    pub fn new(stream: &'a mut Stream) -> Self {
        Self {
            stream,
            speaks: true,
            discarded: None,
        }
    }

    /// True once nothing waits to be sent.
    pub fn flush(&mut self, context: &mut Context, state: &mut State) -> bool {
        if let Some(discarded) = &mut self.discarded {
            *discarded += state.to_client.drain(..).len();
            return true;
        }
        let sent = poll_send(context, self.stream, &mut state.to_client);
        if let Poll::Ready(Err(_)) = sent {
            (self.speaks, self.discarded) = (false, Some(0));
        }
        sent.is_ready()
    }

    /// True if there was news.
    pub fn listen(&mut self, context: &mut Context, state: &mut State) -> bool {
        if !self.speaks || state.room() == 0 {
            return false;
        }
        let read = poll_receive(context, self.stream, state.room(), |batch| {
            state.client_sent(batch)
        });
        self.speaks = read != Poll::Ready(false);
        read.is_ready()
    }
}
