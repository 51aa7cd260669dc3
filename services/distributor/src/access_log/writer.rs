//! Writes lines on a thread of its own, so that a slow reader costs lines and never a request.

use std::io::{self, Write};
use std::time::Duration;

use hyper::StatusCode;
use tokio::sync::{mpsc, oneshot};
use tokio::time::timeout;

use super::entry::Entry;
use crate::metrics::METRICS;

const QUEUED_LINES: usize = 4096;
const LINES_A_WRITE: usize = 128;
/// How long a distributor that is stopping waits for the reader.
const LAST_WAIT: Duration = Duration::from_secs(1);

pub struct AccessLog(mpsc::Sender<Message>);

enum Message {
    Line(String),
    /// Dropped once all before it is written.
    Mark(oneshot::Sender<()>),
}

impl AccessLog {
    pub fn start() -> Self {
        let (sender, queue) = mpsc::channel(QUEUED_LINES);
        std::thread::spawn(move || keep_writing(queue));
        Self(sender)
    }

    pub fn write(&self, entry: &Entry, status: Option<StatusCode>) {
        match self.0.try_reserve() {
            Ok(place) => place.send(Message::Line(entry.line(status))),
            Err(_) => METRICS.dropped_lines.inc(),
        }
    }

    pub async fn flush(&self) {
        let (mark, reached) = oneshot::channel();
        let written = async {
            let _either_way = self.0.send(Message::Mark(mark)).await;
            reached.await
        };
        let _on_time = timeout(LAST_WAIT, written).await;
    }
}

fn keep_writing(mut queue: mpsc::Receiver<Message>) {
    let mut batch: Vec<Message> = Vec::new();
    while queue.blocking_recv_many(&mut batch, LINES_A_WRITE) > 0 {
        let (mut lines, mut marks): (Vec<String>, Vec<oneshot::Sender<()>>) = Default::default();
        for message in batch.drain(..) {
            match message {
                Message::Line(line) => lines.push(line),
                Message::Mark(mark) => marks.push(mark),
            }
        }
        if io::stdout().write_all(lines.concat().as_bytes()).is_err() {
            METRICS.dropped_lines.inc_by(lines.len() as u64);
        }
    }
}
