//! Carries the node's proposals to etcd, and etcd's record to the node.

use super::{Etcd, gateway::LOCAL};
use crate::{brain::Brain, state};
use anyhow::Context;
use devral_cluster::{
    Member, NodeName, Policy, Record, Stamped,
    node::{Durable, Node},
};
use std::time::Duration;
use tokio::time::sleep;
use tracing::warn;

/// Every node sees the same winner at about the same time, and their swaps would slow the winner's own.
const WINNERS_START: Duration = Duration::from_millis(30);

#[derive(Clone)]
pub struct Register {
    /// Empty in the unsafe `no-quorum` mode, where every swap succeeds.
    etcd: Option<Etcd>,
    brain: Brain,
    interval: Duration,
}

impl Register {
    pub fn new(etcd: Etcd, brain: Brain, policy: &Policy) -> Self {
        Self {
            etcd: policy.needs_quorum().then_some(etcd),
            brain,
            interval: policy.interval,
        }
    }

    pub async fn run(&self, name: &NodeName, durable: &Durable) {
        if let Some(etcd) = self.etcd.as_ref().filter(|_| state::is_survivor()) {
            while let Err(error) = recover(etcd, name, durable).await {
                warn!("cannot recover yet: {error:#}");
                sleep(self.interval).await;
            }
        }
        tokio::join!(self.propose(name), self.poll());
    }

    /// True if etcd answered, whether or not this swap was the one that won.
    pub async fn swap(&self, new: &Stamped) -> bool {
        self.hear(match &self.etcd {
            Some(etcd) => etcd.swap(&etcd.members(), new).await,
            None => Ok(Some(Stamped {
                revision: new.revision + 1,
                record: new.record.clone(),
            })),
        })
    }

    async fn propose(&self, name: &NodeName) {
        loop {
            let proposal: Stamped = self.brain.until(Node::proposal).await;
            let revision = |node: &Node| node.revision();
            let before: Option<u64> = self.brain.ask(revision);
            let swap = async {
                let winner: Option<&NodeName> = proposal.record.primary.as_ref();
                if winner.is_some_and(|winner| winner != name) {
                    sleep(WINNERS_START).await;
                }
                self.swap(&proposal).await
            };
            // Once a peer tells of a newer record, this swap can no longer matter.
            tokio::select! {
                _ = swap => {}
                () = self.brain.when(|node| revision(node) != before) => {}
            }
            if self.brain.ask(revision) == before {
                sleep(Duration::from_millis(20)).await;
            }
        }
    }

    /// Peers pass changes on at once. This read tells whether there is a majority, and is what a
    /// node trusts first after it boots.
    async fn poll(&self) {
        loop {
            let read = match &self.etcd {
                Some(etcd) => etcd.read(&etcd.members()).await,
                None => Ok(None),
            };
            if self.hear(read) {
                sleep(self.interval).await;
            }
        }
    }

    fn hear(&self, answer: anyhow::Result<Option<Stamped>>) -> bool {
        let answered: bool = answer.is_ok();
        self.brain.tell(|node| match answer {
            Ok(record) => node.heard_etcd(record),
            Err(error) => node.lost_etcd(format!("{error:#}")),
        });
        answered
    }
}

/// Rewrites the record in the survivor's own etcd, which has been started as a cluster of one.
async fn recover(etcd: &Etcd, name: &NodeName, durable: &Durable) -> anyhow::Result<()> {
    let (cluster, lineage) = durable
        .cluster
        .zip(durable.lineage.as_ref())
        .context("this node has no data")?;
    let old: Option<Stamped> = etcd.read(&[LOCAL]).await?;
    let term = old
        .as_ref()
        .map_or(lineage.term(), |old| old.record.term.max(lineage.term()));
    let survivor = Member {
        name: name.clone(),
        incarnation: durable.incarnation,
    };
    let record = Record::recovered(cluster, term, survivor);
    let new = Stamped {
        revision: old.map_or(0, |old| old.revision),
        record,
    };
    let held: Option<Stamped> = etcd.swap(&[LOCAL], &new).await?;
    anyhow::ensure!(
        held.is_some_and(|held| held.record == new.record),
        "the record changed meanwhile"
    );
    warn!("recovered from this node alone: writes that only the others held are lost");
    state::unmark_survivor().await
}
