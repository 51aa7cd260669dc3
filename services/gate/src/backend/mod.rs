//! The backend's side: every connection and call to the primary that a session needs.

mod connection;
mod dial;
mod login;
mod patience;

use std::{net::SocketAddr, sync::Arc, time::Duration};

use devral_cluster::api::{CONTROL_PORT, Credentials};
use devral_link::{Link, control::Client};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    sync::Semaphore,
};

use crate::{
    routing::{Signpost, Target},
    wire::{
        module::{Nonce, handshake},
        scram::{Keys, Verifier},
        startup::{Startup, cancel_request},
    },
};
pub use connection::Backend;
use patience::with_primary;

const CREDENTIALS_CALL: Duration = Duration::from_secs(5);
/// A crowd of logins must leave the manager's control port to the cluster.
const CREDENTIALS_CALLS: usize = 4;

/// What it takes to open a backend for a client that has logged in.
pub struct Login {
    pub startup: Startup,
    pub keys: Keys,
}

/// Where backends come from. Clones share everything.
///
/// Whatever needs a primary waits for as long as that takes, and keeps in `why` what is in the way.
#[derive(Clone)]
pub struct Backends {
    link: Link,
    signpost: Signpost,
    calls: Arc<Semaphore>,
}

impl Backends {
    pub fn new(link: Link, signpost: Signpost) -> Self {
        Self {
            link,
            signpost,
            calls: Arc::new(Semaphore::new(CREDENTIALS_CALLS)),
        }
    }

    /// A role's verifier, and how long a client may take over it. Nothing if the primary cannot say.
    pub async fn verifier(&self, role: &str, why: &mut String) -> Option<(Verifier, Duration)> {
        let ask = |target: Target| async move {
            let _turn = self.calls.acquire().await?;
            target.tenure.asked();
            let node = Client::new(&self.link, SocketAddr::new(target.address, CONTROL_PORT));
            Ok(node.credentials(role, CREDENTIALS_CALL).await?)
        };
        let credentials: Credentials = with_primary(&self.signpost, why, ask).await?;
        let decoy = || Verifier::decoy(self.link.derive(format!("decoy for {role}").as_bytes()));
        let verifier = credentials.verifier.as_deref().and_then(Verifier::parse);
        Some((
            verifier.unwrap_or_else(decoy),
            Duration::from_secs(credentials.timeout_seconds.into()),
        ))
    }

    /// A backend that has answered the client's own packet. The password is between the two of them.
    pub async fn offer(&self, packet: &[u8], why: &mut String) -> Backend {
        let offer = |target| login::open(&self.link, target, packet.to_vec(), None);
        with_primary(&self.signpost, why, offer).await
    }

    /// A backend that reports to the gate, unless its answer is a refusal.
    pub async fn log_in(&self, login: &Login, resumes: bool, why: &mut String) -> (Backend, Nonce) {
        let nonce = Nonce(rand::random());
        let handshake: String = handshake(&self.link.module_key(), nonce, resumes);
        let packet = || login.startup.packet(Some(&handshake));
        let open = |target| login::open(&self.link, target, packet(), Some(&login.keys));
        (with_primary(&self.signpost, why, open).await, nonce)
    }

    /// For a backend that has gone: true once its term has too, false if its server still takes logins.
    pub async fn term_ends(&self, target: &Target, login: &Login, why: &mut String) -> bool {
        let packet: Vec<u8> = login.startup.packet(None);
        let knock = self.offer(&packet, why);
        // A knock that a later primary answers comes after this one was deposed.
        target.tenure.deposed.run_until_cancelled(knock).await;
        target.tenure.deposed.is_cancelled()
    }

    pub async fn has_primary(&self, why: &mut String) {
        with_primary(&self.signpost, why, |_| async { Ok(()) }).await;
    }

    /// Sends a cancel request, and returns once it can have no further effect.
    pub async fn cancel(&self, target: &Target, key: &[u8]) {
        let Ok(mut server) = dial::dial(&self.link, target).await else {
            return;
        };
        let _ = server.write_all(&cancel_request(key)).await;
        let _ = server.flush().await;
        // PostgreSQL never answers. It signals the backend and closes.
        let _ = server.read_u8().await;
    }
}
