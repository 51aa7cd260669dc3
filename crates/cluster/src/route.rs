//! Where the gate sends clients: it asks all nodes and believes the highest term.

use crate::{
    Lineage, Lsn, NodeName, Stamped, Term,
    api::{NodeStatus, Role},
    record::RECOVERY_LEAP,
};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Route {
    /// The highest term that any node knows. No session may stay with the primary of a lower one.
    pub term: Term,
    /// The node that says that it serves that term.
    pub primary: Option<NodeName>,
}

/// The newest record that any of the nodes knows.
pub fn newest<'a>(statuses: impl IntoIterator<Item = &'a NodeStatus>) -> Option<&'a Stamped> {
    statuses
        .into_iter()
        .filter_map(|status| status.record.as_ref())
        .max_by_key(|s| s.age())
}

pub fn route<'a>(statuses: impl IntoIterator<Item = &'a NodeStatus> + Clone) -> Route {
    let term: Term = newest(statuses.clone()).map_or(Term(0), |stamped| stamped.record.term);
    let primary: Option<NodeName> = statuses
        .into_iter()
        .filter(|status| status.role == Role::Primary && status.term() == Some(term))
        .map(|status| status.name.clone())
        .min();
    Route { term, primary }
}

/// Where the WAL of `term` ends for the primary that has this lineage. Nothing, if that primary may
/// lack a commit that `term` acknowledged, as it may after a recovery.
pub fn inherited(term: Term, lineage: &Lineage) -> Option<Lsn> {
    // A recovery leaps from the last term that its survivor knew, which can be below `term`.
    let recovered: bool = lineage.term().0 >= term.0 + RECOVERY_LEAP / 2;
    lineage.end_of(term).filter(|_| !recovered)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Fork, Timeline};

    fn lineage(reigns: &[(u64, u64)]) -> Lineage {
        let promote = |lineage: Lineage, (index, &(term, at)): (usize, &(u64, u64))| {
            let (parent, timeline) = (Timeline(index as u32 + 1), Timeline(index as u32 + 2));
            let at = Lsn(at);
            let fork = Fork {
                parent,
                timeline,
                at,
            };
            lineage.promoted(Term(term), &fork)
        };
        reigns.iter().enumerate().fold(Lineage::initial(), promote)
    }

    #[test]
    fn a_terms_wal_ends_at_the_earliest_later_fork() {
        let later = lineage(&[(3, 10), (4, 100), (6, 95)]);
        assert_eq!(inherited(Term(3), &later), Some(Lsn(95)));
        assert_eq!(inherited(Term(5), &later), None);
        assert_eq!(inherited(Term(6), &later), None);
    }

    #[test]
    fn nothing_is_inherited_through_a_recovery() {
        let recovered = lineage(&[(3, 10), (1002, 100), (1003, 200)]);
        assert_eq!(inherited(Term(3), &recovered), None);
        assert_eq!(inherited(Term(1002), &recovered), Some(Lsn(200)));
    }
}
