//! What must hold. These checks read the model, never the decision code's own beliefs.

use crate::{
    host::{Entry, Host},
    world::World,
};
use devral_cluster::{NodeName, Term};

#[derive(Debug, PartialEq)]
pub enum Violation {
    TwoCanCommit(NodeName, NodeName),
    Lost {
        acknowledged_in: Term,
        missing_in: Term,
    },
    /// A node takes its last record for another term's.
    WrongLineage(NodeName),
    SecondCluster(NodeName),
    VotesWithLostLog(NodeName),
    /// There were more terms than faults.
    NeedlessTakeover,
    /// A standby that was only slow was dropped from the cohort.
    NeedlessShrink,
    /// A primary that made no progress at all outlasted its window.
    SlowToDepose,
    /// The archive holds WAL that is not of the surviving history.
    ArchiveParted,
    /// WAL that the archive lacks was removed, not passed on to a clone, or never taken.
    ArchiveGap,
    DoesNotServe,
    DoesNotHeal,
}

#[derive(Default)]
pub struct Ledger {
    acknowledged: Vec<(Term, usize, Entry)>,
    archived: Vec<(Term, usize, Entry)>,
    promotions: Vec<(Term, Vec<Entry>)>,
}

fn check(
    (term, end, entry): (Term, usize, Entry),
    later: Term,
    wal: &[Entry],
) -> Result<(), Violation> {
    if later > term && wal.get(end - 1) != Some(&entry) {
        return Err(Violation::Lost {
            acknowledged_in: term,
            missing_in: later,
        });
    }
    Ok(())
}

impl Ledger {
    pub fn acknowledge(&mut self, term: Term, end: usize, entry: Entry) -> Result<(), Violation> {
        self.acknowledged.push((term, end, entry));
        self.promotions
            .iter()
            .try_for_each(|(later, wal)| check((term, end, entry), *later, wal))
    }

    pub fn promote(&mut self, term: Term, wal: &[Entry]) -> Result<(), Violation> {
        self.promotions.push((term, wal.to_vec()));
        self.acknowledged
            .iter()
            .try_for_each(|&commit| check(commit, term, wal))?;
        (self.archived.iter())
            .try_for_each(|&record| check(record, term, wal).or(Err(Violation::ArchiveParted)))
    }

    pub fn archive(&mut self, term: Term, end: usize, entry: Entry) -> Result<(), Violation> {
        self.archived.push((term, end, entry));
        (self.promotions.iter()).try_for_each(|(later, wal)| {
            check((term, end, entry), *later, wal).or(Err(Violation::ArchiveParted))
        })
    }

    pub fn commits(&self) -> usize {
        self.acknowledged.len()
    }
}

impl World {
    /// A node can get a commit acknowledged if enough standbys still point at it: cuts and freezes
    /// may end at any moment, so they do not count in its disfavour.
    pub fn check_one_can_commit(&self) -> Result<(), Violation> {
        let can_commit = |(index, host): &(usize, &Host)| {
            host.primary().is_some_and(|primary| {
                let attached = self
                    .hosts
                    .iter()
                    .filter(|standby| standby.upstream() == Some((*index, primary.term)));
                attached
                    .filter(|standby| primary.sync.standbys.contains(&standby.member()))
                    .count()
                    >= primary.sync.needed
            })
        };
        if self
            .hosts
            .iter()
            .filter(|host| host.primary().is_some())
            .count()
            < 2
        {
            return Ok(());
        }
        let mut able = self
            .hosts
            .iter()
            .enumerate()
            .filter(can_commit)
            .map(|(_, host)| host.name.clone());
        able.next()
            .zip(able.next())
            .map_or(Ok(()), |(a, b)| Err(Violation::TwoCanCommit(a, b)))
    }

    /// Whether the running nodes are a majority with the data: enough voters, enough of the cohort
    /// to rule out a write that they lack, and a whole copy as far on as any of them has been.
    pub fn has_majority_with_data(&self) -> bool {
        let Some(record) = self.etcd.as_ref().map(|stamped| &stamped.record) else {
            return false;
        };
        let running = || self.hosts.iter().filter(|host| host.manager.is_some());
        let counted =
            || running().filter(|host| record.cohort.counts(&host.name, host.durable.incarnation));
        let seated = running().filter(|host| record.cohort.names().any(|name| name == &host.name));
        let furthest = counted().filter_map(Host::position).max();
        running().filter(|host| host.has_etcd_data).count() > self.hosts.len() / 2
            && counted().count() >= record.cohort.report_quorum()
            && (self.policy.may_shrink() || seated.count() >= record.cohort.write_quorum())
            && furthest.is_some()
            && furthest >= counted().map(|host| host.durable.floor).max()
    }
}
