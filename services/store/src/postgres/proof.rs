//! The heartbeat's proof: a replicated write on a fresh connection, and looks at its progress while
//! it waits. It is never cancelled, because PostgreSQL reports a cancelled wait as a success.

use super::{
    barrier::EMPTY_WRITE,
    session::{Session, connect, is_crowded},
    survey,
};
use crate::{brain::Brain, disk::Reading};
use anyhow::Context;
use devral_cluster::{
    Policy, Term,
    node::{Look, Node, Strain},
};
use std::{convert::Infallible, pin::pin};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_postgres::Client;

/// A record that is flushed on this node alone. It takes no transaction, and so no lock.
const LOCAL_WRITE: &str = "SELECT pg_logical_emit_message(false, 'devral', '', flush => true)";

pub async fn prove(brain: &Brain, policy: &Policy, disk: &watch::Receiver<Reading>) {
    let mut kept = Session::default();
    loop {
        let term: Term = brain.until(Node::wants_proof).await;
        let proof = Proof {
            brain,
            policy,
            disk,
            term,
        };
        let result: anyhow::Result<()> = tokio::select! {
            result = proof.make(&mut kept) => result,
            () = brain.when(|node| node.leads() != Some(term)) => {
                kept.close();
                continue;
            }
        };
        if let Err(error) = &result {
            tracing::warn!("the heartbeat's write failed: {error:#}");
        }
        brain.tell(|node| node.proved(term, result.is_ok()));
    }
}

struct Proof<'a> {
    brain: &'a Brain,
    policy: &'a Policy,
    disk: &'a watch::Receiver<Reading>,
    term: Term,
}

impl Proof<'_> {
    async fn make(&self, kept: &mut Session) -> anyhow::Result<()> {
        // The last proof may have left a flush running in this session.
        let look: Look = self
            .patiently(survey::look(kept, self.term), |_| true)
            .await?;
        self.brain.tell(|node| node.began_proof(self.term, &look));
        let commit = async {
            while self.unless_crowded(self.commit().await)?.is_none() {
                sleep(self.policy.interval).await;
            }
            Ok(())
        };
        tokio::select! {
            result = commit => result,
            never = self.accompany(kept) => match never {},
        }
    }

    async fn commit(&self) -> anyhow::Result<()> {
        let session: Client = self.knock().await?;
        if !self.brain.ask(Node::proof_needs_commit) {
            return Ok(());
        }
        if self.brain.ask(Node::misses_its_partner) {
            session.batch_execute(LOCAL_WRITE).await?;
            self.brain.tell(|node| node.wrote_locally(self.term));
        }
        let term: Term = self.term;
        // Only a term's first proof changes a row, so that an idle cluster leaves autovacuum nothing.
        let write: String =
            format!("UPDATE devral.reign SET term = {term} WHERE term <> {term}; {EMPTY_WRITE}");
        Ok(session.batch_execute(&write).await?)
    }

    /// A look that fails is only a sign of life missed.
    async fn accompany(&self, kept: &mut Session) -> Infallible {
        loop {
            sleep(self.policy.interval / 2).await;
            let look = async {
                self.unless_crowded(
                    self.patiently(self.knock(), |disk| disk.login_has_begun)
                        .await,
                )?;
                self.patiently(kept.rows(LOCAL_WRITE), |_| true).await?;
                survey::look(kept, self.term).await
            };
            if let Ok(mut look) = look.await {
                look.clones_waiting *= usize::from(self.disk.borrow().works);
                self.brain.tell(|node| node.still_proving(self.term, &look));
            }
        }
    }

    async fn knock(&self) -> anyhow::Result<Client> {
        timeout(self.policy.window(), connect())
            .await
            .context("no new connection")?
    }

    /// Waits for something that may need the disk, and says meanwhile whether the disk works.
    /// That counts only once PostgreSQL has `begun` on it.
    async fn patiently<T>(
        &self,
        future: impl Future<Output = T>,
        begun: fn(&Reading) -> bool,
    ) -> T {
        let (mut future, mut readings) = (pin!(future), self.disk.clone());
        let mut start: Instant = Instant::now();
        loop {
            // What the disk did before the wait is no excuse for it.
            let reading: Reading = tokio::select! {
                output = &mut future => return output,
                Ok(reading) = readings.wait_for(|reading| reading.since > start) => *reading,
            };
            start = reading.since;
            let works: bool = reading.strain != Strain::None && begun(&reading);
            self.brain.tell(|node| node.flush_is_slow(self.term, works));
        }
    }

    /// Sets aside an error that only says that clients have used something up.
    fn unless_crowded<T>(&self, result: anyhow::Result<T>) -> anyhow::Result<Option<T>> {
        let Some(why) = result.as_ref().err().and_then(is_crowded) else {
            return result.map(Some);
        };
        self.brain
            .tell(|node| node.proof_is_hindered(self.term, why.into()));
        Ok(None)
    }
}
