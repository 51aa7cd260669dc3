//! Holds a new connection while there is no primary. The client sees only a slow login.

use devral_link::Stream;
use tokio::{io::AsyncReadExt, time::sleep};

use super::{Clients, greeting::Refusal};
use crate::{metrics::METRICS, wire::error::Fatal};

/// Nothing if the hold's time ran out before `work` was done.
pub async fn hold<T>(
    clients: &Clients,
    client: &mut Stream,
    work: impl Future<Output = T>,
) -> Result<Option<T>, Refusal> {
    METRICS.held.inc();
    let outcome = tokio::select! {
        biased;
        done = work => Ok(Some(done)),
        // A client has nothing to say until the server has spoken.
        early = client.read_u8() => Err(early.map_or(Refusal::Gone, |_| Fatal::Garbage.into())),
        () = clients.stopping.cancelled() => Err(Fatal::Stopping.into()),
        () = sleep(clients.hold_timeout) => Ok(None),
    };
    METRICS.held.dec();
    outcome
}
