//! The gate's backends, within the connection limit. `book`, `dispatch` and `census` decide, and
//! `keeper` does what needs a clock or the network.

mod book;
mod census;
mod dispatch;
mod keeper;
#[cfg(test)]
mod tests;

use std::{
    net::IpAddr,
    sync::{Mutex, MutexGuard},
    task::{Context, Poll},
    time::{Duration, Instant},
};

use devral_cluster::sharing::GateStatus;

use super::Backend;
use crate::{config::Config, lock::lock, metrics::METRICS};
use book::Book;
pub use book::{Grant, Reason};
pub(super) use keeper::keep;

pub struct Pool {
    book: Mutex<Book<Box<Backend>>>,
    /// Otherwise there are no more clients than the limit, and each keeps its backend.
    pub shares: bool,
    pub shuffles: bool,
    limit: usize,
    queue_timeout: Duration,
    hold_timeout: Duration,
}

impl Pool {
    pub fn new(config: &Config) -> Self {
        let shares: bool = config.shares();
        // The primary says what a gate that shares may have.
        let allowed: usize = if shares { 0 } else { config.limit };
        Self {
            book: Mutex::new(Book::new(config.limit, allowed, config.shuffles)),
            shares,
            shuffles: config.shuffles,
            limit: config.limit,
            queue_timeout: config.queue_timeout,
            hold_timeout: config.hold_timeout,
        }
    }

    fn book(&self) -> MutexGuard<'_, Book<Box<Backend>>> {
        lock(&self.book)
    }

    /// `cap` is the role's own connection limit.
    pub fn join(
        &self,
        role: &str,
        database: &[u8],
        cap: Option<usize>,
        address: IpAddr,
    ) -> Seat<'_> {
        let cap: Option<usize> = cap.filter(|_| self.shares);
        Seat {
            pool: self,
            key: self
                .book()
                .join(role, database, cap, address, Instant::now()),
            asked: None,
            reason: Some(Reason::RUNNING),
        }
    }

    /// Such a client takes a backend before it has shown a password, so all of them get only half.
    pub fn join_relayed(&self, address: IpAddr) -> Seat<'_> {
        // No database has such a name, so no other client shares the group.
        self.join("(relayed)", b"\0", Some(self.limit.div_ceil(2)), address)
    }

    pub fn status(&self, clients: usize, client_limit: usize) -> GateStatus {
        let book = self.book();
        let (backends, backend_limit) = book.backends();
        GateStatus {
            clients,
            client_limit,
            backends,
            backend_limit,
            waiting: book.waiting(),
            holders: book.holders(None),
        }
    }
}

/// One client's place in the pool, until it is dropped.
pub struct Seat<'a> {
    pool: &'a Pool,
    key: usize,
    asked: Option<Instant>,
    /// What the book has.
    reason: Option<Reason>,
}

impl Seat<'_> {
    /// Joins the queue, and waits there. An error says who holds the backends.
    pub fn poll_slot(
        &mut self,
        context: &mut Context,
    ) -> Poll<Result<Grant<Box<Backend>>, String>> {
        let (mut book, now) = (self.pool.book(), Instant::now());
        let asked: Instant = *self.asked.get_or_insert_with(|| {
            book.ask(self.key, now);
            now
        });
        let Some(answer) = book.answer(self.key, context.waker()) else {
            return Poll::Pending;
        };
        (self.asked, self.reason) = (None, Some(Reason::RUNNING));
        if asked < now {
            METRICS.queue_wait.observe((now - asked).as_secs_f64());
        }
        Poll::Ready(answer)
    }

    /// PostgreSQL has refused its backend over a limit. It goes back to the head of the queue.
    pub fn wait_again(&mut self) {
        let now = Instant::now();
        self.pool.book().ask_again(self.key, now);
        self.asked = Some(now);
    }

    pub fn holds_for(&mut self, reason: Option<Reason>) {
        if std::mem::replace(&mut self.reason, reason) != reason {
            self.pool.book().holds_for(self.key, reason);
        }
    }

    /// Whether any client waits for a backend.
    pub fn is_wanted(&self) -> bool {
        self.pool.book().waiting() > 0
    }

    pub fn park(&mut self, backend: Box<Backend>) {
        self.pool.book().park(self.key, backend, Instant::now());
    }

    pub fn reclaim(&mut self) -> Option<Box<Backend>> {
        self.reason = Some(Reason::RUNNING);
        self.pool.book().reclaim(self.key)
    }

    pub fn stop_waiting(&mut self) {
        if self.asked.is_some() {
            self.release();
        }
    }

    /// Gives up its slot, or its place in the queue.
    pub fn release(&mut self) {
        self.asked = None;
        self.pool.book().release(self.key, Instant::now());
    }
}

impl Drop for Seat<'_> {
    fn drop(&mut self) {
        self.pool.book().leave(self.key, Instant::now());
    }
}
