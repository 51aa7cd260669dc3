//! Which WAL may be archived, and from whom.
//!
//! Only what comes before an acknowledged commit may be. The store's guarantee puts that commit in
//! every later primary, and with it all earlier WAL. So nothing of a term that never served gets
//! in, nor anything that a deposed primary holds past a fork.

use super::Segment;
use crate::{
    Lineage, Lsn, NodeName, Position, Term,
    api::{NodeStatus, Role},
    route::{inherited, newest},
};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// How long a node that may have a missing segment is waited for. Later WAL waits meanwhile.
const PATIENCE: Duration = Duration::from_secs(60);

/// A primary's word that a commit of its term was acknowledged.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proof {
    pub lineage: Lineage,
    /// The end of a record of that commit's transaction.
    pub acknowledged: Lsn,
}

impl Proof {
    /// Whether the store's history goes on from an archive's end. It may not after a recovery, in an
    /// unsafe mode, or on volumes that were put back from a snapshot. `archived` has the term of the
    /// proof that the archive last went by, and this proof must have been asked for since.
    pub fn continues(&self, archived: Position) -> bool {
        let is_heir: bool = self.lineage.term() == archived.term
            || inherited(archived.term, &self.lineage) >= Some(archived.lsn);
        is_heir && self.acknowledged >= archived.lsn
    }

    /// Where an archive ends that has every whole segment of `size` bytes that this allows.
    pub fn boundary(&self, size: u64) -> Position {
        Position {
            term: self.lineage.term(),
            lsn: Lsn(self.acknowledged.0 - self.acknowledged.0 % size),
        }
    }

    /// The segments that it allows after `archived`, in order.
    pub fn due(&self, archived: Lsn, size: u64) -> impl Iterator<Item = Segment> {
        (archived.0 / size..self.acknowledged.0 / size).map(move |number| {
            Segment::holding(&self.lineage, Lsn(number * size), Lsn((number + 1) * size))
        })
    }
}

/// The nodes whose WAL is that of `term`, the primary first.
pub fn sources(statuses: &[NodeStatus], term: Term) -> Vec<&NodeName> {
    let of_role = |role: Role| {
        let fits = move |it: &&NodeStatus| it.role == role && it.term() == Some(term);
        statuses.iter().filter(fits).map(|status| &status.name)
    };
    of_role(Role::Primary)
        .chain(of_role(Role::Standby))
        .collect()
}

/// Whether to give up a segment that the nodes in `lacking` have been without for `waited`.
pub fn is_lost(statuses: &[NodeStatus], lacking: &[NodeName], waited: Duration) -> bool {
    let all_lack = newest(statuses)
        .is_some_and(|it| it.record.cohort.names().all(|name| lacking.contains(name)));
    all_lack || waited >= PATIENCE
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Fork, Timeline};

    fn promoted(lineage: &Lineage, term: u64, timeline: u32, at: u64) -> Lineage {
        let fork = Fork {
            parent: lineage.timeline_at(Lsn(at)),
            timeline: Timeline(timeline),
            at: Lsn(at),
        };
        lineage.promoted(Term(term), &fork)
    }

    #[test]
    fn each_whole_segment_is_due_once_under_the_timeline_of_its_end() {
        let lineage = promoted(&Lineage::initial(), 1, 2, 20);
        let lineage = promoted(&promoted(&lineage, 2, 3, 33), 4, 5, 36);
        let proof = Proof {
            lineage,
            acknowledged: Lsn(59),
        };
        let due = proof.due(Lsn(10), 10).map(|it| (it.start.0, it.timeline.0));
        assert_eq!(Vec::from_iter(due), [(10, 1), (20, 2), (30, 5), (40, 5)]);
        assert_eq!(proof.boundary(10).lsn, Lsn(50));
    }

    #[test]
    fn an_archive_continues_only_along_the_history_that_it_holds() {
        let first = promoted(&Lineage::initial(), 3, 2, 5);
        let continues = |term, at, acknowledged| {
            let proof = Proof {
                lineage: promoted(&first, term, 3, at),
                acknowledged: Lsn(acknowledged),
            };
            proof.continues(Position {
                term: Term(3),
                lsn: Lsn(40),
            })
        };
        assert!(continues(4, 40, 99));
        assert!(!continues(4, 39, 99), "it lost what was archived");
        assert!(!continues(1003, 50, 99), "it was recovered");
        assert!(!continues(3, 20, 39), "it was put back");
    }
}
