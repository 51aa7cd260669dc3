//! From a startup packet to a backend. The gate checks the password itself, so that it can open
//! another backend for the same client later.

use devral_link::{Stream, Tls};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::timeout,
};

use super::{Clients, greeting::Refusal, hold::hold};
use crate::{
    backend::Login,
    session::Admitted,
    wire::{
        error::Fatal,
        message::{HEADER, length},
        scram::{Challenge, Keys, Verifier, offer},
        startup::Startup,
    },
};

/// PostgreSQL's own limit for a SCRAM message.
const PASSWORD_MESSAGE_LIMIT: usize = 1024 + HEADER;

pub async fn log_in(
    clients: &Clients,
    client: &mut Stream,
    packet: Vec<u8>,
) -> Result<Admitted, Refusal> {
    let (backends, mut why) = (&clients.backends, String::new());
    let late = |why: &String| Fatal::NoPrimary {
        waited: clients.hold_timeout,
        why: why.clone(),
    };
    if let Some(startup) = Startup::read(&packet).filter(|_| clients.moves_sessions)
        && let held = hold(clients, client, backends.verifier(&startup.user, &mut why)).await?
        && let Some((verifier, patience)) = held.ok_or_else(|| late(&why))?
    {
        let exchange = timeout(
            patience,
            check_password(client, clients.tls.as_ref(), &startup, verifier),
        );
        let (keys, last) = exchange.await.map_err(|_| Fatal::SlowPassword)??;
        let login = Login { startup, keys };
        let held = hold(clients, client, backends.log_in(&login, false, &mut why)).await?;
        let (mut backend, nonce) = held.ok_or_else(|| late(&why))?;
        backend.answer.splice(..0, last);
        return Ok(Admitted {
            backend,
            movable: Some((login, nonce)),
        });
    }
    let held = hold(clients, client, backends.offer(&packet, &mut why)).await?;
    Ok(Admitted {
        backend: held.ok_or_else(|| late(&why))?,
        movable: None,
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
    client.write_all(question).await?;
    client.flush().await?;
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
