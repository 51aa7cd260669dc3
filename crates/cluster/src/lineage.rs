//! Which term wrote which stretch of the WAL. Ancestry is proved from this, because timeline
//! numbers can collide across terms.

use crate::{Lsn, Position, Term, Timeline};
use serde::{Deserialize, Serialize};

/// A standby that has missed more takeovers than this is cloned.
const REIGNS_KEPT: usize = 64;

/// The stretch of WAL that one term's primary wrote. It ends where the next one starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reign {
    pub term: Term,
    pub timeline: Timeline,
    pub start: Lsn,
}

/// The reigns of a primary's WAL, oldest first. A standby stores its primary's lineage before it
/// takes a byte from it, so a node's WAL is always a prefix of what its lineage describes.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Lineage(Vec<Reign>);

/// What PostgreSQL's history file says of a promotion.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fork {
    pub parent: Timeline,
    pub timeline: Timeline,
    pub at: Lsn,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rejoin {
    Follow,
    /// The WAL after `from` is not in the primary's history.
    Rewind {
        from: Lsn,
    },
    /// `pg_rewind` would be misled by the timeline numbers, or finds no common past.
    Clone,
}

impl Lineage {
    /// The lineage of a data directory fresh from `initdb`.
    pub fn initial() -> Self {
        Self(vec![Reign {
            term: Term(0),
            timeline: Timeline(1),
            start: Lsn(0),
        }])
    }

    /// The term of the primary that this lineage leads to.
    pub fn term(&self) -> Term {
        self.0.last().map_or(Term(0), |reign| reign.term)
    }

    /// Where that primary's own WAL starts.
    pub fn start(&self) -> Lsn {
        self.0.last().map_or(Lsn(0), |reign| reign.start)
    }

    /// How far the WAL of an earlier term is part of this lineage, if it is at all.
    pub fn end_of(&self, term: Term) -> Option<Lsn> {
        let place: usize = self.0.iter().position(|reign| reign.term == term)?;
        self.0[place + 1..].iter().map(|reign| reign.start).min()
    }

    /// The position of a WAL in this lineage that ends at `lsn`.
    pub fn position(&self, lsn: Lsn) -> Position {
        Position {
            term: self.reign_at(lsn).map_or(Term(0), |reign| reign.term),
            lsn,
        }
    }

    /// The timeline of the last record of a WAL that ends at `lsn`.
    pub fn timeline_at(&self, lsn: Lsn) -> Timeline {
        self.reign_at(lsn)
            .map_or(Timeline(1), |reign| reign.timeline)
    }

    fn reign_at(&self, lsn: Lsn) -> Option<&Reign> {
        self.0.iter().rfind(|reign| reign.start < lsn)
    }

    /// The lineage after a promotion, without the reigns that the node's WAL never reached.
    pub fn promoted(&self, term: Term, fork: &Fork) -> Self {
        let past = self
            .0
            .iter()
            .copied()
            .take_while(|reign| reign.timeline <= fork.parent);
        Self(
            past.chain([Reign {
                term,
                timeline: fork.timeline,
                start: fork.at,
            }])
            .collect(),
        )
    }

    /// Forgets the oldest reigns. Only for when the last term served: then a quorum holds a record
    /// of that term, and it does no harm that older positions lose their terms.
    pub fn trimmed(&self) -> Self {
        Self(self.0[self.0.len().saturating_sub(REIGNS_KEPT)..].to_vec())
    }

    /// How a node with this lineage, whose WAL ends at `end`, gets to follow `primary`.
    pub fn rejoin(&self, end: Lsn, primary: &Self) -> Rejoin {
        let shared = self.0.iter().enumerate().rev().find_map(|(mine, reign)| {
            Some((mine, primary.0.iter().position(|theirs| theirs == reign)?))
        });
        let Some((mine, theirs)) = shared else {
            return Rejoin::Clone;
        };
        let (foreign, ahead) = (&self.0[mine + 1..], &primary.0[theirs + 1..]);
        let parting: Option<Lsn> = foreign.iter().chain(ahead).map(|reign| reign.start).min();
        let diverged: Option<Lsn> = parting.filter(|&parting| end > parting);
        let collides: bool = foreign
            .iter()
            .any(|ours| ahead.iter().any(|its| its.timeline == ours.timeline));
        match diverged {
            None if foreign.is_empty() => Rejoin::Follow,
            Some(from) if !collides => Rejoin::Rewind { from },
            // With no WAL to rewind, a foreign reign's history file would stay behind.
            _ => Rejoin::Clone,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn promote(from: &Lineage, term: u64, parent: u32, timeline: u32, at: u64) -> Lineage {
        let fork = Fork {
            parent: Timeline(parent),
            timeline: Timeline(timeline),
            at: Lsn(at),
        };
        from.promoted(Term(term), &fork)
    }

    fn first() -> Lineage {
        promote(&Lineage::initial(), 1, 1, 2, 10)
    }

    #[test]
    fn a_node_follows_up_to_the_fork_and_rewinds_past_it() {
        let primary = promote(&first(), 2, 2, 3, 100);
        assert_eq!(first().rejoin(Lsn(100), &primary), Rejoin::Follow);
        assert_eq!(
            first().rejoin(Lsn(101), &primary),
            Rejoin::Rewind { from: Lsn(100) }
        );
        assert_eq!(primary.rejoin(Lsn(500), &primary), Rejoin::Follow);
    }

    #[test]
    fn the_same_timeline_in_two_terms_needs_a_clone() {
        let failed = promote(&first(), 2, 2, 3, 100);
        assert_eq!(
            failed.rejoin(Lsn(120), &promote(&first(), 3, 2, 3, 100)),
            Rejoin::Clone
        );
        assert_eq!(
            failed.rejoin(Lsn(120), &promote(&first(), 3, 2, 4, 110)),
            Rejoin::Rewind { from: Lsn(100) }
        );
    }

    #[test]
    fn a_position_has_the_term_of_its_last_record() {
        let lineage = promote(&first(), 2, 2, 3, 100);
        assert_eq!(lineage.position(Lsn(100)).term, Term(1));
        assert_eq!(lineage.position(Lsn(101)).term, Term(2));
    }

    #[test]
    fn a_promotion_drops_reigns_that_the_wal_never_reached() {
        let adopted = promote(&first(), 2, 2, 3, 100);
        assert_eq!(
            promote(&adopted, 3, 2, 4, 90),
            promote(&first(), 3, 2, 4, 90)
        );
    }

    #[test]
    fn the_earliest_fork_counts_even_if_a_later_term_made_it() {
        let primary = promote(&promote(&first(), 2, 2, 3, 100), 3, 3, 4, 95);
        assert_eq!(
            first().rejoin(Lsn(100), &primary),
            Rejoin::Rewind { from: Lsn(95) }
        );
    }

    #[test]
    fn a_node_from_before_the_kept_reigns_is_cloned() {
        let long = (2..80).fold(first(), |lineage, n| {
            promote(&lineage.trimmed(), n, n as u32, n as u32 + 1, n * 100)
        });
        assert_eq!(first().rejoin(Lsn(50), &long), Rejoin::Clone);
    }
}
