//! The accept loop, and the life of one client's connection.

use std::{net::IpAddr, pin::pin, sync::Arc, time::Duration};

use devral_link::Stream;
use devral_service::http::accept;
use tokio::{
    io::{AsyncWriteExt, copy, sink},
    net::{TcpListener, TcpStream},
    sync::oneshot,
    time::{sleep, timeout},
};
use tokio_util::task::TaskTracker;

use super::{
    Clients, cancel,
    greeting::{Refusal, Wish, greet},
    lobby::Lobby,
    login::log_in,
};
use crate::{keepalive::keep_alive, wire::error::Fatal};

const STARTUP_DEADLINE: Duration = Duration::from_secs(5);
/// For a last message to a client that may not be reading.
const FAREWELL: Duration = Duration::from_secs(1);
/// For transactions to finish at shutdown. Docker kills after ten seconds.
const DRAIN: Duration = Duration::from_secs(5);

pub async fn serve(
    listener: TcpListener,
    clients: &Arc<Clients>,
    shutdown: impl Future<Output = ()>,
) {
    let (mut lobby, tasks) = (Lobby::default(), TaskTracker::new());
    let mut shutdown = pin!(shutdown);
    loop {
        tokio::select! {
            () = &mut shutdown => break,
            (socket, peer) = accept(&listener) => {
                tasks.spawn(attend(clients.clone(), socket, peer.ip().to_canonical(), lobby.enter()))
            }
        };
        // Otherwise a flood is accepted faster than it is attended to, and the lobby bounds nothing.
        tokio::task::yield_now().await;
    }
    drop(listener);
    clients.stopping.cancel();
    tasks.close();
    if timeout(DRAIN, tasks.wait()).await.is_err() {
        tracing::warn!("cutting {} connections that were still busy", tasks.len());
    }
}

async fn attend(
    clients: Arc<Clients>,
    socket: TcpStream,
    address: IpAddr,
    ticket: oneshot::Receiver<()>,
) {
    if keep_alive(&socket).is_err() {
        return;
    }
    let mut client = Some(Stream::Left(socket));
    let wish = tokio::select! {
        biased;
        wish = greet(&mut client, clients.tls.as_ref()) => wish,
        _evicted = ticket => Err(Fatal::Crowded.into()),
        () = sleep(STARTUP_DEADLINE) => Err(Fatal::Slow(STARTUP_DEADLINE).into()),
        () = clients.stopping.cancelled() => Err(Fatal::Stopping.into()),
    };
    let Some(mut client) = client else { return };
    // Boxed, so that a socket in the lobby does not pay for a session's state.
    let outcome = match wish {
        Ok(Wish::Login(startup)) => {
            Box::pin(session(&clients, &mut client, address, startup)).await
        }
        Ok(Wish::Cancel(packet)) => {
            Box::pin(cancel::forward(&clients, &mut client, &packet)).await;
            Ok(Vec::new())
        }
        Err(refusal) => Err(refusal),
    };
    let farewell = async {
        match &outcome {
            Ok(last) => client.write_all(last).await?,
            Err(Refusal::Told(fatal)) => client.write_all(&fatal.encode()).await?,
            Err(Refusal::Gone) => {}
        }
        client.shutdown().await?;
        // To close with a request unread would reset the connection, and could lose that message.
        if outcome.is_ok_and(|last| !last.is_empty()) {
            copy(&mut client, &mut sink()).await?;
        }
        std::io::Result::Ok(())
    };
    let _client_gone = timeout(FAREWELL, farewell).await;
}

/// Returns the last that the client is to be sent.
async fn session(
    clients: &Clients,
    client: &mut Stream,
    address: IpAddr,
    startup: Vec<u8>,
) -> Result<Vec<u8>, Refusal> {
    let _slot = clients.slots.take()?;
    let admitted = Box::pin(log_in(clients, client, address, startup)).await?;
    Ok(clients.sessions.serve(client, admitted).await)
}
