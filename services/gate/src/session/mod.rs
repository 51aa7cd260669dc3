//! A client and its backends, one after another. `state` decides, with no I/O. `relay` moves the
//! bytes, and `relocation` takes the session to a new primary.

mod directory;
mod planted;
mod relay;
mod relocation;
mod socket;
pub mod state;

use std::{sync::Arc, time::Duration};

use devral_link::Stream;
use tokio_util::sync::CancellationToken;

use crate::{
    backend::{Backend, Backends, Login},
    config::{Config, Mistake},
    wire::module::Nonce,
};
use directory::{Directory, Handle, Listing};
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
pub struct Admitted {
    pub backend: Backend,
    /// Empty if the gate only relays.
    pub movable: Option<(Login, Nonce)>,
}

struct Session<'a> {
    sessions: &'a Sessions,
    client: Client<'a>,
    state: State,
    handle: Arc<Handle>,
    listing: Option<Listing<'a>>,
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
    pub async fn serve(&self, client: &mut Stream, admitted: Admitted) -> Vec<u8> {
        let Admitted {
            mut backend,
            mut movable,
        } = admitted;
        let mut session = Session {
            sessions: self,
            client: Client::new(client),
            state: State::new(rand::random()),
            handle: Arc::default(),
            listing: None,
        };
        session
            .state
            .server_sent(&std::mem::take(&mut backend.answer));
        loop {
            let stop: Stop = session.relay(&mut backend).await;
            session.handle.aim(None);
            // Boxed, so that a session does not carry a takeover's state all its life.
            match Box::pin(session.relocate(backend, stop, movable.as_mut())).await {
                Some(next) => backend = next,
                None => return session.state.to_client,
            }
        }
    }
}
