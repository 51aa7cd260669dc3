//! Moves bytes between a client and one backend, until that closes, its primary is deposed, or
//! the session can do without it.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use tokio::io::AsyncWrite;

use super::{
    Session,
    socket::{BATCH, poll_receive, poll_send},
    state::Activity,
};
use crate::{
    backend::{Backend, Reason},
    metrics::METRICS,
    routing::Tenure,
};

/// How much output is discarded for a client that has gone. Past it, closing is what stops the backend.
const DISCARD_LIMIT: usize = 256 * 1024;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Closed,
    Deposed,
    GateStops,
    Rests,
}

impl Session<'_> {
    /// The client's leaving does not end it: a slot is taken for as long as its backend lives.
    pub(super) async fn relay(&mut self, backend: &mut Backend) -> Stop {
        let tenure = backend.target.tenure.clone();
        self.tenure.clone_from(&tenure);
        if !backend.key.is_empty() {
            (self.handle).aim(Some((backend.target.clone(), backend.key.clone())));
        }
        let (shares, first): (bool, u64) = (
            self.sessions.backends.pool.shares,
            self.state.request_number(),
        );
        let mut undrained = Some(tenure.undrained.token());
        let mut deposed = pin!(tenure.deposed.cancelled());
        let mut draining = pin!(tenure.draining.cancelled());
        let mut stopping = pin!(self.sessions.stopping.cancelled());
        let mut is_shut: bool = false;
        poll_fn(|context| {
            self.heed_cancel();
            let is_deposed: bool = deposed.as_mut().poll(context).is_ready();
            let drains: bool = draining.as_mut().poll(context).is_ready();
            // What has already come from a deposed primary can still tell a commit's answer.
            if !self.carry_answers(context, backend) {
                return Poll::Ready(Stop::Closed);
            }
            if is_deposed {
                return Poll::Ready(Stop::Deposed);
            }
            // Once it has had an answer, its next request queues behind those of other clients.
            if shares && !is_shut && self.rests(self.state.request_number() != first) {
                return Poll::Ready(Stop::Rests);
            }
            self.state.is_wanted = shares && self.state.is_awaited() && self.seat.is_wanted();
            self.carry_requests(context, backend, drains, &mut is_shut);
            if shares && !is_shut && self.rests(false) {
                return Poll::Ready(Stop::Rests);
            }
            self.seat.holds_for(reason(self.state.activity()));
            if drains && self.state.is_drained() {
                undrained.take();
            }
            if self.state.is_idle() {
                self.state.trim();
                return stopping.as_mut().poll(context).map(|()| Stop::GateStops);
            }
            Poll::Pending
        })
        .await
    }

    fn rests(&self, was_served: bool) -> bool {
        // What a client has sent before it closed is still run.
        let may_wait: bool = !self.state.has_work() || (was_served && self.client.speaks);
        may_wait && self.state.can_let_go() && self.handle.let_go()
    }

    /// False once there is no more to read.
    fn carry_answers(&mut self, context: &mut Context, backend: &mut Backend) -> bool {
        loop {
            self.take_news(backend);
            if !self.client.flush(context, &mut self.state) {
                return true;
            }
            if self.client.discarded > Some(DISCARD_LIMIT) || self.state.is_withheld() {
                return false;
            }
            match poll_receive(context, &mut backend.server, BATCH, |batch| {
                self.state.server_sent(batch)
            }) {
                Poll::Ready(true) => backend.target.tenure.answered(),
                Poll::Ready(false) => return false,
                Poll::Pending => return true,
            }
        }
    }

    fn take_news(&mut self, backend: &mut Backend) {
        backend.is_worn |= self.state.take_wear();
        if let Some(keys) = self.state.take_keys() {
            self.handle
                .aim(Some((backend.target.clone(), keys.backend)));
            let directory = &self.sessions.directory;
            (self.listing).get_or_insert_with(|| directory.list(keys.client, self.handle.clone()));
        }
        if self.state.take_rejection() {
            METRICS.rejections.inc();
        }
    }

    fn carry_requests(
        &mut self,
        context: &mut Context,
        backend: &mut Backend,
        drains: bool,
        is_shut: &mut bool,
    ) {
        let tenure: &Tenure = &backend.target.tenure;
        loop {
            if self.state.forward(tenure.flushed(), drains) {
                tenure.asked();
            }
            // A Flush can free output that was held.
            self.client.flush(context, &mut self.state);
            // A server that takes no more is found out by reading from it.
            if poll_send(context, &mut backend.server, &mut self.state.to_server).is_pending() {
                return;
            }
            if !self.client.listen(context, &mut self.state) {
                break;
            }
        }
        if !self.client.speaks && !*is_shut && !self.state.has_unsent() {
            *is_shut = Pin::new(&mut backend.server)
                .poll_shutdown(context)
                .is_ready();
        }
    }
}

fn reason(activity: Activity) -> Option<Reason> {
    let (name, is_pin): (&str, bool) = match activity {
        Activity::Idle => return None,
        Activity::Running => return Some(Reason::RUNNING),
        Activity::IdleInTransaction => ("idle_in_transaction", false),
        Activity::Pinned(pin) => (pin.name(), true),
        Activity::Relayed => ("relayed", true),
    };
    Some(Reason { name, is_pin })
}
