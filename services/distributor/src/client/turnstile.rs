//! Starts the requests of kept-alive clients a batch at a time, in order of arrival.
//!
//! When the distributor is the bottleneck, a replica's response would otherwise queue behind every
//! request that has arrived. Here it waits for one batch, so a few warm connections to the replicas
//! carry the whole load. No request waits for another's response, only for the thread.

use std::collections::VecDeque;
use std::sync::Mutex;
use std::task::{Context, Poll, Waker};

use tokio::sync::Notify;

use crate::lock;

/// How many requests may start between two looks at the sockets.
const BATCH: u64 = 64;

#[derive(Default)]
pub struct Turnstile {
    line: Mutex<Line>,
    filling: Notify,
}

#[derive(Default)]
struct Line {
    issued: u64,
    /// Tickets up to this one may pass.
    called: u64,
    /// The holders of the rest, in order.
    waiting: VecDeque<Waker>,
}

/// A place in the line, for one task. It may be dropped at any time, and is used again after passing.
#[derive(Default)]
pub struct Ticket(Option<u64>);

impl Turnstile {
    pub fn poll_pass(&self, ticket: &mut Ticket, cx: &Context<'_>) -> Poll<()> {
        let line: &mut Line = &mut lock(&self.line);
        let number: u64 = *ticket.0.get_or_insert_with(|| {
            line.issued += 1;
            if line.issued > line.called {
                line.waiting.push_back(cx.waker().clone());
            }
            // Early, so that a distributor that keeps up makes nobody wait.
            if line.issued + BATCH / 2 > line.called {
                self.filling.notify_one();
            }
            line.issued
        });
        if number > line.called {
            return Poll::Pending;
        }
        ticket.0 = None;
        Poll::Ready(())
    }

    /// Calls the batches, for ever.
    pub async fn run(&self) {
        loop {
            self.filling.notified().await;
            while self.call_batch() {
                // This returns only after the runtime has looked at the sockets.
                tokio::task::yield_now().await;
            }
        }
    }

    /// Whether anyone was waiting.
    fn call_batch(&self) -> bool {
        let line: &mut Line = &mut lock(&self.line);
        line.called = line.called.min(line.issued) + BATCH;
        let woken: usize = line.waiting.len().min(BATCH as usize);
        line.waiting.drain(..woken).for_each(Waker::wake);
        woken > 0
    }
}

#[cfg(test)]
mod tests {
    use std::future::poll_fn;
    use std::sync::Arc;

    use super::*;

    #[test]
    fn a_crowd_passes_in_order_a_batch_at_a_time_and_quiet_times_save_up_nothing() {
        let (turnstile, cx) = (Turnstile::default(), Context::from_waker(Waker::noop()));
        for _ in 0..5 {
            assert!(!turnstile.call_batch());
        }
        let mut crowd: Vec<_> = (0..BATCH * 2 + 1).map(|n| (n, Ticket(None))).collect();
        for first_left in [Some(BATCH), Some(BATCH * 2), None] {
            crowd.retain_mut(|(_, ticket)| turnstile.poll_pass(ticket, &cx).is_pending());
            assert_eq!(crowd.first().map(|(n, _)| *n), first_left);
            turnstile.call_batch();
        }
    }

    #[tokio::test]
    async fn all_who_stay_are_woken_though_others_leave_the_line() {
        let turnstile = Arc::new(Turnstile::default());
        for _ in 0..BATCH * 3 {
            let cx = Context::from_waker(Waker::noop());
            assert!(turnstile.poll_pass(&mut Ticket(None), &cx).is_pending());
        }
        let mut crowd = tokio::task::JoinSet::new();
        for _ in 0..1000 {
            let (turnstile, mut ticket) = (turnstile.clone(), Ticket(None));
            crowd.spawn(poll_fn(move |cx| turnstile.poll_pass(&mut ticket, cx)));
        }
        tokio::select! {
            passed = crowd.join_all() => assert_eq!(passed.len(), 1000),
            () = turnstile.run() => unreachable!(),
            () = tokio::time::sleep(std::time::Duration::from_secs(30)) => panic!("some still wait"),
        }
    }
}
