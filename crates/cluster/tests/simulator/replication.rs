//! WAL on its way from a client to the disks of a quorum.

use crate::{
    host::{Entry, Purpose},
    invariants::Violation,
    world::{Message, World},
};
use devral_cluster::Term;
use rand::RngExt;

/// How many clients can wait for a commit at once.
const SESSIONS: usize = 32;

impl World {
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
        let id = self.unique();
        let host = &mut self.hosts[host];
        let term = host.primary().map_or(Term(0), |primary| primary.term);
        host.wal.push(Entry { id, term });
        host.dirty += 1;
        let end = host.wal.len();
        if let Some((primary, purpose)) = host.primary_mut().zip(purpose) {
            primary.waiting.push((end, purpose));
        }
    }

    /// Like PostgreSQL, a standby appends at its own end, whatever came before. False if it has no stream.
    pub fn fetch(&mut self, standby: usize, from: usize, term: Term) -> bool {
        let have = self.hosts[standby].wal.len();
        if self.hosts[from].oldest > have
            || !self.can_stream(standby, from, term)
            || self.hosts[standby].full
        {
            return false;
        }
        let most = self.rng.random_range(1..=self.link);
        let [host, source] = self.hosts.get_disjoint_mut([standby, from]).unwrap();
        // The receiver takes nothing while it waits for its disk.
        if host.flushed == have {
            let entries = source.wal[..source.flushed].iter().skip(have).take(most);
            host.wal.extend(entries);
            host.dirty += host.wal.len() - have;
        }
        let newest = host.histories.last().map(|fork| fork.timeline);
        let later = source
            .histories
            .iter()
            .filter(|f| Some(f.timeline) > newest);
        host.histories.extend(later.cloned());
        true
    }

    pub fn stream(&mut self, standby: usize) {
        let Some((from, term)) = self.hosts[standby].upstream() else {
            return;
        };
        if self.rng.random_bool(0.3) || !self.fetch(standby, from, term) {
            return;
        }
        let host = &mut self.hosts[standby];
        host.streamed_at = Some(self.now);
        let ack = Message::Ack {
            term,
            member: host.member(),
            flushed: host.flushed,
        };
        self.send(from, ack);
    }

    /// Clients write to every node that lets them in, as sessions that bypass the gate would.
    pub fn commit(&mut self, index: usize) -> Result<(), Violation> {
        let host = &self.hosts[index];
        let Some(primary) = host.primary().filter(|_| !host.postgres_frozen) else {
            return Ok(());
        };
        let has_free_session = primary.waiting.len() < SESSIONS;
        if primary.open && has_free_session && !host.full && self.rng.random_bool(self.traffic) {
            self.write(index, Some(Purpose::Client));
        }
        let host = &mut self.hosts[index];
        let flushed = host.flushed;
        let primary = host.primary_mut().unwrap();
        let (term, sync, acks) = (primary.term, &primary.sync, &primary.acks);
        let has_quorum = |(end, _): &mut (usize, Purpose)| {
            let holders = acks
                .iter()
                .filter(|ack| ack.1 >= *end && sync.standbys.contains(&ack.0));
            flushed >= *end && holders.count() >= sync.needed
        };
        for (end, purpose) in primary
            .waiting
            .extract_if(.., has_quorum)
            .collect::<Vec<_>>()
        {
            let host = &mut self.hosts[index];
            self.ledger.acknowledge(term, end, host.wal[end - 1])?;
            if let Some(manager) = host.manager.as_mut().filter(|_| purpose == Purpose::Proof) {
                manager.proof_acknowledged = true;
            } else if purpose == Purpose::Archive {
                self.proved(index, term, end);
            }
        }
        Ok(())
    }
}
