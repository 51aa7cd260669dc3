//! One node's mind. Its shell tells it what it sees and what time it is, and asks it what to do:
//! [`Node::task`] for PostgreSQL, [`Node::proposal`] for etcd, and [`Node::wants_proof`] for the
//! heartbeat. Nothing here depends on whether a swap succeeded, only on the records seen since, so
//! a swap with an unknown outcome needs no special care.

mod archive;
mod clock;
mod proof;
mod proposal;
mod pulse;
mod rejoin;
mod request;
mod status;
mod task;

pub use proof::Look;
pub use request::Refusal;
pub use task::{Outcome, Task};

use crate::{
    ClusterId, Incarnation, Lineage, Lsn, Member, NodeName, Phase, Policy, Position, Record,
    Stamped, SyncRule, Term,
    api::{NodeStatus, Phases, Resignation, Standby},
    archive::Notice,
    record::RECORD_FORMAT,
    repair::Repair,
    replay::Meter,
};
use clock::Clock;
use proof::Proof;
use pulse::{Audience, Pulse};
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

/// What waits for the node's disk, while that disk gets writes done. A stalled disk is no strain.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Strain {
    #[default]
    None,
    /// PostgreSQL or one of its tools.
    Data,
    /// The WAL that a standby has received.
    Wal,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Voter {
    Down,
    /// It runs. Until it has had a majority it answers no client.
    Starting,
    Answers,
    Silent,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Postgres {
    Stopped,
    /// In recovery with no upstream, all its WAL replayed.
    Detached(Lsn),
    Following(Term),
    Leading(Leadership),
}

/// What a node keeps in mind for as long as it is the primary of one term.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
struct Leadership {
    term: Term,
    sync: SyncRule,
    /// For one attempt to join: the LSN read once the rule that covers it was in force.
    mark: Option<(u64, Lsn)>,
    proof: Proof,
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
    voter: Voter,
    record: Option<Stamped>,
    peers: BTreeMap<NodeName, NodeStatus>,
    /// The term in which each peer was seen to crash, and when.
    crashed: BTreeMap<NodeName, (Term, Duration)>,
    postgres: Postgres,
    survey: Survey,
    /// The LSN of the survey before the last.
    earlier_lsn: Option<Lsn>,
    replay: Meter,
    strain: Strain,
    running: Option<Task>,
    /// How far the running task is, if it is a rebuild.
    repair: Option<Repair>,
    /// The floor of the last rebuild, for as long as the node has acknowledged nothing since. It can
    /// report that while its PostgreSQL is still at work.
    pledged: Option<Position>,
    /// The last term that this process reported for. It may be promoted in no other.
    reported: Option<Term>,
    resigned: Option<Resignation>,
    draining: Option<Term>,
    backend_crashed: Option<Term>,
    /// The term in which only a clone can help.
    must_clone: Option<Term>,
    discard: bool,
    leaving: bool,
    volume_full: bool,
    trouble: Option<String>,
    last_takeover: Option<Phases>,
    clock: Clock,
    pulse: Pulse,
    audience: Audience,
    archive: Option<Notice>,
    /// The processes of base backups that run here.
    backups: u32,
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
            voter: Voter::Down,
            record: None,
            peers: BTreeMap::new(),
            crashed: BTreeMap::new(),
            postgres: Postgres::Stopped,
            survey: Survey::default(),
            earlier_lsn: None,
            replay: Meter::default(),
            strain: Strain::None,
            running: None,
            repair: None,
            pledged: None,
            reported: None,
            resigned: None,
            draining: None,
            backend_crashed: None,
            must_clone: None,
            discard: false,
            leaving: false,
            volume_full: false,
            trouble: None,
            last_takeover: None,
            pulse: Pulse::default(),
            audience: Audience::default(),
            archive: None,
            backups: 0,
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
        let stubborn: bool = !self.policy.needs_quorum() && self.leadership().is_some();
        if let Some(stamped) = status.record.as_ref().filter(|_| self.synced && !stubborn) {
            self.learn(stamped.clone());
        }
        if let Some(notice) = &status.archive {
            self.heard_archive(notice);
        }
        let (name, offered): (NodeName, bool) = (status.name.clone(), self.upstream().is_some());
        self.crashed.remove(&name);
        self.peers.insert(name.clone(), status);
        self.feel(&name);
        if !offered {
            self.clock.offered_at = self.clock.now;
        }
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

    /// Takes how far a standby has received WAL, and how far it has replayed.
    pub fn measured_replay(&mut self, received: Lsn, replayed: Lsn) {
        if matches!(self.postgres, Postgres::Following(_)) {
            self.replay.read(self.clock.now, received, replayed);
        }
    }

    pub fn measured_strain(&mut self, strain: Strain) {
        self.strain = strain;
        if strain != Strain::None && self.clock.rebuild_moved_at.is_some() {
            self.rebuild_moved();
        }
    }

    pub fn disk_is_busy(&self) -> bool {
        self.strain != Strain::None
    }

    pub fn measured_volume(&mut self, full: bool) {
        self.volume_full = full;
    }

    /// Whether the node's own etcd member runs.
    pub fn votes(&mut self, voting: bool) {
        self.voter = if voting { Voter::Starting } else { Voter::Down };
    }

    /// Whether that member has just answered a call that needs neither a disk nor a majority.
    pub fn called_own_member(&mut self, answered: bool) {
        self.voter = match self.voter {
            Voter::Down => Voter::Down,
            _ if answered => Voter::Answers,
            Voter::Starting if self.no_quorum.is_some() => Voter::Starting,
            Voter::Starting | Voter::Answers | Voter::Silent => Voter::Silent,
        };
    }

    pub fn is_voting(&self) -> bool {
        matches!(self.voter, Voter::Starting | Voter::Answers)
    }

    pub fn postgres_died(&mut self) {
        self.stopped(None);
    }

    /// PostgreSQL is ending because one of its processes crashed, which a query can bring about.
    pub fn backend_crashed(&mut self) {
        self.backend_crashed = self.leads().or(self.backend_crashed);
    }

    /// Asks the gates to let their open transactions end, and to start no more in this term.
    pub fn drain(&mut self) {
        self.draining = self.leads();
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
        self.leadership().map(|leadership| leadership.term)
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

    fn learn(&mut self, new: Stamped) {
        let foreign: bool = self
            .durable
            .cluster
            .is_some_and(|id| id != new.record.cluster);
        if foreign
            || new.record.format > RECORD_FORMAT
            || self
                .record
                .as_ref()
                .is_some_and(|old| old.age() >= new.age())
        {
            return;
        }
        self.durable.cluster = Some(new.record.cluster);
        let old: Option<Record> = self.record.take().map(|stamped| stamped.record);
        let felt: u64 = self.pulse_felt(&new.record);
        self.clock
            .saw(&self.policy, old.as_ref(), &new.record, felt);
        match old.filter(|old| old.term == new.record.term) {
            Some(old) => self.pulse.owed &= old.beat == new.record.beat,
            None => self.pulse = Pulse::default(),
        }
        if new.record.handover.is_none() {
            self.amend_leadership(|leadership| leadership.refusal = None);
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

    fn is_current(&self, term: Term) -> bool {
        self.record().is_some_and(|record| record.term == term)
    }

    fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            incarnation: self.durable.incarnation,
        }
    }

    fn leadership(&self) -> Option<&Leadership> {
        match &self.postgres {
            Postgres::Leading(leadership) => Some(leadership),
            _ => None,
        }
    }

    fn leadership_mut(&mut self) -> Option<&mut Leadership> {
        match &mut self.postgres {
            Postgres::Leading(leadership) => Some(leadership),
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
