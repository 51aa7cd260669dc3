//! Cancel requests. They take no slot, and name a key that the gate gave out.

use std::time::Duration;

use tokio::time::timeout;

use super::Clients;
use crate::wire::startup::HEAD;

const DEADLINE: Duration = Duration::from_secs(10);

/// A request for an unknown key is dropped.
pub async fn forward(clients: &Clients, packet: &[u8]) {
    let Some(handle) = clients.sessions.find(&packet[HEAD..]) else {
        return;
    };
    if let Some((target, key, _turn)) = handle.cancel() {
        let sent = target
            .tenure
            .deposed
            .run_until_cancelled(clients.backends.cancel(&target, &key));
        let _it_may_still_come = timeout(DEADLINE, sent).await;
    }
}
