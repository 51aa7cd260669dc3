//! Where a cancel request finds its session.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    task::Waker,
};

use crate::{lock::lock, routing::Target};

/// Cancel requests in flight for one session. More would add nothing.
const CANCEL_LIMIT: usize = 4;

/// What a cancel request needs of a session.
pub struct Handle {
    aim: Mutex<Aim>,
    cancelled: AtomicBool,
    session: Waker,
}

#[derive(Default)]
struct Aim {
    /// Its backend's server, and the key that this gave.
    backend: Option<(Target, Vec<u8>)>,
    /// Requests that can still reach a backend.
    in_flight: usize,
}

impl Handle {
    pub(super) fn new(session: Waker) -> Self {
        Self {
            aim: Mutex::default(),
            cancelled: false.into(),
            session,
        }
    }

    /// Notes the wish, so that no later backend runs the request, and says where to send it.
    pub fn cancel(&self) -> Option<(Target, Vec<u8>)> {
        self.cancelled.store(true, Relaxed);
        self.session.wake_by_ref();
        let mut aim = lock(&self.aim);
        let backend = aim
            .backend
            .clone()
            .filter(|_| aim.in_flight < CANCEL_LIMIT)?;
        aim.in_flight += 1;
        Some(backend)
    }

    /// That request can have no further effect.
    pub fn cancel_has_landed(&self) {
        lock(&self.aim).in_flight -= 1;
        self.session.wake_by_ref();
    }

    /// Whether there was a cancel request since the last call.
    pub(super) fn take_cancel(&self) -> bool {
        self.cancelled.load(Relaxed) && self.cancelled.swap(false, Relaxed)
    }

    pub(super) fn aim(&self, backend: Option<(Target, Vec<u8>)>) {
        lock(&self.aim).backend = backend;
    }

    /// False while a cancel request could still hit the backend's next client.
    pub(super) fn let_go(&self) -> bool {
        let mut aim = lock(&self.aim);
        let is_clear: bool = aim.in_flight == 0;
        aim.backend.take_if(|_| is_clear);
        is_clear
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
