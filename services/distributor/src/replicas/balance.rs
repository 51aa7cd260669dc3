//! Which replica gets a request.

use crate::config::Policy;

/// Best first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Health {
    Ready,
    /// It answers, but fails its check.
    Unready,
    Unchecked,
    Unreachable,
}

#[derive(Clone, Copy, Debug)]
pub struct Candidate {
    pub health: Health,
    /// It has already failed this request.
    pub tried: bool,
    /// The client's cookie names it.
    pub wanted: bool,
    pub in_flight: usize,
}

/// The index of the best of `count` replicas; `candidate` gives `None` for a drained one.
///
/// Health only ranks, so when no replica is ready the others are still tried. Among equals, the
/// first at or after `turn` wins.
pub fn choose(
    policy: Policy,
    count: usize,
    turn: usize,
    candidate: impl Fn(usize) -> Option<Candidate>,
) -> Option<usize> {
    let turn = turn.min(count);
    (turn..count)
        .chain(0..turn)
        .filter_map(|index| Some((index, candidate(index)?)))
        .min_by_key(|(_, candidate)| {
            let load = match policy {
                Policy::RoundRobin => 0,
                Policy::LeastRequests => candidate.in_flight,
            };
            (candidate.health, candidate.tried, !candidate.wanted, load)
        })
        .map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::Health::*;
    use super::*;

    fn replica(health: Health, in_flight: usize) -> Option<Candidate> {
        Some(Candidate {
            health,
            tried: false,
            wanted: false,
            in_flight,
        })
    }

    fn turns(policy: Policy, replicas: &[Option<Candidate>]) -> Vec<usize> {
        let mut turn = 0;
        let next = || {
            let chosen = choose(policy, replicas.len(), turn, |index| replicas[index])?;
            turn = chosen + 1;
            Some(chosen)
        };
        std::iter::from_fn(next).take(4).collect()
    }

    #[test]
    fn round_robin_shares_evenly_among_the_ready_whatever_their_load() {
        let replicas = [replica(Ready, 9), replica(Unready, 0), replica(Ready, 0)];
        assert_eq!(turns(Policy::RoundRobin, &replicas), [0, 2, 0, 2]);
    }

    #[test]
    fn least_requests_rotates_among_the_least_loaded() {
        let replicas = [replica(Ready, 1), replica(Ready, 2), replica(Ready, 1)];
        assert_eq!(turns(Policy::LeastRequests, &replicas), [0, 2, 0, 2]);
    }

    #[test]
    fn with_none_ready_one_that_answers_is_tried_but_never_a_drained_one() {
        let replicas = [None, replica(Unreachable, 0), replica(Unready, 5)];
        assert_eq!(turns(Policy::LeastRequests, &replicas), [2; 4]);
        assert!(turns(Policy::LeastRequests, &[None]).is_empty());
    }

    #[test]
    fn a_client_keeps_its_replica_however_busy_until_another_is_healthier() {
        let wanted = |health| {
            replica(health, 9).map(|each| Candidate {
                wanted: true,
                ..each
            })
        };
        for (own, other, chosen) in [
            (Ready, Ready, 1),
            (Unready, Ready, 0),
            (Unready, Unready, 1),
        ] {
            let replicas = [replica(other, 0), wanted(own)];
            assert_eq!(turns(Policy::LeastRequests, &replicas), [chosen; 4]);
        }
    }

    #[test]
    fn a_retry_goes_elsewhere_unless_the_others_are_unready() {
        let tried = replica(Ready, 0).map(|each| Candidate {
            tried: true,
            ..each
        });
        let policy = Policy::LeastRequests;
        assert_eq!(turns(policy, &[tried, replica(Ready, 7)]), [1; 4]);
        assert_eq!(turns(policy, &[tried, replica(Unready, 0)]), [0; 4]);
    }
}
