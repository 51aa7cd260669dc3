//! One attempt to open a backend.

use std::time::Duration;

use anyhow::{Context, bail, ensure};
use bytes::Buf;
use devral_link::Link;
use tokio::time::sleep;

use super::{
    connection::{Backend, receive, send},
    dial::dial,
};
use crate::{
    routing::Target,
    wire::{
        command::Shelf,
        error::{self, ADMIN_SHUTDOWN, CANNOT_CONNECT_NOW, NOT_AUTHORISED},
        message::Message,
        module::{Build, Identity, Report},
        scram::{Claim, Keys, SASL, SASL_CONTINUE, SASL_FINAL},
    },
};

/// A node that is stepping down refuses the app just as a healthy one refuses a role without LOGIN.
/// The refusal is believed if the node is still the primary after this long.
const STEP_DOWN: Duration = Duration::from_millis(500);

/// With keys it goes on until the backend is ready or has refused. Without, it stops where the
/// password is asked for. An error means that the same packet may do better later.
pub async fn open(
    link: &Link,
    target: Target,
    packet: Vec<u8>,
    keys: Option<&Keys>,
) -> anyhow::Result<Box<Backend>> {
    target.tenure.asked();
    let mut server = dial(link, &target).await?;
    send(&mut server, &packet).await?;
    let mut claim: Option<Claim> = keys.map(|keys| Claim::new(keys, &rand::random::<[u8; 18]>()));
    let (mut answer, mut key): (Vec<u8>, Vec<u8>) = Default::default();
    let (mut hello, mut is_ready): (Option<(Identity, Build)>, bool) = (None, false);
    loop {
        let start: usize = answer.len();
        let message = Message(receive(&mut server, &mut answer).await?);
        if let Some(Report::Hello(identity, build)) = Report::read(message) {
            hello = Some((identity, build));
        }
        match (message.tag(), &mut claim) {
            (b'E', _) => match error::code(message.body()) {
                Some(CANNOT_CONNECT_NOW | ADMIN_SHUTDOWN) => bail!("it is starting or stopping"),
                Some(NOT_AUTHORISED) => break sleep(STEP_DOWN).await,
                _ => break,
            },
            (b'R', None) => break,
            (b'R', Some(claim)) => {
                if let Some(reply) = authenticate(claim, message.body())? {
                    send(&mut server, &reply).await?;
                    answer.truncate(start);
                }
            }
            (b'K', _) => key = message.body().to_vec(),
            // Without the module, the client could read the handshake.
            (b'Z', _) => {
                is_ready = true;
                break ensure!(
                    hello.is_some(),
                    "it is of release 0.1; upgrade the store before the gate"
                );
            }
            _ => {}
        }
    }
    Ok(Box::new(Backend {
        target,
        server,
        answer,
        hello: hello.filter(|_| is_ready),
        key,
        shelf: Shelf::default(),
        is_worn: false,
    }))
}

/// The reply to an Authentication message, or nothing if that is for the client to see.
fn authenticate(claim: &mut Claim, mut body: &[u8]) -> anyhow::Result<Option<Vec<u8>>> {
    Ok(Some(match body.try_get_u32()? {
        0 => return Ok(None),
        SASL => claim.first(),
        SASL_CONTINUE => claim
            .respond(body)
            .context("its SCRAM message is malformed")?,
        SASL_FINAL if claim.accepts(body) => Vec::new(),
        _ => bail!("it does not prove that it knows the role's password"),
    }))
}
