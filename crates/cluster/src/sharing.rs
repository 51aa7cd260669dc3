//! How the gates divide the connection limit, and what a gate says of its backends.
//!
//! Each gate that shares backends tells the primary's manager what it has and wants, a few times a
//! second. A gate gets more only once another has given it up, so their sum stays within the limit.

use serde::{Deserialize, Serialize};
use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

/// A gate that has been silent for this long has gone, with its backends.
const LAPSE: Duration = Duration::from_secs(3);
/// By then a new primary has heard from every gate that shares.
const ROLL_CALL: Duration = Duration::from_secs(2);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    /// A random number for one life of the gate.
    pub gate: u64,
    /// Empty for the connection limit, and else the role whose own limit is meant.
    pub role: Option<String>,
    pub limit: usize,
    /// The backends that it has, or may open.
    pub held: usize,
    /// Its clients that use a backend or wait for one.
    pub busy: usize,
    pub clients: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Allotment {
    pub backends: usize,
    /// How many gates watch the primary.
    pub gates: usize,
}

/// The gates' last claims, the oldest first. In each, `held` includes what it was then allotted.
#[derive(Debug, Default)]
pub struct Ledger {
    claims: Vec<(Instant, Claim)>,
    since: Option<Instant>,
}

impl Ledger {
    pub fn allot(&mut self, mut claim: Claim, gates: usize, now: Instant) -> Allotment {
        self.claims.retain(|(at, _)| now < *at + LAPSE);
        self.since.take_if(|_| self.claims.is_empty());
        let since: Instant = *self.since.get_or_insert(now);
        (self.claims).retain(|(_, old)| (old.gate, &old.role) != (claim.gate, &claim.role));
        let rivals = self.claims.iter().map(|(_, other)| other);
        // With more claims than gates, the oldest are of gates that have since been restarted.
        let rivals = rivals.filter(|other| other.role == claim.role).rev();
        let mut all: Vec<&Claim> = rivals.take(gates.saturating_sub(1)).collect();
        let free: usize = (claim.limit).saturating_sub(all.iter().map(|other| other.held).sum());
        all.push(&claim);
        let is_complete: bool =
            claim.role.is_some() || all.len() >= gates || now >= since + ROLL_CALL;
        let most: usize = claim.held.max(if is_complete { free } else { 0 });
        let backends: usize = fair_shares(&all, claim.limit)[&claim.gate].min(most);
        claim.held = claim.held.max(backends);
        self.claims.push((now, claim));
        Allotment { backends, gates }
    }
}

/// Deals the limit out evenly: for busy clients, then for idle ones, and then what is left.
fn fair_shares(claims: &[&Claim], limit: usize) -> BTreeMap<u64, usize> {
    let mut shares: BTreeMap<u64, usize> = claims.iter().map(|claim| (claim.gate, 0)).collect();
    let wants: [fn(&Claim) -> usize; 3] = [|c| c.busy, |c| c.clients, |_| usize::MAX];
    for _ in 0..limit {
        let neediest = wants.iter().find_map(|want| {
            let short = claims
                .iter()
                .filter(|claim| shares[&claim.gate] < want(claim));
            short.min_by_key(|claim| (shares[&claim.gate], claim.gate))
        });
        if let Some(claim) = neediest {
            shares.entry(claim.gate).and_modify(|share| *share += 1);
        }
    }
    shares
}

/// The answer at `/status` on a gate's admin port.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct GateStatus {
    pub clients: usize,
    pub client_limit: usize,
    pub backends: usize,
    /// This gate's part of the connection limit.
    pub backend_limit: usize,
    pub waiting: usize,
    /// The sessions that keep a backend from others, the largest group first.
    pub holders: Vec<Holders>,
}

/// Sessions of one role and address that keep their backends for the same reason.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Holders {
    pub count: usize,
    /// A pin, `relayed`, `running` or `idle_in_transaction`.
    pub reason: String,
    /// Whether that outlasts their transactions.
    pub pinned: bool,
    pub role: String,
    pub address: IpAddr,
}

impl std::fmt::Display for Holders {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Self {
            count,
            role,
            address,
            ..
        } = self;
        let (by, reason) = (
            if self.pinned { "pinned by " } else { "" },
            self.reason.replace('_', " "),
        );
        write!(out, "{count} {by}{reason} (role {role:?} from {address})")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Gates that claim in turn, every 200 ms, and give up at once what they must.
    struct Scene {
        ledger: Ledger,
        now: Instant,
        held: Vec<usize>,
    }

    impl Scene {
        fn new(held: &[usize]) -> Self {
            Self {
                ledger: Ledger::default(),
                now: Instant::now(),
                held: held.into(),
            }
        }

        /// Each gate's busy and idle clients.
        fn rounds(&mut self, count: usize, watching: usize, load: &[(usize, usize)]) -> Vec<usize> {
            for _ in 0..count {
                self.now += Duration::from_millis(200);
                for (gate, &(busy, idle)) in load.iter().enumerate() {
                    let claim = Claim {
                        gate: gate as u64,
                        role: None,
                        limit: 20,
                        held: self.held[gate],
                        busy,
                        clients: busy + idle,
                    };
                    self.held[gate] = self.ledger.allot(claim, watching, self.now).backends;
                    assert!(
                        self.held[..load.len()].iter().sum::<usize>() <= 20,
                        "{:?}",
                        self.held
                    );
                }
            }
            self.held[..load.len()].into()
        }
    }

    #[test]
    fn one_gate_has_the_whole_limit_at_once() {
        assert_eq!(Scene::new(&[0]).rounds(1, 1, &[(0, 0)]), [20]);
    }

    #[test]
    fn idle_clients_of_one_gate_do_not_starve_the_busy_ones_of_another() {
        let mut scene = Scene::new(&[0, 0]);
        assert_eq!(scene.rounds(3, 2, &[(0, 500), (0, 0)]), [20, 0]);
        assert_eq!(scene.rounds(3, 2, &[(0, 500), (18, 0)]), [2, 18]);
        assert_eq!(scene.rounds(3, 2, &[(400, 100), (18, 0)]), [10, 10]);
        assert_eq!(scene.rounds(3, 2, &[(0, 3), (0, 0)]), [10, 10]);
    }

    #[test]
    fn a_new_primary_gives_nothing_away_before_it_has_heard_every_gate() {
        let mut scene = Scene::new(&[5, 15]);
        assert_eq!(scene.rounds(9, 2, &[(50, 0)]), [5]);
        assert_eq!(scene.rounds(3, 2, &[(50, 0), (50, 0)]), [10, 10]);
    }

    #[test]
    fn the_share_of_a_gate_that_has_gone_returns() {
        let mut scene = Scene::new(&[10, 10]);
        scene.rounds(1, 2, &[(50, 0), (50, 0)]);
        assert_eq!(scene.rounds(13, 2, &[(50, 0)]), [10]);
        assert_eq!(scene.rounds(2, 2, &[(50, 0)]), [20]);
    }
}
