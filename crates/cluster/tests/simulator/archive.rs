//! An archiver that goes by the shipped rules, and the checks on what it stores.
//!
//! It is no wiser than the real one: it asks any node that takes itself for the primary, can be away for
//! long, and acts on a proof however old.

use crate::{
    host::{Entry, Host, Purpose},
    invariants::Violation,
    world::{Planted, World},
};
use devral_cluster::{
    Lsn, Position, Term, Timeline,
    archive::{
        Notice, Segment, Standing,
        feed::Proof,
        keep::{self, Stock},
    },
};
use rand::RngExt;

/// The records in a segment, and those that a node keeps anyway.
const SEGMENT: u64 = 4;
const USUAL: u64 = 8;

#[derive(Default)]
pub struct Archiver {
    pub away: bool,
    proof: Option<Proof>,
    archived: Option<Position>,
    /// From the archive's start, in order.
    stored: Vec<(Segment, Vec<Entry>)>,
    serial: u64,
}

impl Archiver {
    fn tell(&mut self, host: &mut Host) {
        self.serial += 1;
        let standing = Standing {
            needs: self.archived.map(|archived| archived.lsn),
            backlog_limit: u64::MAX,
            ..Standing::default()
        };
        host.manager.as_mut().unwrap().node.heard_archive(&Notice {
            serial: self.serial,
            standing: Some(standing),
        });
    }
}

impl World {
    /// A commit that the archiver asked `host` for has been acknowledged.
    pub fn proved(&mut self, host: usize, term: Term, end: usize) {
        let acknowledged = Lsn(end as u64);
        let node = self.hosts[host]
            .manager
            .as_ref()
            .map(|manager| &manager.node);
        let lineage = node.and_then(|node| node.holds_wal(term, acknowledged));
        // An answer that comes after a later one is to a call that the archiver has given up.
        let is_awaited = |it: &&mut Archiver| {
            it.proof
                .as_ref()
                .is_none_or(|last| last.lineage.term() <= term)
        };
        if let Some((archiver, lineage)) = self.archiver.as_mut().filter(is_awaited).zip(lineage) {
            archiver.proof = Some(Proof {
                lineage: lineage.clone(),
                acknowledged,
            });
        }
    }

    pub fn run_archiver(&mut self) -> Result<(), Violation> {
        if self.archiver.is_none() {
            return Ok(());
        }
        let host = self.rng.random_range(0..self.hosts.len());
        self.refill(host);
        if self.archiver.as_ref().is_some_and(|archiver| archiver.away) {
            return Ok(());
        }
        let node = self.hosts[host]
            .manager
            .as_ref()
            .map(|manager| &manager.node);
        if let Some(term) = node
            .and_then(|node| node.leads())
            .filter(|_| self.hosts[host].primary().is_some())
        {
            if self.planted == Some(Planted::ArchivesWhatIsFlushed) {
                self.proved(host, term, self.hosts[host].flushed);
            } else if !self.hosts[host].postgres_frozen && self.rng.random_bool(0.2) {
                self.write(host, Some(Purpose::Archive));
            }
        }
        let mut archiver = self.archiver.take().unwrap();
        let taken = self.take_segments(&mut archiver, host);
        self.archiver = Some(archiver);
        taken
    }

    fn take_segments(&mut self, archiver: &mut Archiver, host: usize) -> Result<(), Violation> {
        let Some((proof, manager)) = archiver
            .proof
            .clone()
            .zip(self.hosts[host].manager.as_ref())
        else {
            return Ok(());
        };
        let (term, source) = (proof.lineage.term(), &self.hosts[host]);
        let archived = *archiver.archived.get_or_insert(proof.boundary(SEGMENT));
        // No schedule recovers, or runs in an unsafe mode.
        if !proof.continues(archived) {
            return Err(Violation::ArchiveParted);
        }
        for segment in proof.due(archived.lsn, SEGMENT).take(8) {
            let (start, end) = (
                segment.start.0 as usize,
                (segment.start.0 + SEGMENT) as usize,
            );
            let serves = manager.node.holds_wal(term, Lsn(end as u64)).is_some();
            // A file that a power cut has shortened fails the archiver's check.
            let Some(entries) = source
                .wal
                .get(start..end)
                .filter(|_| serves && source.backlog <= start)
            else {
                break;
            };
            // What is archived must survive, just as what is acknowledged must.
            for (at, &entry) in entries.iter().enumerate() {
                self.ledger.archive(term, start + at + 1, entry)?;
            }
            archiver.stored.push((segment, entries.to_vec()));
            archiver.archived = Some(Position {
                term,
                lsn: Lsn(end as u64),
            });
        }
        archiver.tell(&mut self.hosts[host]);
        Ok(())
    }

    fn sight(&self, host: usize) -> Option<(&Standing, Stock)> {
        let node = &self.hosts[host].manager.as_ref()?.node;
        let stock = Stock {
            end: node.wal_end(),
            usual: USUAL,
            burst: USUAL / 2,
            room: u64::MAX,
        };
        Some((node.archive_standing()?, stock))
    }

    /// A checkpoint removes old WAL. One that removes what the archive lacks, from a node that knew, is a fault.
    pub fn recycle(&mut self, host: usize) {
        let Some((standing, stock)) = self.sight(host) else {
            return;
        };
        let extra =
            keep::extra(standing, stock).filter(|_| self.planted != Some(Planted::KeepsNoBacklog));
        // The usual amount leaves room for what is written between two surveys, which bulk work here exceeds.
        let end = stock
            .end
            .map_or(self.hosts[host].flushed as u64, |end| end.0);
        let kept_from = end.saturating_sub(extra.unwrap_or(USUAL)) as usize;
        let needed = self
            .archiver
            .as_ref()
            .and_then(|archiver| archiver.archived);
        let host = &mut self.hosts[host];
        host.dropped_backlog |=
            needed.is_some_and(|it| (host.backlog..kept_from).contains(&(it.lsn.0 as usize)));
        host.backlog = host.backlog.max(kept_from);
    }

    /// A standby fetches what it lacks from its primary.
    fn refill(&mut self, host: usize) {
        let oldest = self.hosts[host].backlog;
        let lacks = (self.sight(host))
            .is_some_and(|(standing, stock)| keep::lacks(standing, stock, Lsn(oldest as u64)));
        if let Some((from, term)) = self.hosts[host].upstream().filter(|_| lacks)
            && self.can_stream(host, from, term)
            && self.planted != Some(Planted::ClonesNoBacklog)
        {
            let earlier = oldest.saturating_sub(8 * SEGMENT as usize);
            self.hosts[host].backlog = oldest.min(earlier.max(self.hosts[from].backlog));
        }
    }

    /// On a healthy cluster: every node comes to hold the backlog, the archiver catches up, and a replay of
    /// its files gives the primary's WAL.
    pub fn check_archive(&mut self) -> Result<(), Violation> {
        let Some(needed) = self
            .archiver
            .as_ref()
            .and_then(|it| it.archived)
            .map(|it| it.lsn.0 as usize)
        else {
            return Ok(());
        };
        if self.hosts.iter().any(|host| host.dropped_backlog) {
            return Err(Violation::ArchiveGap);
        }
        let (primary, data) = (
            self.primary_index(),
            self.policy.topology.data_nodes().count(),
        );
        // With the archiver away, faults can destroy every copy before any is passed on. That is a hole.
        if self.hosts[..data].iter().all(|host| host.backlog > needed) {
            return Ok(());
        }
        let is_passed_on = |world: &Self| {
            world.hosts[..data]
                .iter()
                .all(|host| host.backlog <= needed)
        };
        let archiver = self.archiver.as_mut().unwrap();
        archiver.tell(&mut self.hosts[primary]);
        archiver.away = true;
        if self.hosts[primary].backlog <= needed && !self.run_until(is_passed_on)? {
            return Err(Violation::ArchiveGap);
        }
        self.archiver.as_mut().unwrap().away = false;
        let end = Some(self.hosts[primary].end());
        if !self.run_until(|world| {
            world
                .archiver
                .as_ref()
                .and_then(|it| it.archived)
                .map(|it| it.lsn)
                >= end
        })? {
            return Err(Violation::ArchiveGap);
        }
        let (primary, stored) = (
            &self.hosts[self.primary_index()],
            &self.archiver.as_ref().unwrap().stored,
        );
        let mut next = (stored[0].0.start, Timeline(0));
        for (segment, entries) in stored {
            let at = segment.start.0 as usize;
            let last_fork = primary
                .durable
                .lineage
                .as_ref()
                .unwrap()
                .timeline_at(Lsn(segment.start.0 + SEGMENT));
            if segment.start != next.0 || segment.timeline < next.1 {
                return Err(Violation::ArchiveGap);
            } else if primary.wal.get(at..at + entries.len()) != Some(entries)
                || segment.timeline != last_fork
            {
                return Err(Violation::ArchiveParted);
            }
            next = (Lsn(segment.start.0 + SEGMENT), segment.timeline);
        }
        Ok(())
    }
}
