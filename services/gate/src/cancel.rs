//! Cancel requests. They take no slot, and reach PostgreSQL only after their session has been tainted.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use crate::{Gate, gate::lock, relay::Session, wire::startup::HEAD};

const DEADLINE: Duration = Duration::from_secs(10);

/// This gate's sessions, by the key that PostgreSQL gave each.
#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Vec<u8>, Arc<Session>>>);

impl Sessions {
    pub fn list(&self, key: Vec<u8>, session: Arc<Session>) -> Listing<'_> {
        lock(&self.0).insert(key.clone(), session);
        Listing {
            sessions: self,
            key,
        }
    }
}

/// Keeps a session listed until it is dropped.
pub struct Listing<'a> {
    sessions: &'a Sessions,
    key: Vec<u8>,
}

impl Drop for Listing<'_> {
    fn drop(&mut self) {
        lock(&self.sessions.0).remove(&self.key);
    }
}

/// A request for an unknown key is dropped: it may be another gate's session, which nothing here can taint.
pub async fn forward(gate: &Gate, packet: &[u8]) {
    let Some(session) = lock(&gate.sessions.0).get(&packet[HEAD..]).cloned() else {
        return;
    };
    if !lock(&session.conversation).cancel_begins() {
        return;
    }
    let settled = async {
        let Ok(mut server) = session.target.dial(&gate.link).await else {
            return;
        };
        let _ = server.write_all(packet).await;
        let _ = server.flush().await;
        // PostgreSQL never answers. It signals the backend and closes.
        let _ = server.read_u8().await;
    };
    // Past the deadline the signal could still come at any time, so the taint stays.
    if timeout(DEADLINE, settled).await.is_ok() {
        lock(&session.conversation).cancel_delivered();
    }
}
