//! The task that serves one client, from accept to close.

use std::convert::Infallible;
use std::future::poll_fn;
use std::io::{self, Write};
use std::net::IpAddr;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Poll, ready};

use bytes::Bytes;
use hyper::StatusCode;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::access_log::Entry;
use crate::client::{ClientStream, Order, Phase, Session, Ticket};
use crate::metrics::METRICS;
use crate::proxy::Proxy;
use crate::refusal::Refusal;
use crate::wire::Reader;

/// The most that hyper holds of one client's input or output, unless a head may be larger.
const BUFFER_BYTES: usize = 64 << 10;

pub async fn serve(socket: TcpStream, session: Arc<Session>, proxy: Arc<Proxy>) {
    let stream = ClientStream::new(socket, session.clone());
    let (stream, unread, order) = serve_http(stream, &session, &proxy).await;
    let websocket = session.state().websocket.take();
    let refusal: Option<Refusal> = order.and_then(|order| parting_word(&stream, &session, order));
    proxy.log(&session, refusal.map(Refusal::status));
    match (order, websocket) {
        (Some(_), _) => {
            if let Some(refusal) = refusal {
                refuse(stream.socket, refusal);
            }
        }
        (None, Some(_)) if proxy.clients.is_stopping() => {}
        (None, Some(replica)) => {
            session.enter(Phase::WebSocket);
            until_ordered(&session, tunnel(stream, unread, replica)).await;
        }
        (None, None) if proxy.clients.is_stopping() => {}
        (None, None) => {
            drop(unread);
            session.enter(Phase::Closing);
            until_ordered(&session, linger(stream.socket)).await;
        }
    }
    proxy.clients.remove(&session);
}

/// Returns the socket, what was read beyond the last request, and any order that cut this short.
async fn serve_http(
    stream: ClientStream,
    session: &Arc<Session>,
    proxy: &Proxy,
) -> (ClientStream, Bytes, Option<Order>) {
    let service =
        service_fn(
            |request| async move { Ok::<_, Infallible>(proxy.respond(request, session).await) },
        );
    let head_bytes = proxy.config.max_head_bytes;
    let mut connection = http1::Builder::new()
        // A stand-in for relayed bytes is known by its address, so hyper must never copy a body.
        .writev(true)
        .max_header_size(head_bytes)
        .max_buf_size(head_bytes.max(BUFFER_BYTES))
        .serve_connection(TokioIo::new(stream), service);
    let mut ticket = Ticket::default();
    let order = poll_fn(|cx| {
        let (order, phase) = {
            let mut state = session.state();
            (state.take_order(cx.waker()), state.progress.phase)
        };
        match order {
            Some(Order::Stop) => {}
            Some(order) => return Poll::Ready(Some(order)),
            // A new connection does not wait: it could be displaced while it stood in line.
            None if phase == Phase::Idle => ready!(proxy.turnstile.poll_pass(&mut ticket, cx)),
            None => {}
        }
        let mut outcome = Pin::new(&mut connection).poll(cx);
        // Only now, so that a request that was waiting for its turn has been read.
        if order == Some(Order::Stop) && outcome.is_pending() {
            Pin::new(&mut connection).graceful_shutdown();
            outcome = Pin::new(&mut connection).poll(cx);
        }
        if let Err(error) = ready!(outcome)
            && error.is_parse()
        {
            // hyper has answered it. Its error does not tell a 414 from a 431.
            let status: StatusCode = match error.is_parse_too_large() {
                true => StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
                false => StatusCode::BAD_REQUEST,
            };
            METRICS.count(status);
            proxy.log(session, Some(status));
        }
        Poll::Ready(None)
    })
    .await;
    let parts = connection.into_parts();
    (parts.io.into_inner(), parts.read_buf, order)
}

/// What a dismissed client is told, unless it expects nothing or is part of the way through a response.
fn parting_word(stream: &ClientStream, session: &Session, order: Order) -> Option<Refusal> {
    match (order, session.state().progress.phase) {
        _ if stream.mid_response => None,
        (Order::MakeRoom, Phase::Head | Phase::Receiving) => Some(Refusal::Crowded),
        (Order::TimeOut, Phase::Head | Phase::Receiving) => Some(Refusal::SlowClient),
        (Order::TimeOut, Phase::Waiting) => Some(Refusal::SlowReplica),
        _ => None,
    }
}

/// Refuses a client for whom there is no room.
pub fn turn_away(socket: TcpStream, peer: IpAddr, proxy: &Proxy) {
    if let Some(log) = &proxy.access_log {
        let entry: Entry = Entry::unread(&peer.to_string());
        log.write(&entry, Some(Refusal::Crowded.status()));
    }
    refuse(socket, Refusal::Crowded);
}

fn refuse(socket: TcpStream, refusal: Refusal) {
    METRICS.count(refusal.status());
    let _client_gone = socket
        .into_std()
        .and_then(|mut socket| socket.write_all(refusal.on_the_wire().as_bytes()));
}

/// Closing with input unread sends a reset, which can destroy a refusal before it is read.
async fn linger(mut socket: TcpStream) -> io::Result<()> {
    socket.shutdown().await?;
    tokio::io::copy(&mut socket, &mut tokio::io::sink()).await?;
    Ok(())
}

async fn tunnel(mut client: ClientStream, unread: Bytes, mut replica: Reader) -> io::Result<()> {
    client.write_all(&replica.unread).await?;
    replica.stream.write_all(&unread).await?;
    tokio::io::copy_bidirectional(&mut client, &mut replica.stream).await?;
    Ok(())
}

/// An error in `work` means that a peer has gone, which ends the connection like anything else.
async fn until_ordered(session: &Session, work: impl Future<Output = io::Result<()>>) {
    let ordered = poll_fn(|cx| match session.state().take_order(cx.waker()) {
        Some(_) => Poll::Ready(()),
        None => Poll::Pending,
    });
    tokio::select! {
        _ = work => {}
        () = ordered => {}
    }
}
