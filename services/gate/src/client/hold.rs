//! Holds a new connection while there is no primary, or no backend. The client sees only a slow login.

use std::future::poll_fn;

use devral_link::Stream;
use tokio::{io::AsyncReadExt, time::timeout};

use super::{Clients, greeting::Refusal};
use crate::{
    backend::{Backend, Grant, Seat},
    metrics::METRICS,
    wire::error::Fatal,
};

/// `work` needs a primary, and keeps in its argument what is in the way.
pub async fn hold<T>(
    clients: &Clients,
    client: &mut Stream,
    work: impl AsyncFnOnce(&mut String) -> T,
) -> Result<T, Refusal> {
    let (waited, mut why) = (clients.hold_timeout, String::new());
    METRICS.held.inc();
    let outcome = watch(clients, client, timeout(waited, work(&mut why))).await;
    METRICS.held.dec();
    Ok(outcome?.map_err(|_| Fatal::NoPrimary { waited, why })?)
}

pub async fn queue(
    clients: &Clients,
    client: &mut Stream,
    seat: &mut Seat<'_>,
) -> Result<Grant<Box<Backend>>, Refusal> {
    let slot = watch(clients, client, poll_fn(|context| seat.poll_slot(context))).await?;
    Ok(slot.map_err(|holders| clients.backends.shortage(holders))?)
}

async fn watch<T>(
    clients: &Clients,
    client: &mut Stream,
    work: impl Future<Output = T>,
) -> Result<T, Refusal> {
    tokio::select! {
        biased;
        done = work => Ok(done),
        // A client has nothing to say until the server has spoken.
        early = client.read_u8() => Err(early.map_or(Refusal::Gone, |_| Fatal::Garbage.into())),
        () = clients.stopping.cancelled() => Err(Fatal::Stopping.into()),
    }
}
