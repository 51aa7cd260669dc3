//! Looks after a client whose session has no backend to relay to.

use std::{
    future::poll_fn,
    pin::{Pin, pin},
    task::{Context, Poll},
};

use tokio::time::{Sleep, sleep};

use super::{End, Session};

/// Starts when the client begins to wait.
pub type Deadline = Option<Pin<Box<Sleep>>>;

impl Session<'_> {
    pub(super) fn heed_cancel(&mut self) {
        if self.handle.take_cancel() {
            self.state.cancel();
        }
    }

    /// Writes to the client and reads from it. An error if that has ended the session.
    pub(super) fn tend(
        &mut self,
        context: &mut Context,
        stopping: Pin<&mut impl Future>,
    ) -> Result<(), End> {
        self.client.flush(context, &mut self.state);
        while self.client.listen(context, &mut self.state) {}
        self.heed_cancel();
        if !self.client.speaks || self.state.is_over() {
            return Err(End::ClientLeft);
        }
        if !self.state.is_awaited() && stopping.poll(context).is_ready() {
            return Err(End::GateStops);
        }
        Ok(())
    }

    pub(super) async fn meanwhile<T>(
        &mut self,
        deadline: &mut Deadline,
        work: impl Future<Output = T>,
    ) -> Result<T, End> {
        self.attend(deadline, work, None).await
    }

    /// Does `work`, and looks after the client. With `if_awaited`, that is the result as soon as the client waits.
    pub(super) async fn attend<T>(
        &mut self,
        deadline: &mut Deadline,
        work: impl Future<Output = T>,
        mut if_awaited: Option<T>,
    ) -> Result<T, End> {
        let (mut work, mut stopping) = (pin!(work), pin!(self.sessions.stopping.cancelled()));
        poll_fn(|context| {
            self.heed_cancel();
            if let Poll::Ready(done) = work.as_mut().poll(context) {
                return Poll::Ready(Ok(done));
            }
            self.tend(context, stopping.as_mut())?;
            if !self.state.is_awaited() {
                return Poll::Pending;
            }
            if let Some(done) = if_awaited.take() {
                return Poll::Ready(Ok(done));
            }
            let deadline =
                deadline.get_or_insert_with(|| Box::pin(sleep(self.sessions.hold_timeout)));
            deadline
                .as_mut()
                .poll(context)
                .map(|()| Err(End::NoPrimary(String::new())))
        })
        .await
    }
}
