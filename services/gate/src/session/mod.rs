//! A client and its backends, one after another. `state` decides, with no I/O. `relay` moves the
//! bytes, `rest` shares the backend between transactions, and `relocation` takes the session to a
//! new primary.

mod attend;
mod directory;
mod end;
mod planted;
mod relay;
mod relocation;
mod rest;
mod socket;
pub mod state;

use std::{future::poll_fn, sync::Arc, task::Poll, time::Duration};

use devral_link::Stream;
use tokio_util::sync::CancellationToken;

use crate::{
    backend::{Backend, Backends, Login, Seat},
    config::{Config, Mistake},
    routing::Tenure,
    wire::module::Nonce,
};
use directory::{Directory, Handle, Listing};
use end::{End, count};
use relay::Stop;
use socket::Client;
use state::State;

/// What all sessions share.
pub struct Sessions {
    backends: Backends,
    directory: Directory,
    /// How long a client waits for a new primary.
    hold_timeout: Duration,
    runs_again: bool,
    mistake: Option<Mistake>,
    stopping: CancellationToken,
}

/// A client that has a backend, or a refusal from one.
pub struct Admitted<'a> {
    pub seat: Seat<'a>,
    pub backend: Box<Backend>,
    /// Empty if the gate only relays.
    pub login: Option<Box<Login>>,
    pub nonce: Nonce,
}

struct Session<'a> {
    sessions: &'a Sessions,
    client: Client<'a>,
    state: State,
    handle: Arc<Handle>,
    listing: Option<Listing<'a>>,
    seat: Seat<'a>,
    /// Those of its last backend.
    tenure: Arc<Tenure>,
    nonce: Nonce,
}

impl Sessions {
    pub fn new(config: &Config, backends: Backends, stopping: CancellationToken) -> Self {
        Self {
            backends,
            directory: Directory::default(),
            hold_timeout: config.hold_timeout,
            runs_again: config.runs_again,
            mistake: config.mistake,
            stopping,
        }
    }

    /// The session whose client was given this key.
    pub fn find(&self, key: &[u8]) -> Option<Arc<Handle>> {
        self.directory.find(key)
    }

    /// Serves a client to the end, and returns the last that it is to be sent.
    pub async fn serve(&self, client: &mut Stream, admitted: Admitted<'_>) -> Vec<u8> {
        let Admitted {
            seat,
            mut backend,
            mut login,
            nonce,
        } = admitted;
        let waker = poll_fn(|context| Poll::Ready(context.waker().clone())).await;
        let mut session = Session {
            sessions: self,
            client: Client::new(client),
            state: State::new(rand::random()),
            handle: Arc::new(Handle::new(waker)),
            listing: None,
            seat,
            tenure: backend.target.tenure.clone(),
            nonce,
        };
        (session.state).server_sent(&std::mem::take(&mut backend.answer));
        loop {
            match session.use_up(backend, login.as_deref_mut()).await {
                Ok(next) => backend = next,
                Err(end) => {
                    session.end(end);
                    return session.state.to_client;
                }
            }
        }
    }
}

impl Session<'_> {
    /// Relays for as long as that goes, and returns the backend to go on with.
    async fn use_up(
        &mut self,
        mut backend: Box<Backend>,
        mut login: Option<&mut Login>,
    ) -> Result<Box<Backend>, End> {
        let stop: Stop = self.relay(&mut backend).await;
        self.handle.aim(None);
        let next: Option<Box<Backend>> = match stop {
            Stop::GateStops => return Err(End::GateStops),
            Stop::Rests => self.rest(backend).await?,
            // Boxed, so that a session does not carry a takeover's state all its life.
            Stop::Closed | Stop::Deposed => {
                Box::pin(self.relocate(backend, stop, login.as_deref_mut())).await?
            }
        };
        match next {
            Some(backend) => Ok(backend),
            None => self.come_back(login.ok_or(End::BackendAlone)?).await,
        }
    }
}
