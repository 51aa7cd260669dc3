//! The network, etcd and replication. Time moves in steps, and all chance comes from one seed.

use crate::{
    host::{Entry, Host, Purpose},
    invariants::{Ledger, Violation},
};
use devral_cluster::{Incarnation, Member, Policy, Stamped, Term, api::NodeStatus};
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
    /// `cut[a][b]`: nothing from `a` reaches `b`.
    pub cut: [[bool; 5]; 5],
    /// The host's PostgreSQL port is cut, and nothing else.
    pub replication_cut: [bool; 5],
    /// The chance that a message or a task takes far longer than usual.
    pub slowness: f64,
    pub ledger: Ledger,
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
            policy,
            planted,
            now: 0,
            etcd: None,
            cut: Default::default(),
            replication_cut: Default::default(),
            slowness: 0.0,
            ledger: Ledger::default(),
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

    pub fn unique(&mut self) -> Entry {
        self.unique += 1;
        self.unique
    }

    /// The step at which something begun now ends.
    pub fn later(&mut self) -> u64 {
        let longest = if self.rng.random_bool(self.slowness) {
            60
        } else {
            1
        };
        self.now + self.rng.random_range(0..=longest)
    }

    pub fn send(&mut self, to: usize, message: Message) {
        let due = self.later();
        self.in_flight.push((due, to, message));
    }

    pub fn connected(&self, a: usize, b: usize) -> bool {
        !self.cut[a][b] && !self.cut[b][a]
    }

    /// Whether `host` can reach a member that can reach a leader with a majority behind it.
    pub fn reaches_etcd(&self, host: usize) -> bool {
        let voters = || (0..self.hosts.len()).filter(|&voter| self.hosts[voter].votes());
        voters().any(|leader| {
            let followers = || voters().filter(|&voter| self.connected(leader, voter));
            followers().count() > self.hosts.len() / 2
                && followers().any(|f| self.connected(host, f))
        })
    }

    /// Whether `standby` can take WAL from the primary of `term`, if that runs on `from`.
    pub fn can_stream(&self, standby: usize, from: usize, term: Term) -> bool {
        self.hosts[from]
            .primary()
            .is_some_and(|primary| primary.term == term)
            && self.connected(standby, from)
            && [standby, from]
                .iter()
                .all(|&h| !self.hosts[h].postgres_frozen && !self.replication_cut[h])
    }

    pub fn write(&mut self, host: usize, purpose: Option<Purpose>) {
        let entry = self.unique();
        let host = &mut self.hosts[host];
        host.wal.push(entry);
        let end = host.wal.len();
        if let Some((primary, purpose)) = host.primary_mut().zip(purpose) {
            primary.waiting.push((end, purpose));
        }
    }

    pub fn step(&mut self) -> Result<(), Violation> {
        self.now += 1;
        let mut order: Vec<usize> = (0..self.hosts.len()).collect();
        order.shuffle(&mut self.rng);
        for host in order {
            self.deliver(host);
            self.run_manager(host)?;
            self.stream(host);
            self.commit(host)?;
            self.check_one_can_commit()?;
        }
        Ok(())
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

    fn call_etcd(&mut self, host: usize, boot: u64, swap: Option<Stamped>) {
        if !self.reaches_etcd(host) {
            return;
        }
        let revision = self.etcd.as_ref().map_or(0, |stamped| stamped.revision);
        if let Some(Stamped { record, .. }) = swap.filter(|swap| swap.revision == revision) {
            let old = self.etcd.as_ref().map(|old| devral_cluster::Record {
                beat: record.beat,
                ..old.record.clone()
            });
            if old.as_ref() != Some(&record) {
                self.note(|world| format!("{} swaps in {record:?}", world.hosts[host].name));
            }
            self.etcd = Some(Stamped {
                revision: revision + 1,
                record,
            });
        }
        // A lost answer leaves the sender with an unknown outcome.
        if !self.rng.random_bool(self.slowness) {
            self.send(
                host,
                Message::FromEtcd {
                    boot,
                    record: self.etcd.clone(),
                },
            );
        }
    }

    /// Like PostgreSQL, a standby appends at its own end and reports it, whatever came before.
    fn stream(&mut self, standby: usize) {
        let Some((from, term)) = self.hosts[standby].upstream() else {
            return;
        };
        let have = self.hosts[standby].wal.len();
        let kept = self.hosts[from]
            .primary()
            .is_some_and(|primary| primary.oldest <= have);
        if !kept
            || !self.can_stream(standby, from, term)
            || self.hosts[standby].full
            || self.rng.random_bool(0.3)
        {
            return;
        }
        let most = self.rng.random_range(1..=8);
        let entries: Vec<Entry> = self.hosts[from]
            .wal
            .iter()
            .skip(have)
            .take(most)
            .copied()
            .collect();
        let host = &mut self.hosts[standby];
        host.wal.extend(entries);
        host.streamed_at = Some(self.now);
        let ack = Message::Ack {
            term,
            member: host.member(),
            flushed: host.wal.len(),
        };
        let timeline = self.hosts[from].newest_timeline;
        self.hosts[standby].newest_timeline = self.hosts[standby].newest_timeline.max(timeline);
        self.send(from, ack);
    }

    /// Clients write to every node that lets them in, as sessions that bypass the gate would.
    fn commit(&mut self, index: usize) -> Result<(), Violation> {
        let host = &self.hosts[index];
        let Some(primary) = host.primary().filter(|_| !host.postgres_frozen) else {
            return Ok(());
        };
        if primary.open && !host.full && self.rng.random_bool(0.5) {
            self.write(index, Some(Purpose::Client));
        }
        let host = &mut self.hosts[index];
        let primary = host.primary_mut().unwrap();
        let (term, sync, acks) = (primary.term, &primary.sync, &primary.acks);
        let has_quorum = |(end, _): &mut (usize, Purpose)| {
            acks.iter()
                .filter(|ack| ack.1 >= *end && sync.standbys.contains(&ack.0))
                .count()
                >= sync.needed
        };
        for (end, purpose) in primary
            .waiting
            .extract_if(.., has_quorum)
            .collect::<Vec<_>>()
        {
            self.ledger.acknowledge(term, end, host.wal[end - 1])?;
            if let Some(manager) = host.manager.as_mut().filter(|_| purpose == Purpose::Proof) {
                manager.proof_acknowledged = true;
            }
        }
        Ok(())
    }
}
