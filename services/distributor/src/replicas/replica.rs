//! One replica: its health, its requests in flight and its kept-alive connections.

use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::net::TcpStream;
use tokio::sync::Notify;

use super::balance::{Candidate, Health};
use crate::affinity::Token;
use crate::lock;

pub struct Replica {
    pub address: SocketAddr,
    /// `None` without affinity.
    pub token: Option<Token>,
    pub check_now: Notify,
    state: Mutex<State>,
}

struct State {
    health: Health,
    drained: bool,
    in_flight: usize,
    /// Oldest first. Empty unless in rotation: a replica that is leaving is about to close them.
    idle: VecDeque<(TcpStream, Instant)>,
}

impl State {
    fn in_rotation(&self) -> bool {
        self.health == Health::Ready && !self.drained
    }
}

impl Replica {
    pub fn new(address: SocketAddr, token: Option<Token>, health: Health) -> Self {
        Self {
            address,
            token,
            check_now: Notify::new(),
            state: Mutex::new(State {
                health,
                drained: false,
                in_flight: 0,
                idle: VecDeque::new(),
            }),
        }
    }

    pub fn in_rotation(&self) -> bool {
        lock(&self.state).in_rotation()
    }

    pub fn in_flight(&self) -> usize {
        lock(&self.state).in_flight
    }

    pub fn health(&self) -> Health {
        lock(&self.state).health
    }

    pub fn answers_to(&self, cookie: Option<Token>) -> bool {
        cookie.is_some() && cookie == self.token
    }

    pub fn candidate(&self, tried: bool, cookie: Option<Token>) -> Option<Candidate> {
        let state = lock(&self.state);
        (!state.drained).then(|| Candidate {
            health: state.health,
            tried,
            wanted: self.answers_to(cookie),
            in_flight: state.in_flight,
        })
    }

    pub fn set_health(&self, health: Health, reason: impl std::fmt::Display) {
        if self.change(|state| std::mem::replace(&mut state.health, health)) != health {
            tracing::info!("{} is {health:?}: {reason}", self.address);
        }
    }

    pub fn set_drained(&self, drained: bool) {
        self.change(|state| state.drained = drained);
    }

    fn change<T>(&self, change: impl FnOnce(&mut State) -> T) -> T {
        let mut state = lock(&self.state);
        let result = change(&mut state);
        if !state.in_rotation() {
            state.idle.clear();
        }
        result
    }

    /// The most recently used connection that is younger than `max_idle` and still open.
    pub fn reuse(&self, max_idle: Duration) -> Option<TcpStream> {
        let mut state = lock(&self.state);
        while let Some((stream, since)) = state.idle.pop_back() {
            // No system call, unless the runtime has seen the socket become readable.
            let quiet = |read: std::io::Result<usize>| {
                read.is_err_and(|error| error.kind() == ErrorKind::WouldBlock)
            };
            if since.elapsed() < max_idle && quiet(stream.try_read(&mut [0])) {
                return Some(stream);
            }
        }
        None
    }

    pub fn close_idle(&self, max_idle: Duration) {
        let idle = &mut lock(&self.state).idle;
        let expired = idle.partition_point(|(_, since)| since.elapsed() >= max_idle);
        idle.drain(..expired);
    }
}

/// One request in flight on a replica, from being chosen to the last byte of the response.
pub struct Lease {
    pub replica: Arc<Replica>,
}

impl Lease {
    pub fn new(replica: Arc<Replica>) -> Self {
        lock(&replica.state).in_flight += 1;
        Self { replica }
    }

    /// Ends the request, and keeps its connection for another.
    pub fn keep_alive(self, stream: TcpStream) {
        let mut state = lock(&self.replica.state);
        if state.in_rotation() {
            state.idle.push_back((stream, Instant::now()));
        }
    }
}

impl Drop for Lease {
    fn drop(&mut self) {
        lock(&self.replica.state).in_flight -= 1;
    }
}
