//! Cancel requests. They take no slot, and name a key that the gate gave out.

use std::{pin::pin, time::Duration};

use devral_link::Stream;
use tokio::{io::AsyncWriteExt, time::timeout};

use super::Clients;
use crate::wire::startup::HEAD;

const DEADLINE: Duration = Duration::from_secs(10);

/// A request for an unknown key is dropped.
pub async fn forward(clients: &Clients, client: &mut Stream, packet: &[u8]) {
    let Some(handle) = clients.sessions.find(&packet[HEAD..]) else {
        return;
    };
    let Some((target, key)) = handle.cancel() else {
        return;
    };
    let sent = clients.backends.cancel(&target, &key);
    let mut sent = pin!(target.tenure.deposed.run_until_cancelled(sent));
    if timeout(DEADLINE, &mut sent).await.is_err() {
        // The session keeps its backend for as long as the request may still come.
        let _ = client.shutdown().await;
        sent.await;
    }
    handle.cancel_has_landed();
}
