//! What one client's connection is waiting for, and when it has waited too long.

use std::net::IpAddr;
use std::sync::{Mutex, MutexGuard};
use std::task::Waker;
use std::time::Duration;

use crate::access_log::Entry;
use crate::config::Timeouts;
use crate::lock;
use crate::relay::Relay;
use crate::wire::Reader;

pub const SWEEP_INTERVAL: Duration = Duration::from_millis(250);
/// A body must deliver this much in each client timeout, so that a trickle cannot hold a place.
const BODY_STRIDE: usize = 1024;
/// After this long, a client that is idle or slow with a body may lose its place to a new one.
const COURTESY: Duration = Duration::from_secs(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    /// Waiting for the client to finish a request's head.
    Head,
    /// Waiting for the client's body.
    Receiving,
    /// Waiting for a replica.
    Waiting,
    Responding,
    /// hyper has the whole response, and the socket may not.
    Flushing,
    Idle,
    WebSocket,
    /// Finished, and discarding what the client still sends.
    Closing,
}

/// An order to a connection from outside its task.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    TimeOut,
    MakeRoom,
    Stop,
}

pub struct Session {
    pub id: u64,
    /// The client's address, as `X-Forwarded-For` gives it.
    pub peer: String,
    state: Mutex<State>,
}

pub struct State {
    pub progress: Progress,
    /// A response's body that goes to the client's socket without passing through hyper.
    pub relay: Option<Box<Relay>>,
    /// The replica's end of an accepted WebSocket.
    pub websocket: Option<Reader>,
    /// The request that has yet to be logged. It is kept here because its future may be dropped.
    pub entry: Option<Box<Entry>>,
    order: Option<Order>,
    task: Option<Waker>,
}

impl Session {
    pub fn new(id: u64, peer: IpAddr) -> Self {
        Self {
            id,
            peer: peer.to_string(),
            state: Mutex::new(State {
                progress: Progress::new(Phase::Head),
                relay: None,
                websocket: None,
                entry: None,
                order: None,
                task: None,
            }),
        }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn enter(&self, phase: Phase) {
        let progress = &mut self.state().progress;
        if progress.phase != phase {
            *progress = Progress::new(phase);
        }
    }
}

impl State {
    pub fn give(&mut self, order: Order) {
        self.order = Some(order);
        if let Some(task) = self.task.take() {
            task.wake();
        }
    }

    /// Only the connection's own task may call this: the first waker is kept.
    pub fn take_order(&mut self, task: &Waker) -> Option<Order> {
        self.task.get_or_insert_with(|| task.clone());
        self.order.take()
    }
}

/// Time here is counted in sweeps, so no request reads a clock for it.
#[derive(Debug)]
pub struct Progress {
    pub phase: Phase,
    sweeps: u32,
    received: usize,
}

impl Progress {
    fn new(phase: Phase) -> Self {
        Self {
            phase,
            sweeps: 0,
            received: 0,
        }
    }

    pub fn read(&mut self, bytes: usize) {
        match self.phase {
            Phase::Idle => *self = Self::new(Phase::Head),
            Phase::Head | Phase::Closing => {}
            Phase::Receiving if self.received + bytes < BODY_STRIDE => self.received += bytes,
            phase => *self = Self::new(phase),
        }
    }

    pub fn wrote(&mut self) {
        self.sweeps = 0;
    }

    pub fn flushed(&mut self) {
        if self.phase == Phase::Flushing {
            *self = Self::new(Phase::Idle);
        }
    }

    /// Counts a sweep, and says whether time is up.
    pub fn sweep(&mut self, timeouts: &Timeouts) -> bool {
        self.sweeps = self.sweeps.saturating_add(1);
        self.stalled_for()
            >= match self.phase {
                Phase::Head | Phase::Receiving => timeouts.client,
                Phase::Waiting | Phase::Responding | Phase::Flushing => timeouts.response,
                Phase::Idle => timeouts.idle,
                Phase::WebSocket => timeouts.websocket,
                Phase::Closing => COURTESY,
            }
    }

    pub fn may_be_displaced(&self) -> bool {
        match self.phase {
            Phase::Head | Phase::Closing => true,
            Phase::Idle | Phase::Receiving => self.stalled_for() >= COURTESY,
            _ => false,
        }
    }

    /// At least this long: the first sweep may have come at once.
    fn stalled_for(&self) -> Duration {
        SWEEP_INTERVAL * self.sweeps.saturating_sub(1)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TIMEOUTS: Timeouts = Timeouts {
        client: Duration::from_secs(1),
        idle: Duration::from_secs(2),
        response: Duration::from_secs(3),
        websocket: Duration::from_secs(4),
    };

    fn sweeps_survived(phase: Phase, bytes_a_sweep: usize) -> usize {
        let mut progress = Progress::new(phase);
        let survives = |_: &usize| {
            progress.read(bytes_a_sweep);
            !progress.sweep(&TIMEOUTS)
        };
        (0..100).take_while(survives).count()
    }

    #[test]
    fn a_trickle_buys_no_time_but_a_steady_body_does() {
        assert_eq!(sweeps_survived(Phase::Head, 2000), 4);
        assert_eq!(sweeps_survived(Phase::Receiving, 1), 4);
        assert_eq!(sweeps_survived(Phase::Receiving, 400), 100);
        assert_eq!(sweeps_survived(Phase::WebSocket, 1), 100);
    }

    #[test]
    fn a_client_that_waits_for_its_response_is_never_displaced() {
        let mut waiting = Progress::new(Phase::Waiting);
        let mut idle = Progress::new(Phase::Idle);
        assert!(!idle.may_be_displaced());
        for _ in 0..5 {
            assert!(!waiting.sweep(&TIMEOUTS) && !idle.sweep(&TIMEOUTS));
        }
        assert!(idle.may_be_displaced() && !waiting.may_be_displaced());
    }
}
