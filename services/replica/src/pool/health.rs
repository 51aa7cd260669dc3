//! Whether the pool can do work.

use std::time::{Duration, Instant};

use crate::database::ConnectError;

/// How long a pool that has lost every connection stays ready. A takeover empties all pools at
/// once, so leaving the rotation would help nobody, and requests are better off in the queue.
const TAKEOVER_GRACE: Duration = Duration::from_secs(10);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Slot {
    /// Its first attempt to connect has not ended.
    Warming,
    Empty,
    Idle,
    Busy(Instant),
}

impl Slot {
    fn is_open(self) -> bool {
        matches!(self, Self::Idle | Self::Busy(_))
    }
}

pub struct Health {
    slots: Vec<Slot>,
    refill: bool,
    last_loss: Option<Instant>,
    /// Since the last connection opened.
    last_error: Option<ConnectError>,
}

impl Health {
    pub fn new(size: usize, refill: bool) -> Self {
        Self {
            slots: vec![Slot::Warming; size],
            refill,
            last_loss: None,
            last_error: None,
        }
    }

    pub fn set(&mut self, index: usize, slot: Slot, now: Instant) {
        let before = std::mem::replace(&mut self.slots[index], slot);
        match (before.is_open(), slot.is_open()) {
            (true, false) => self.last_loss = Some(now),
            (false, true) => self.last_error = None,
            _ => {}
        }
    }

    pub fn could_not_connect(&mut self, index: usize, error: ConnectError) {
        self.slots[index] = Slot::Empty;
        if self.last_error.as_ref() != Some(&error) {
            tracing::warn!("cannot connect to the database: {}", error.reason);
        }
        self.last_error = Some(error);
    }

    pub fn open(&self) -> usize {
        self.slots.iter().filter(|slot| slot.is_open()).count()
    }

    pub fn in_use(&self) -> usize {
        let busy = |slot: &&Slot| matches!(slot, Slot::Busy(_));
        self.slots.iter().filter(busy).count()
    }

    pub fn is_warmed(&self) -> bool {
        !self.slots.contains(&Slot::Warming)
    }

    /// No request should wait: the pool is empty, and either stays so or has never been otherwise.
    pub fn is_hopeless(&self) -> bool {
        self.slots.iter().all(|slot| *slot == Slot::Empty)
            && (!self.refill || self.last_loss.is_none())
    }

    /// A connection that has spent `deadline` on one request does not count.
    pub fn ready(&self, now: Instant, deadline: Duration) -> Result<(), String> {
        let works = |slot: &Slot| match slot {
            Slot::Idle => true,
            Slot::Busy(since) => now - *since < deadline,
            Slot::Warming | Slot::Empty => false,
        };
        let just_lost = self.last_loss.is_some_and(|at| now - at < TAKEOVER_GRACE);
        let refused = self.last_error.as_ref().is_some_and(|error| error.refused);
        if !self.is_warmed() {
            Err("warming the pool".into())
        } else if self.slots.iter().any(works) || self.refill && just_lost && !refused {
            Ok(())
        } else if self.open() > 0 {
            Err("the database does not answer".into())
        } else {
            let error = self.last_error.as_ref();
            let reason = error.map_or("its connections were lost", |error| &error.reason);
            Err(format!("the pool is empty: {reason}"))
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const DEADLINE: Duration = Duration::from_secs(20);

    fn full() -> ConnectError {
        ConnectError {
            reason: "too many clients".into(),
            refused: true,
        }
    }

    fn emptied(refill: bool, now: Instant) -> Health {
        let mut health = Health::new(1, refill);
        health.set(0, Slot::Idle, now);
        health.set(0, Slot::Empty, now);
        health
    }

    #[test]
    fn it_is_ready_once_the_warm_up_has_ended_with_any_connection() {
        let (mut health, now) = (Health::new(2, true), Instant::now());
        health.set(0, Slot::Idle, now);
        assert!(health.ready(now, DEADLINE).is_err());
        health.could_not_connect(1, full());
        assert_eq!(health.ready(now, DEADLINE), Ok(()));
    }

    #[test]
    fn it_stays_in_rotation_through_a_short_takeover_only() {
        let now = Instant::now();
        let health = emptied(true, now);
        assert_eq!(health.ready(now + TAKEOVER_GRACE / 2, DEADLINE), Ok(()));
        assert!(health.ready(now + TAKEOVER_GRACE, DEADLINE).is_err());
        assert!(!health.is_hopeless());
    }

    #[test]
    fn an_empty_pool_that_will_not_fill_is_unready_at_once() {
        let now = Instant::now();
        let never_refilled = emptied(false, now);
        assert!(never_refilled.ready(now, DEADLINE).is_err() && never_refilled.is_hopeless());
        let mut crowded_out = emptied(true, now);
        crowded_out.could_not_connect(0, full());
        let reason = crowded_out.ready(now, DEADLINE).unwrap_err();
        assert_eq!(reason, "the pool is empty: too many clients");
    }

    #[test]
    fn a_pool_whose_connections_all_hang_is_unready() {
        let (mut health, now) = (Health::new(1, true), Instant::now());
        health.set(0, Slot::Busy(now), now);
        assert_eq!(health.ready(now + DEADLINE / 2, DEADLINE), Ok(()));
        assert!(health.ready(now + DEADLINE, DEADLINE).is_err());
    }
}
