//! The accept loop, and the life of one client's connection.

use std::{io, pin::pin, sync::Arc, time::Duration};

use devral_link::Stream;
use devral_service::http::accept;
use socket2::{SockRef, TcpKeepalive};
use tokio::{
    io::AsyncWriteExt,
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use crate::{
    Gate, cancel,
    greeting::{Refusal, Wish, greet},
    hold::hold,
    lobby::Lobby,
    relay::relay,
    wire::error::Fatal,
};

const STARTUP_DEADLINE: Duration = Duration::from_secs(5);
/// For a last message to a client that may not be reading.
const FAREWELL: Duration = Duration::from_secs(1);
/// For transactions to finish at shutdown. Docker kills after ten seconds.
const DRAIN: Duration = Duration::from_secs(5);

/// Serves clients until `shutdown`, and then ends each session as soon as it is between transactions.
pub async fn serve(listener: TcpListener, gate: Arc<Gate>, shutdown: impl Future<Output = ()>) {
    let (mut lobby, clients) = (Lobby::default(), TaskTracker::new());
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            (socket, _) = accept(&listener) => clients.spawn(attend(gate.clone(), socket, lobby.enter())),
        };
        // Otherwise a flood is accepted faster than it is attended to, and the lobby bounds nothing.
        tokio::task::yield_now().await;
    }
    drop(listener);
    gate.stopping.cancel();
    clients.close();
    if timeout(DRAIN, clients.wait()).await.is_err() {
        tracing::warn!("cutting {} connections that were still busy", clients.len());
    }
}

async fn attend(gate: Arc<Gate>, socket: TcpStream, ticket: oneshot::Receiver<()>) {
    if keep_alive(&socket).is_err() {
        return;
    }
    let mut client = Some(Stream::Left(socket));
    let wish = tokio::select! {
        biased;
        wish = greet(&mut client, gate.link.tls()) => wish,
        _evicted = ticket => Err(Fatal::Crowded.into()),
        () = sleep(STARTUP_DEADLINE) => Err(Fatal::Slow(STARTUP_DEADLINE).into()),
        () = gate.stopping.cancelled() => Err(Fatal::Stopping.into()),
    };
    let Some(mut client) = client else { return };
    // Boxed, so that a socket in the lobby does not pay for a session's state.
    let outcome = match wish {
        Ok(Wish::Login(startup)) => Box::pin(session(&gate, &mut client, startup)).await,
        Ok(Wish::Cancel(packet)) => {
            Box::pin(cancel::forward(&gate, &packet)).await;
            Ok(())
        }
        Err(refusal) => Err(refusal),
    };
    let farewell = async {
        if let Err(Refusal::Told(fatal)) = outcome {
            client.write_all(&fatal.encode()).await?;
        }
        client.shutdown().await
    };
    let _client_gone = timeout(FAREWELL, farewell).await;
}

async fn session(gate: &Gate, client: &mut Stream, startup: Vec<u8>) -> Result<(), Refusal> {
    let _slot = gate.admit()?;
    let upstream = hold(gate, client, &startup).await?;
    relay(gate, client, upstream)
        .await
        .map_or(Ok(()), |fatal| Err(fatal.into()))
}

/// Frees the slot of a peer that vanished without closing, in about half a minute.
pub(crate) fn keep_alive(socket: &TcpStream) -> io::Result<()> {
    let probes = TcpKeepalive::new()
        .with_time(Duration::from_secs(15))
        .with_interval(Duration::from_secs(5))
        .with_retries(3);
    SockRef::from(socket).set_tcp_keepalive(&probes)
}
