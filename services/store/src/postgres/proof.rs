//! Replicated writes that prove something: the heartbeat, and the gate's barrier. None is ever
//! cancelled, because PostgreSQL reports a cancelled wait for a standby as a success.

use super::server::connect;
use crate::brain::Brain;
use anyhow::{Context, ensure};
use devral_cluster::{Policy, Term, node::Node};
use tokio::{sync::Mutex, time::timeout};
use tokio_postgres::Client;

/// A commit that waits for the standbys like any other, but locks and leaves nothing.
const EMPTY_WRITE: &str = "SELECT pg_logical_emit_message(true, 'devral', '')";

pub async fn prove(brain: &Brain, policy: &Policy) {
    loop {
        let term: Term = brain.until(Node::wants_proof).await;
        let result: anyhow::Result<()> = tokio::select! {
            result = write(brain, policy, term) => result,
            () = brain.when(|node| node.leads() != Some(term)) => continue,
        };
        if let Err(error) = &result {
            tracing::warn!("the heartbeat's write failed: {error:#}");
        }
        brain.tell(|node| node.proved(term, result.is_ok()));
    }
}

async fn write(brain: &Brain, policy: &Policy, term: Term) -> anyhow::Result<()> {
    let session: Client = timeout(policy.window(), connect())
        .await
        .context("no new connection")??;
    if policy.may_shrink() {
        session
            .batch_execute(&format!(
                "SET LOCAL synchronous_commit = local; {EMPTY_WRITE}"
            ))
            .await?;
        brain.tell(|node| node.wrote_locally(term));
    }
    Ok(session
        .batch_execute(&format!(
            "UPDATE devral.reign SET term = {term}, beat = beat + 1"
        ))
        .await?)
}

/// WAL is flushed in order, so once a new commit has its quorum, all earlier ones have theirs.
#[derive(Default)]
pub struct Barrier {
    session: Mutex<Option<Client>>,
}

impl Barrier {
    pub async fn pass(&self, brain: &Brain) -> anyhow::Result<Term> {
        let term: Term = brain
            .ask(Node::leads)
            .context("this node is not the primary")?;
        let mut slot = self.session.lock().await;
        let session: &Client = match &mut *slot {
            Some(session) if !session.is_closed() => session,
            slot => slot.insert(connect().await?),
        };
        session.batch_execute(EMPTY_WRITE).await?;
        ensure!(
            brain.ask(Node::leads) == Some(term),
            "term {term} has ended"
        );
        Ok(term)
    }
}
