//! Writers that keep a stack busy while a test changes it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::thread::JoinHandle;
use std::time::Duration;

use crate::support::{Stack, eventually, http};

const WRITERS: usize = 4;
const MOST_WRITES: u64 = 100_000;

/// Write `n` and what became of it.
pub type Answer = (u64, Result<(), String>);

pub struct Load {
    stop: Arc<AtomicBool>,
    begun: Arc<AtomicU64>,
    writers: Vec<JoinHandle<Vec<Answer>>>,
}

impl Load {
    /// Lends book 1, 2, 3... through the distributor.
    pub fn loans(stack: &Stack) -> Self {
        Self::start(stack, |address, book| {
            let body = format!(r#"{{"book_id":{book},"member_id":1,"branch_id":1}}"#);
            post(address, "/loans", &body, 201)
        })
    }

    pub fn start(stack: &Stack, write: fn(SocketAddr, u64) -> Result<(), String>) -> Self {
        let address = stack.published("distributor", 8080);
        let (stop, begun) = (
            Arc::new(AtomicBool::new(false)),
            Arc::new(AtomicU64::new(0)),
        );
        let writer = |_| {
            let (stop, begun) = (stop.clone(), begun.clone());
            std::thread::spawn(move || {
                let mut answers = Vec::new();
                while !stop.load(Ordering::Relaxed) && begun.load(Ordering::Relaxed) < MOST_WRITES {
                    let n = begun.fetch_add(1, Ordering::Relaxed) + 1;
                    answers.push((n, write(address, n)));
                    std::thread::sleep(Duration::from_millis(30));
                }
                answers
            })
        };
        let writers = (0..WRITERS).map(writer).collect();
        let load = Self {
            stop,
            begun,
            writers,
        };
        load.go_on();
        load
    }

    /// Returns once some more writes have been answered.
    pub fn go_on(&self) {
        let target = self.begun.load(Ordering::Relaxed) + 5 * WRITERS as u64;
        eventually("writes go on", || {
            (self.begun.load(Ordering::Relaxed) >= target).then_some(())
        });
    }

    pub fn finish(mut self) -> Vec<Answer> {
        self.go_on();
        self.stop.store(true, Ordering::Relaxed);
        self.writers
            .drain(..)
            .flat_map(|writer| writer.join().expect("a writer ends"))
            .collect()
    }

    /// Asserts that no write failed, and returns how many there were.
    #[track_caller]
    pub fn finish_without_failure(self) -> usize {
        let answers = self.finish();
        let failed: Vec<_> = answers
            .iter()
            .filter(|(_, answer)| answer.is_err())
            .collect();
        assert!(
            failed.is_empty(),
            "{} of {} writes failed: {:?}",
            failed.len(),
            answers.len(),
            failed.first()
        );
        answers.len()
    }
}

impl Drop for Load {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::Relaxed);
    }
}

pub fn post(address: SocketAddr, path: &str, body: &str, success: u16) -> Result<(), String> {
    match http(
        address,
        "POST",
        path,
        &[("Content-Type", "application/json")],
        body,
    ) {
        Ok((status, _)) if status == success => Ok(()),
        other => Err(format!("{other:?}")),
    }
}
