//! The hosts and the network between them. Time moves in steps, and all chance comes from one seed.

use crate::{
    archive::Archiver,
    host::Host,
    invariants::{Ledger, Violation},
};
use devral_cluster::{Incarnation, Member, Policy, Stamped, Term, api::NodeStatus, seat::Seat};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus, seq::SliceRandom};
use std::time::Duration;

pub const STEP: Duration = Duration::from_millis(25);

/// Mistakes made on purpose at the edge of the decision code, to show that the invariants bite.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Planted {
    OneReportTooFew,
    NoAncestryCheck,
    GrowsBeforeWaiting,
    NeverSuspects,
    /// Release 0.1's heartbeat: only an acknowledged commit is life, only etcd carries it, and a
    /// checkpoint is written all at once.
    JudgesLikeTheFirstRelease,
    /// Takes any wait for the disk as a sign that it is busy.
    ExcusesAStalledDisk,
    /// Drops the note of a promotion that a crash cut short.
    ForgetsThePromotion,
    /// An empty node that hears of no cluster starts one.
    FoundsWhenAlone,
    /// As a plain `archive_command` does.
    ArchivesWhatIsFlushed,
    KeepsNoBacklog,
    ClonesNoBacklog,
}

pub enum Message {
    Status {
        from: usize,
        sent: u64,
        status: Box<NodeStatus>,
    },
    Crashed {
        peer: usize,
        at: u64,
    },
    /// A read if it carries no record. It can land after its sender has died.
    ToEtcd {
        boot: u64,
        swap: Option<Stamped>,
    },
    FromEtcd {
        boot: u64,
        record: Option<Stamped>,
    },
    Ack {
        term: Term,
        member: Member,
        flushed: usize,
    },
}

pub struct World {
    pub rng: Xoshiro256PlusPlus,
    pub policy: Policy,
    pub planted: Option<Planted>,
    pub now: u64,
    pub hosts: Vec<Host>,
    pub etcd: Option<Stamped>,
    pub seats: Vec<Seat>,
    /// The most records that a link carries in a step.
    pub link: usize,
    /// The chance that a client writes in a step.
    pub traffic: f64,
    /// `cut[a][b]`: nothing from `a` reaches `b`.
    pub cut: [[bool; 5]; 5],
    /// The host's PostgreSQL port is cut, and nothing else.
    pub replication_cut: [bool; 5],
    /// The chance that a message or a task takes far longer than usual.
    pub slowness: f64,
    pub ledger: Ledger,
    pub archiver: Option<Archiver>,
    pub transcript: Option<Vec<String>>,
    in_flight: Vec<(u64, usize, Message)>,
    unique: u32,
}

impl World {
    pub fn new(seed: u64, policy: Policy, planted: Option<Planted>) -> Self {
        let hosts = policy
            .topology
            .voters()
            .map(|name| Host::new(name.clone(), Incarnation(0)));
        Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            hosts: hosts.collect(),
            seats: vec![Seat::Unused; policy.topology.voters().count()],
            link: 8,
            traffic: 0.5,
            policy,
            planted,
            now: 0,
            etcd: None,
            cut: Default::default(),
            replication_cut: Default::default(),
            slowness: 0.0,
            ledger: Ledger::default(),
            archiver: None,
            transcript: None,
            in_flight: Vec::new(),
            unique: 0,
        }
    }

    pub fn note(&mut self, line: impl FnOnce(&Self) -> String) {
        if let Some(mut transcript) = self.transcript.take() {
            let line = format!(
                "{:>6} ms  {}",
                (STEP * self.now as u32).as_millis(),
                line(self)
            );
            transcript.push(line);
            self.transcript = Some(transcript);
        }
    }

    pub fn unique(&mut self) -> u32 {
        self.unique += 1;
        self.unique
    }

    pub fn is_slow(&mut self) -> bool {
        self.rng.random_bool(self.slowness)
    }

    /// The step at which something begun now ends.
    pub fn later(&mut self) -> u64 {
        let longest = if self.is_slow() { 60 } else { 1 };
        self.now + self.rng.random_range(0..=longest)
    }

    pub fn send(&mut self, to: usize, message: Message) {
        self.send_after(0, to, message);
    }

    pub fn send_after(&mut self, steps: u64, to: usize, message: Message) {
        let due = self.later() + steps;
        self.in_flight.push((due, to, message));
    }

    pub fn connected(&self, a: usize, b: usize) -> bool {
        !self.cut[a][b] && !self.cut[b][a]
    }

    pub fn step(&mut self) -> Result<(), Violation> {
        self.now += 1;
        let mut order: Vec<usize> = (0..self.hosts.len()).collect();
        order.shuffle(&mut self.rng);
        for host in order {
            self.deliver(host);
            self.run_manager(host)?;
            self.hosts[host].write_out();
            self.stream(host);
            self.commit(host)?;
            self.check_one_can_commit()?;
        }
        self.run_archiver()
    }

    fn deliver(&mut self, to: usize) {
        let (now, frozen) = (self.now, self.hosts[to].manager_frozen);
        let arrives = |(due, host, message): &mut (u64, usize, Message)| {
            let for_manager = !matches!(message, Message::Ack { .. } | Message::ToEtcd { .. });
            *host == to && *due <= now && !(frozen && for_manager)
        };
        let arrived: Vec<_> = self.in_flight.extract_if(.., arrives).collect();
        for (_, _, message) in arrived {
            match message {
                Message::ToEtcd { boot, swap } => self.call_etcd(to, boot, swap),
                Message::Ack {
                    term,
                    member,
                    flushed,
                } => {
                    if let Some(primary) = self.hosts[to].primary_mut().filter(|p| p.term == term) {
                        let before = primary.acks.extract_if(.., |ack| ack.0 == member).next();
                        primary.acks.push((
                            member,
                            flushed.max(before.map_or(0, |ack| ack.1)),
                            now,
                        ));
                    }
                }
                message => self.tell_manager(to, message),
            }
        }
    }
}
