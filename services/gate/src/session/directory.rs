//! Where a cancel request finds its session.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::{Semaphore, SemaphorePermit};

use crate::{lock::lock, routing::Target};

/// Cancel requests in flight for one session. More would add nothing.
const CANCEL_LIMIT: usize = 4;

/// What a cancel request needs of a session.
pub struct Handle {
    /// Its backend's server, and the key that this gave.
    backend: Mutex<Option<(Target, Vec<u8>)>>,
    cancelled: AtomicBool,
    turns: Semaphore,
}

impl Default for Handle {
    fn default() -> Self {
        Self {
            backend: Mutex::default(),
            cancelled: false.into(),
            turns: Semaphore::new(CANCEL_LIMIT),
        }
    }
}

impl Handle {
    /// Notes the wish, so that a takeover does not run the request again, and says where to send it.
    pub fn cancel(&self) -> Option<(Target, Vec<u8>, SemaphorePermit<'_>)> {
        self.cancelled.store(true, Relaxed);
        let (target, key) = lock(&self.backend).clone()?;
        Some((target, key, self.turns.try_acquire().ok()?))
    }

    /// Whether there was a cancel request since the last call.
    pub(super) fn take_cancel(&self) -> bool {
        self.cancelled.load(Relaxed) && self.cancelled.swap(false, Relaxed)
    }

    pub(super) fn aim(&self, backend: Option<(Target, Vec<u8>)>) {
        *lock(&self.backend) = backend;
    }
}

/// This gate's sessions, by the key that each client has.
#[derive(Default)]
pub struct Directory(Mutex<HashMap<Vec<u8>, Arc<Handle>>>);

impl Directory {
    pub fn list(&self, key: Vec<u8>, handle: Arc<Handle>) -> Listing<'_> {
        lock(&self.0).insert(key.clone(), handle);
        Listing {
            directory: self,
            key,
        }
    }

    pub fn find(&self, key: &[u8]) -> Option<Arc<Handle>> {
        lock(&self.0).get(key).cloned()
    }
}

/// Keeps a session listed until it is dropped.
pub struct Listing<'a> {
    directory: &'a Directory,
    key: Vec<u8>,
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        lock(&self.directory.0).remove(&self.key);
    }
}
