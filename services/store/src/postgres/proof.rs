//! The heartbeat's proof: a replicated write on a fresh connection, and looks at its progress while
//! it waits. It is never cancelled, because PostgreSQL reports a cancelled wait as a success.

use super::{
    barrier::EMPTY_WRITE,
    session::{Session, connect, is_crowded, postmaster_forks},
    survey,
};
use crate::{brain::Brain, disk::Reading};
use anyhow::Context;
use devral_cluster::{
    Lsn, Policy, Term,
    node::{Look, Node, Strain},
};
use std::{cell::Cell, convert::Infallible, pin::pin, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep, timeout},
};
use tokio_postgres::Client;

/// A record that is flushed on this node alone. It takes no transaction, and so no lock.
const LOCAL_WRITE: &str = "SELECT pg_logical_emit_message(false, 'devral', '', flush => true)";
/// For this long after a login, a look needs only a new process, which costs far less CPU.
const LOGIN_LASTS: Duration = Duration::from_secs(60);

/// Both are opened before they are needed, since clients can use up what a login takes.
#[derive(Default)]
struct Kept {
    looking: Session,
    flushing: Session,
}

pub async fn prove(brain: &Brain, policy: &Policy, disk: &watch::Receiver<Reading>) {
    let (mut kept, logged_in): (Kept, Cell<Option<Instant>>) = Default::default();
    loop {
        let term: Term = brain.until(Node::wants_proof).await;
        let proof = Proof {
            brain,
            policy,
            disk,
            term,
            logged_in: &logged_in,
        };
        let result: anyhow::Result<()> = tokio::select! {
            result = proof.make(&mut kept) => result,
            () = brain.when(|node| node.leads() != Some(term)) => {
                kept = Kept::default();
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
    logged_in: &'a Cell<Option<Instant>>,
}

impl Proof<'_> {
    async fn make(&self, kept: &mut Kept) -> anyhow::Result<()> {
        let first = async {
            let (look, _tried_again_when_needed) = tokio::join!(
                survey::look(&mut kept.looking, self.term),
                kept.flushing.open()
            );
            look
        };
        let look: Look = self.patiently(first, |_| true).await?;
        self.brain.tell(|node| node.began_proof(self.term, &look));
        let commit = async {
            while self.unless_crowded(self.commit().await)?.is_none() {
                sleep(self.policy.interval).await;
            }
            Ok(())
        };
        tokio::select! {
            result = commit => result,
            never = self.accompany(kept, look.flushed) => match never {},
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
    async fn accompany(&self, kept: &mut Kept, mut flushed: Lsn) -> Infallible {
        loop {
            sleep(self.policy.interval / 2).await;
            let door = self.patiently(self.try_door(), |disk| disk.login_has_begun);
            if self.unless_crowded(door.await).is_ok() {
                let _missed = self.flush_and_look(kept, &mut flushed).await;
            }
        }
    }

    /// Looks after a flush of its own. That can queue behind several others, so it also looks
    /// whenever one of those has ended.
    async fn flush_and_look(&self, kept: &mut Kept, flushed: &mut Lsn) -> anyhow::Result<()> {
        let mut flush = pin!(kept.flushing.rows(LOCAL_WRITE));
        let looks = async {
            loop {
                let own = timeout(self.policy.interval / 2, &mut flush).await;
                let has_ended: bool = own.ok().transpose()?.is_some();
                let mut look: Look = survey::look(&mut kept.looking, self.term).await?;
                if look.flushed > std::mem::replace(flushed, look.flushed) || has_ended {
                    look.clones_waiting *= usize::from(self.disk.borrow().works);
                    self.brain.tell(|node| node.still_proving(self.term, &look));
                }
                if has_ended {
                    return Ok(());
                }
            }
        };
        self.patiently(looks, |_| true).await
    }

    async fn try_door(&self) -> anyhow::Result<()> {
        if (self.logged_in.get()).is_some_and(|at| at.elapsed() < LOGIN_LASTS) {
            // In a task of its own it is never dropped halfway, which PostgreSQL would log.
            return tokio::spawn(timeout(self.policy.window(), postmaster_forks())).await??;
        }
        self.knock().await.map(drop)
    }

    async fn knock(&self) -> anyhow::Result<Client> {
        let session: Client = timeout(self.policy.window(), connect())
            .await
            .context("no new connection")??;
        self.logged_in.set(Some(Instant::now()));
        Ok(session)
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
