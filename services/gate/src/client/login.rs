//! From a startup packet to a backend. The gate checks the password itself, so that it can open
//! another backend for the same client later.

use std::net::IpAddr;

use devral_link::{Stream, Tls};
use tokio::{io::AsyncReadExt, time::timeout};

use super::{
    Clients,
    greeting::Refusal,
    hold::{hold, queue},
};
use crate::{
    backend::{Account, Login, send},
    session::Admitted,
    wire::{
        error::Fatal,
        message::{HEADER, length},
        module::{Build, Nonce},
        scram::{Challenge, Keys, Verifier, offer},
        startup::Startup,
    },
};

/// PostgreSQL's own limit for a SCRAM message.
const PASSWORD_MESSAGE_LIMIT: usize = 1024 + HEADER;

pub async fn log_in<'a>(
    clients: &'a Clients,
    client: &mut Stream,
    address: IpAddr,
    packet: Vec<u8>,
) -> Result<Admitted<'a>, Refusal> {
    let (backends, nonce) = (&clients.backends, Nonce(rand::random()));
    if let Some(startup) = Startup::read(&packet) {
        let account = async |why: &mut String| backends.account(&startup.user, why).await;
        if clients.moves_sessions
            && let Some(account) = hold(clients, client, account).await?
        {
            return log_in_itself(clients, client, address, startup, account).await;
        }
    }
    let mut seat = backends.pool.join_relayed(address);
    queue(clients, client, &mut seat).await?.clear().await;
    let backend = hold(clients, client, async |why| {
        backends.offer(&packet, why).await
    })
    .await?;
    Ok(Admitted {
        seat,
        backend,
        login: None,
        nonce,
    })
}

async fn log_in_itself<'a>(
    clients: &'a Clients,
    client: &mut Stream,
    address: IpAddr,
    startup: Startup,
    account: Account,
) -> Result<Admitted<'a>, Refusal> {
    let (backends, nonce) = (&clients.backends, Nonce(rand::random()));
    let exchange = check_password(client, clients.tls.as_ref(), &startup, account.verifier);
    let (keys, last) = timeout(account.patience, exchange)
        .await
        .map_err(|_| Fatal::SlowPassword)??;
    let cap: Option<usize> = account.connection_limit.filter(|&cap| cap > 0);
    let mut seat = backends
        .pool
        .join(&startup.user, &startup.database, cap, address);
    let mut login = Box::new(Login {
        startup,
        keys,
        build: Build::default(),
        is_barred: account.connection_limit == Some(0),
    });
    let mut backend = loop {
        let grant = queue(clients, client, &mut seat).await?;
        let greet = async |why: &mut String| backends.greet(grant, &login, nonce, why).await;
        let backend = hold(clients, client, greet).await?;
        if !backends.must_wait(&backend, &login) {
            break backend;
        }
        seat.wait_again();
    };
    login.build = backend.hello.map_or(login.build, |(_, build)| build);
    backend.answer.splice(..0, last);
    Ok(Admitted {
        seat,
        backend,
        login: Some(login),
        nonce,
    })
}

/// Returns the keys, and the exchange's last message, which the client has yet to be sent.
async fn check_password(
    client: &mut Stream,
    tls: Option<&Tls>,
    startup: &Startup,
    verifier: Verifier,
) -> Result<(Keys, Vec<u8>), Refusal> {
    let negotiation: &[u8] = startup.negotiation.as_deref().unwrap_or_default();
    let initial: Vec<u8> = ask(client, &[negotiation, &offer(tls.is_some())].concat()).await?;
    let nonce: [u8; 18] = rand::random();
    let challenge = Challenge::new(verifier, tls.map(Tls::certificate), &initial, &nonce)?;
    let response: Vec<u8> = ask(client, &challenge.message()).await?;
    challenge.judge(&response)?.ok_or_else(|| {
        tracing::warn!("password authentication failed for user {:?}", startup.user);
        Fatal::WrongPassword(startup.user.clone()).into()
    })
}

/// Returns the body of the client's reply.
async fn ask(client: &mut Stream, question: &[u8]) -> Result<Vec<u8>, Refusal> {
    send(client, question).await?;
    let mut header = [0; HEADER];
    client.read_exact(&mut header).await?;
    let mut body: Vec<u8> = match (header[0], length(&header)) {
        (b'p', Some(length @ ..=PASSWORD_MESSAGE_LIMIT)) => vec![0; length - HEADER],
        (b'X', _) => return Err(Refusal::Gone),
        _ => return Err(Fatal::MalformedScram.into()),
    };
    client.read_exact(&mut body).await?;
    Ok(body)
}
