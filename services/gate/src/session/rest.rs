//! A session between transactions, when backends are shared: it lets its backend go, and finds another.

use std::{
    future::poll_fn,
    pin::pin,
    task::{Poll, ready},
};

use super::{
    End, Session, count,
    state::{Cut, Evidence, Finding},
};
use crate::{
    backend::{Backend, Grant, Login},
    wire::module::Nonce,
};

impl Session<'_> {
    /// Parks the backend until there is any news. Returns it, unless it has gone to another client.
    pub(super) async fn rest(
        &mut self,
        backend: Box<Backend>,
    ) -> Result<Option<Box<Backend>>, End> {
        self.state.rest();
        self.seat.park(backend);
        if self.sessions.backends.pool.shuffles {
            self.seat.release();
        }
        let tenure = self.tenure.clone();
        let (mut deposed, mut stopping) = (
            pin!(tenure.deposed.cancelled()),
            pin!(self.sessions.stopping.cancelled()),
        );
        let mut has_slept: bool = false;
        poll_fn(|context| {
            // What a client has sent before it closed is still run, if it has kept its backend.
            let tended: Result<(), End> = self.tend(context, stopping.as_mut());
            if self.state.is_over() || !self.state.has_work() {
                tended?;
            }
            // The backend's socket wakes this task too, for as long as nobody else has read it.
            let has_news: bool = std::mem::replace(&mut has_slept, true)
                || self.state.has_work()
                || deposed.as_mut().poll(context).is_ready();
            if has_news {
                Poll::Ready(Ok::<(), End>(()))
            } else {
                Poll::Pending
            }
        })
        .await?;
        Ok(self.seat.reclaim().inspect(|_| self.state.stay()))
    }

    /// Waits until the client needs a backend and has been given one, and moves the session there.
    pub(super) async fn come_back(&mut self, login: &mut Login) -> Result<Box<Backend>, End> {
        self.state.go_away();
        let mut backend: Box<Backend> = loop {
            let grant: Grant<Box<Backend>> = match self.queue().await?.for_session(login) {
                Ok(backend) => break backend,
                Err(grant) => grant,
            };
            // Boxed, so that an idle session does not carry a login's state.
            if let Some(backend) = Box::pin(self.open(grant, login)).await? {
                break backend;
            }
        };
        if backend.hello.map(|(identity, _)| identity) != self.state.identity() {
            return Err(End::Replaced);
        }
        if backend.target.tenure.term != self.tenure.term {
            self.state.obstacle().map_or(Ok(()), Err)?;
            self.state.settle(Evidence {
                finding: Finding::Nothing,
                inherited: (backend.target.tenure.inherits(&self.tenure)).ok_or(Cut::LostData)?,
                backend_crashed: false,
                runs_again: true,
            })?;
        }
        self.nonce = Nonce(rand::random());
        if let Some(fate) = self.state.move_in(&mut backend.shelf, self.nonce) {
            count(fate);
        }
        Ok(backend)
    }

    async fn queue(&mut self) -> Result<Grant<Box<Backend>>, End> {
        let mut stopping = pin!(self.sessions.stopping.cancelled());
        poll_fn(|context| {
            loop {
                self.tend(context, stopping.as_mut())?;
                let before: usize = self.state.room();
                if self.state.needs_backend() {
                    return Poll::Ready(
                        ready!(self.seat.poll_slot(context)).map_err(End::NoBackend),
                    );
                }
                // Its request has been cancelled, or it has none.
                self.seat.stop_waiting();
                if self.state.room() == before {
                    self.state.rest();
                    return Poll::Pending;
                }
            }
        })
        .await
    }

    /// Nothing if PostgreSQL is full, and the session is back in the queue.
    async fn open(
        &mut self,
        grant: Grant<Box<Backend>>,
        login: &mut Login,
    ) -> Result<Option<Box<Backend>>, End> {
        let (backends, mut why) = (&self.sessions.backends, String::new());
        let open = async {
            grant.clear().await;
            backends
                .log_in(login, Nonce(rand::random()), &mut why)
                .await
        };
        let opened = self.meanwhile(&mut None, open).await;
        let mut backend: Box<Backend> = opened.map_err(|end| end.because(why))?;
        if backends.must_wait(&backend, login) {
            self.seat.wait_again();
            return Ok(None);
        }
        let greeting: Vec<u8> = std::mem::take(&mut backend.answer);
        login.build = backend.hello.ok_or(End::Refused(greeting))?.1;
        Ok(Some(backend))
    }
}
