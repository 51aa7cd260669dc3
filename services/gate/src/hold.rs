//! Holds a new connection until a primary takes its startup packet. The client sees only a slow login.

use std::time::Duration;

use anyhow::{bail, ensure};
use devral_link::Stream;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    time::sleep,
};

use crate::{
    Gate,
    greeting::Refusal,
    metrics::METRICS,
    reign::Target,
    view::Closed,
    wire::{
        error::{self, ADMIN_SHUTDOWN, CANNOT_CONNECT_NOW, Fatal, NOT_AUTHORISED},
        scanner::{HEADER, body_length},
    },
};

/// A node that is stepping down refuses the app just as a healthy one refuses a wrong user name.
/// The refusal is believed if the node is still the primary after this long.
const STEP_DOWN: Duration = Duration::from_millis(500);
const ANSWER_LIMIT: usize = 16 * 1024;

/// A server that has answered the startup packet.
pub struct Upstream {
    pub target: Target,
    pub server: Stream,
    /// That answer, which the client has yet to see.
    pub answer: Vec<u8>,
}

pub async fn hold(gate: &Gate, client: &mut Stream, startup: &[u8]) -> Result<Upstream, Refusal> {
    let waited = gate.config.hold_timeout;
    let mut why = String::new();
    METRICS.held.inc();
    let outcome = tokio::select! {
        biased;
        upstream = reach_primary(gate, startup, &mut why) => Ok(upstream),
        // A client has nothing to say until the server has spoken.
        early = client.read_u8() => Err(early.map_or(Refusal::Gone, |_| Fatal::Garbage.into())),
        () = gate.stopping.cancelled() => Err(Fatal::Stopping.into()),
        () = sleep(waited) => Err(Fatal::NoPrimary { waited, why }.into()),
    };
    METRICS.held.dec();
    outcome
}

/// Tries again at each status from any node, and keeps in `why` what is in the way.
async fn reach_primary(gate: &Gate, startup: &[u8], why: &mut String) -> Upstream {
    let mut news = gate.route.subscribe();
    loop {
        let route: Result<Target, Closed> = news.borrow_and_update().clone();
        match route {
            Err(closed) => *why = closed.to_string(),
            Ok(target) => {
                let primary = &target.reign.primary;
                *why = format!("{primary} does not answer");
                let mut routes = gate.route.subscribe();
                tokio::select! {
                    biased;
                    // A dial to a dead container hangs, and a frozen one never answers.
                    _ = routes.wait_for(|route| route.as_ref() != Ok(&target)) => {}
                    attempt = offer(gate, &target, startup) => match attempt {
                        Ok(upstream) => return upstream,
                        Err(error) => *why = format!("{primary} cannot take the login: {error:#}"),
                    },
                }
            }
        }
        // The sender lives in the gate.
        let _ = news.changed().await;
    }
}

/// An error means that the same packet may do better later.
async fn offer(gate: &Gate, target: &Target, startup: &[u8]) -> anyhow::Result<Upstream> {
    target.reign.asked();
    let mut server = target.dial(&gate.link).await?;
    server.write_all(startup).await?;
    server.flush().await?;
    let mut answer = Vec::new();
    loop {
        let mut header = [0; HEADER];
        server.read_exact(&mut header).await?;
        ensure!(
            answer.len() + body_length(header) < ANSWER_LIMIT,
            "its answer is malformed"
        );
        let mut body = vec![0; body_length(header)];
        server.read_exact(&mut body).await?;
        answer.extend(header.iter().chain(&body));
        match (header[0], error::code(&body)) {
            // NegotiateProtocolVersion and notices come before the verdict.
            (b'v' | b'N', _) => continue,
            (b'E', Some(CANNOT_CONNECT_NOW | ADMIN_SHUTDOWN)) => {
                bail!("it is starting or stopping")
            }
            (b'E', Some(NOT_AUTHORISED)) => sleep(STEP_DOWN).await,
            _ => {}
        }
        return Ok(Upstream {
            target: target.clone(),
            server,
            answer,
        });
    }
}
