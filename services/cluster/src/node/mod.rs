//! One node's mind. Its shell tells it what it sees and what time it is, and asks it what to do:
//! [`Node::task`] for PostgreSQL, [`Node::proposal`] for etcd, and [`Node::wants_proof`] for the
//! heartbeat. Nothing here depends on whether a swap succeeded, only on the records seen since, so
//! a swap with an unknown outcome needs no special care.

mod clock;
mod proposal;
mod request;
mod status;
mod task;

pub use request::Refusal;
pub use task::{Outcome, Task};

use crate::{
    ClusterId, Incarnation, Lineage, Lsn, Member, NodeName, Phase, Policy, Position, Record,
    Stamped, SyncRule, Term,
    api::{NodeStatus, Phases, Resignation, Standby},
};
use clock::Clock;
use serde::{Deserialize, Serialize};
use std::{collections::BTreeMap, time::Duration};

/// What a node keeps across restarts, outside PostgreSQL's data directory.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Durable {
    pub incarnation: Incarnation,
    pub cluster: Option<ClusterId>,
    /// Empty while the data directory is missing or half rebuilt.
    pub lineage: Option<Lineage>,
    /// Where the WAL ended before the last rebuild. The node never reports less.
    pub floor: Position,
}

impl Durable {
    pub fn empty(incarnation: Incarnation, cluster: Option<ClusterId>) -> Self {
        Self {
            incarnation,
            cluster,
            lineage: None,
            floor: Position::default(),
        }
    }
}

/// What the shell last read from PostgreSQL.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Survey {
    pub lsn: Option<Lsn>,
    /// On a standby: WAL is arriving.
    pub streaming: bool,
    /// On a primary: the standbys that stream in its term.
    pub standbys: Vec<Standby>,
    pub oldest_wal: Lsn,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Postgres {
    Stopped,
    /// In recovery with no upstream, all its WAL replayed.
    Detached(Lsn),
    Following(Term),
    Leading(Reign),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Reign {
    term: Term,
    sync: SyncRule,
    /// For one attempt to join: the LSN read once the rule that covers it was in force.
    mark: Option<(u64, Lsn)>,
    /// A commit of this term has been acknowledged.
    proven: bool,
    /// One has been since the last heartbeat.
    beat_owed: bool,
    /// Intervals since a local write succeeded whose replicated twin is still waiting.
    awaiting_standby: Option<u32>,
    open: bool,
    /// Checkpointed for a switchover, with the successor caught up.
    prepared: bool,
    refusal: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Node {
    name: NodeName,
    policy: Policy,
    durable: Durable,
    /// The identity that the cluster gets if this node founds it.
    founding_id: ClusterId,
    /// etcd has answered since boot. Until then a peer's record could be older than a promise that
    /// this node made before it restarted.
    synced: bool,
    /// Why the last call to etcd failed, if it did.
    no_quorum: Option<String>,
    voting: bool,
    record: Option<Stamped>,
    peers: BTreeMap<NodeName, NodeStatus>,
    /// The term in which each peer was seen to crash, and when.
    crashed: BTreeMap<NodeName, (Term, Duration)>,
    postgres: Postgres,
    survey: Survey,
    /// The LSN of the survey before the last.
    earlier_lsn: Option<Lsn>,
    running: Option<Task>,
    /// The last term that this process reported for. It may be promoted in no other.
    reported: Option<Term>,
    resigned: Option<Resignation>,
    /// The term in which only a clone can help.
    must_clone: Option<Term>,
    discard: bool,
    leaving: bool,
    volume_full: bool,
    trouble: Option<String>,
    last_takeover: Option<Phases>,
    clock: Clock,
}

impl Node {
    pub fn new(name: NodeName, policy: Policy, durable: Durable, founding_id: ClusterId) -> Self {
        Self {
            clock: Clock::new(&policy),
            synced: !policy.needs_quorum(),
            name,
            policy,
            durable,
            founding_id,
            no_quorum: Some("etcd has not answered yet".into()),
            voting: false,
            record: None,
            peers: BTreeMap::new(),
            crashed: BTreeMap::new(),
            postgres: Postgres::Stopped,
            survey: Survey::default(),
            earlier_lsn: None,
            running: None,
            reported: None,
            resigned: None,
            must_clone: None,
            discard: false,
            leaving: false,
            volume_full: false,
            trouble: None,
            last_takeover: None,
        }
    }

    /// Takes the result of a linearizable read, or of a swap.
    pub fn heard_etcd(&mut self, stamped: Option<Stamped>) {
        (self.synced, self.no_quorum) = (true, None);
        if let Some(stamped) = stamped {
            self.learn(stamped);
        }
    }

    pub fn lost_etcd(&mut self, why: String) {
        self.no_quorum = Some(why);
    }

    pub fn heard_peer(&mut self, status: NodeStatus) {
        if self
            .durable
            .cluster
            .zip(status.cluster)
            .is_some_and(|(ours, theirs)| ours != theirs)
        {
            return self.lost_peer(&status.name, false);
        }
        // With no quorum nothing can depose a primary: that is what makes the mode unsafe.
        let stubborn: bool = !self.policy.needs_quorum() && self.reign().is_some();
        if let Some(stamped) = status.record.as_ref().filter(|_| self.synced && !stubborn) {
            self.learn(stamped.clone());
        }
        self.crashed.remove(&status.name);
        self.peers.insert(status.name.clone(), status);
    }

    /// `crashed` is certain: the peer's kernel closed its connections, and a redial failed.
    pub fn lost_peer(&mut self, name: &NodeName, crashed: bool) {
        self.peers.remove(name);
        if let Some(term) = self.record().map(|record| record.term).filter(|_| crashed) {
            self.crashed.insert(name.clone(), (term, self.clock.now));
        }
    }

    pub fn surveyed(&mut self, survey: Survey) {
        self.earlier_lsn = std::mem::replace(&mut self.survey, survey).lsn;
    }

    pub fn measured_volume(&mut self, full: bool) {
        self.volume_full = full;
    }

    /// Whether the node's own etcd member runs.
    pub fn votes(&mut self, voting: bool) {
        self.voting = voting;
    }

    pub fn postgres_died(&mut self) {
        self.stopped(None);
    }

    /// The node is shutting down: a primary hands over first.
    pub fn leave(&mut self) {
        self.leaving = true;
    }

    pub fn has_stopped_for_good(&self) -> bool {
        self.leaving && self.postgres == Postgres::Stopped && self.running.is_none()
    }

    pub fn revision(&self) -> Option<u64> {
        self.record.as_ref().map(|stamped| stamped.revision)
    }

    pub fn is_leaving(&self) -> bool {
        self.leaving
    }

    pub fn record(&self) -> Option<&Record> {
        self.record.as_ref().map(|stamped| &stamped.record)
    }

    pub fn peers(&self) -> impl Iterator<Item = &NodeStatus> + Clone {
        self.peers.values()
    }

    pub fn cluster(&self) -> Option<ClusterId> {
        self.durable.cluster
    }

    /// The term that this node's PostgreSQL is a primary in.
    pub fn leads(&self) -> Option<Term> {
        self.reign().map(|reign| reign.term)
    }

    /// Every other voter answers that it has never been part of a cluster, and nor has this node.
    pub fn all_are_empty(&self) -> bool {
        let empty = |name: &NodeName| self.peers.get(name).is_some_and(|p| p.cluster.is_none());
        self.durable.cluster.is_none()
            && self
                .policy
                .topology
                .voters()
                .all(|name| name == &self.name || empty(name))
    }

    /// The term for which the shell should now make a replicated write on a fresh connection.
    pub fn wants_proof(&self) -> Option<Term> {
        let reign: &Reign = self.reign().filter(|reign| !reign.beat_owed)?;
        self.clock.beat_due().then_some(reign.term)
    }

    /// The proof's first half: PostgreSQL itself works, so any further delay is a standby's.
    pub fn wrote_locally(&mut self, term: Term) {
        if let Some(reign) = self.reign_mut().filter(|reign| reign.term == term) {
            reign.awaiting_standby = Some(0);
        }
    }

    pub fn proved(&mut self, term: Term, acknowledged: bool) {
        let Some(reign) = self.reign_mut().filter(|reign| reign.term == term) else {
            return;
        };
        let first: bool = acknowledged && !reign.proven;
        reign.awaiting_standby = None;
        reign.proven |= acknowledged;
        reign.beat_owed |= acknowledged;
        self.clock.beat_made(&self.policy);
        if first {
            self.last_takeover = self.record().map(|record| self.clock.phases(record));
        }
    }

    fn learn(&mut self, new: Stamped) {
        let foreign: bool = self
            .durable
            .cluster
            .is_some_and(|id| id != new.record.cluster);
        if foreign
            || self
                .record
                .as_ref()
                .is_some_and(|old| old.age() >= new.age())
        {
            return;
        }
        self.durable.cluster = Some(new.record.cluster);
        let old: Option<Record> = self.record.take().map(|stamped| stamped.record);
        self.clock.saw(&self.policy, old.as_ref(), &new.record);
        if let Some(reign) = self.reign_mut() {
            reign.beat_owed &= old.is_some_and(|old| old.beat == new.record.beat);
            if new.record.handover.is_none() {
                reign.refusal = None;
            }
        }
        self.record = Some(new);
        self.note_report();
    }

    fn note_report(&mut self) {
        let electing: bool = self
            .record()
            .is_some_and(|record| record.phase == Phase::Electing);
        if let Some(report) = self.report().filter(|report| electing && report.candidate) {
            self.reported = Some(report.term);
        }
    }

    /// PostgreSQL is down. A primary never comes back in the same term, as a restart would show
    /// commits that no standby has.
    fn stopped(&mut self, last_record: Option<Lsn>) {
        let promoting: Option<Term> = match &self.running {
            Some(Task::Promote { term, .. }) => Some(*term),
            _ => None,
        };
        if let Some(term) = self.leads().or(promoting) {
            self.resigned = Some(Resignation { term, last_record });
        }
        self.postgres = Postgres::Stopped;
        self.survey = Survey::default();
    }

    fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            incarnation: self.durable.incarnation,
        }
    }

    fn reign(&self) -> Option<&Reign> {
        match &self.postgres {
            Postgres::Leading(reign) => Some(reign),
            _ => None,
        }
    }

    fn reign_mut(&mut self) -> Option<&mut Reign> {
        match &mut self.postgres {
            Postgres::Leading(reign) => Some(reign),
            _ => None,
        }
    }

    fn founds_cluster(&self) -> bool {
        self.synced
            && self.record.is_none()
            && self.policy.topology.data_nodes().next() == Some(&self.name)
            && self.all_are_empty()
    }

    fn sync_rule(&self, record: &Record) -> SyncRule {
        if self.policy.unsafe_mode.is_some() {
            return SyncRule::default();
        }
        record.cohort.sync_rule(
            &self.name,
            record.joining.as_ref().map(|joining| &joining.member),
        )
    }
}
