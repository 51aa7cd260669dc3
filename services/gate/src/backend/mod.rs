//! The backend's side: every connection and call to the primary that a session needs.

mod connection;
mod dial;
mod login;
mod patience;
mod pool;
mod supply;

use std::{convert::Infallible, net::SocketAddr, sync::Arc, time::Duration};

use devral_cluster::api::{CONTROL_PORT, Credentials};
use devral_link::{Link, control::Client};
use tokio::{io::AsyncReadExt, sync::Semaphore};

use crate::{
    config::Config,
    routing::{Signpost, Target},
    wire::{
        error::{Fatal, WRONG_PASSWORD},
        module::{Build, Nonce, handshake},
        scram::{Keys, Verifier},
        startup::{Startup, cancel_request},
    },
};
pub use connection::{Backend, send};
use patience::with_primary;
use pool::Pool;
pub use pool::{Grant, Reason, Seat};

const CREDENTIALS_CALL: Duration = Duration::from_secs(5);
/// A crowd of logins must leave the manager's control port to the cluster.
const CREDENTIALS_CALLS: usize = 4;

/// What it takes to open a backend for a client that has logged in.
pub struct Login {
    pub startup: Startup,
    pub keys: Keys,
    /// That of the last backend that was opened for it.
    pub build: Build,
    /// Its role's connection limit is zero.
    pub is_barred: bool,
}

/// What the primary says of a role.
pub struct Account {
    pub verifier: Verifier,
    /// How long a client may take over its password.
    pub patience: Duration,
    pub connection_limit: Option<usize>,
}

/// Where backends come from. Clones share everything.
///
/// Whatever needs a primary waits for as long as that takes, and keeps in `why` what is in the way.
#[derive(Clone)]
pub struct Backends {
    link: Link,
    signpost: Signpost,
    calls: Arc<Semaphore>,
    module_key: Arc<str>,
    hold_timeout: Duration,
    pub pool: Arc<Pool>,
}

impl Backends {
    pub fn new(config: &Config, link: Link, signpost: Signpost) -> Self {
        Self {
            module_key: link.module_key().into(),
            hold_timeout: config.hold_timeout,
            pool: Arc::new(Pool::new(config)),
            link,
            signpost,
            calls: Arc::new(Semaphore::new(CREDENTIALS_CALLS)),
        }
    }

    /// Needed only if backends are shared.
    pub async fn keep_pool(&self) -> Infallible {
        pool::keep(&self.pool, &self.link, &self.signpost).await
    }

    /// What a client is told when the pool has refused it.
    pub fn shortage(&self, holders: String) -> Fatal {
        match self.signpost.current() {
            Ok(_) => Fatal::NoBackend(holders),
            Err(closed) => Fatal::NoPrimary {
                waited: self.hold_timeout,
                why: closed.to_string(),
            },
        }
    }

    /// Nothing if the primary cannot say.
    pub async fn account(&self, role: &str, why: &mut String) -> Option<Account> {
        let ask = |target: Target| async move {
            let _turn = self.calls.acquire().await?;
            target.tenure.asked();
            let node = Client::new(&self.link, SocketAddr::new(target.address, CONTROL_PORT));
            Ok(node.credentials(role, CREDENTIALS_CALL).await?)
        };
        let credentials: Credentials = with_primary(&self.signpost, why, ask).await?;
        let decoy = || Verifier::decoy(self.link.derive(format!("decoy for {role}").as_bytes()));
        let verifier = credentials.verifier.as_deref().and_then(Verifier::parse);
        let mut verifier: Verifier = verifier.unwrap_or_else(decoy);
        if let Some(former) = &credentials.former {
            verifier.also_accept(&former.verifier, &former.present_key);
        }
        Some(Account {
            verifier,
            patience: Duration::from_secs(credentials.timeout_seconds.into()),
            connection_limit: credentials.connection_limit,
        })
    }

    /// A backend that has answered the client's own packet. The password is between the two of them.
    pub async fn offer(&self, packet: &[u8], why: &mut String) -> Box<Backend> {
        let offer = |target| login::open(&self.link, target, packet.to_vec(), None);
        with_primary(&self.signpost, why, offer).await
    }

    /// A backend that reports to the gate, unless its answer is a refusal.
    pub async fn log_in(&self, login: &Login, nonce: Nonce, why: &mut String) -> Box<Backend> {
        let handshake: String = handshake(&self.module_key, nonce, self.pool.shares);
        let packet = || login.startup.packet(Some(&handshake));
        let open = |target| login::open(&self.link, target, packet(), Some(&login.keys));
        let backend: Box<Backend> = with_primary(&self.signpost, why, open).await;
        // The password may have changed since the client logged in, and the old one still count.
        if backend.refusal() == Some(WRONG_PASSWORD)
            && let Some(account) = self.account(&login.startup.user, why).await
            && let Some(keys) = account.verifier.renew(&login.keys)
        {
            let open = |target| login::open(&self.link, target, packet(), Some(&keys));
            return with_primary(&self.signpost, why, open).await;
        }
        backend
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
        let _ = send(&mut server, &cancel_request(key)).await;
        // PostgreSQL never answers. It signals the backend and closes.
        let _ = server.read_u8().await;
    }
}
