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
    /// What was last seen of its health.
    reason: String,
    drained: bool,
    in_flight: usize,
    /// Those of the requests in flight that are not meant to end.
    endless: usize,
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
                reason: "it has not been checked yet".to_owned(),
                drained: false,
                in_flight: 0,
                endless: 0,
                idle: VecDeque::new(),
            }),
        }
    }

    pub fn in_rotation(&self) -> bool {
        lock(&self.state).in_rotation()
    }

    /// The requests in flight that a drain waits for.
    pub fn unfinished(&self) -> usize {
        let state = lock(&self.state);
        state.in_flight - state.endless
    }

    /// Why it is out of rotation, if it is.
    pub fn objection(&self) -> Option<String> {
        let state = lock(&self.state);
        match state.health {
            Health::Ready => state.drained.then(|| "it is drained".to_owned()),
            _ => Some(state.reason.clone()),
        }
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
        let before: Health = self.change(|state| {
            state.reason = reason.to_string();
            std::mem::replace(&mut state.health, health)
        });
        if before != health {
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
    endless: bool,
}

impl Lease {
    pub fn new(replica: Arc<Replica>) -> Self {
        lock(&replica.state).in_flight += 1;
        Self {
            replica,
            endless: false,
        }
    }

    /// No drain waits for it from now on. It still counts in the balance.
    pub fn mark_endless(&mut self) {
        if !std::mem::replace(&mut self.endless, true) {
            lock(&self.replica.state).endless += 1;
        }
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
        let mut state = lock(&self.replica.state);
        state.in_flight -= 1;
        state.endless -= usize::from(self.endless);
    }
}
