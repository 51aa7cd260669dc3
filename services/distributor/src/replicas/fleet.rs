//! The replicas that DNS last gave.

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Notify;

use super::balance::{self, Health};
use super::replica::{Lease, Replica};
use crate::affinity::{Key, Token};
use crate::config::Policy;
use crate::lock;

pub struct Fleet {
    pub look_again: Notify,
    affinity: Option<Key>,
    rotation: Mutex<Rotation>,
}

#[derive(Default)]
struct Rotation {
    /// In order of address, because DNS shuffles its answers and round robin must not.
    replicas: Vec<Arc<Replica>>,
    turn: usize,
}

impl Fleet {
    pub fn new(affinity: Option<Key>) -> Self {
        Self {
            look_again: Notify::new(),
            affinity,
            rotation: Mutex::default(),
        }
    }

    pub fn all(&self) -> Vec<Arc<Replica>> {
        lock(&self.rotation).replicas.clone()
    }

    pub fn choose(
        &self,
        policy: Policy,
        tried: &[SocketAddr],
        cookie: Option<Token>,
    ) -> Option<Lease> {
        let Rotation { replicas, turn } = &mut *lock(&self.rotation);
        let chosen = balance::choose(policy, replicas.len(), *turn, |index| {
            replicas[index].candidate(tried.contains(&replicas[index].address), cookie)
        })?;
        // A returning client takes no turn, or it would steer every newcomer to the next replica.
        if !replicas[chosen].answers_to(cookie) {
            *turn = chosen + 1;
        }
        Some(Lease::new(replicas[chosen].clone()))
    }

    /// Makes `addresses` the fleet. Those already in it keep their state.
    pub fn replace(&self, addresses: &BTreeSet<SocketAddr>, newcomer: Health) {
        let replicas = &mut lock(&self.rotation).replicas;
        let find_or_add = |&address: &SocketAddr| {
            let known = replicas.iter().find(|each| each.address == address);
            known.cloned().unwrap_or_else(|| {
                let token: Option<Token> = self.affinity.as_ref().map(|key| key.token(address));
                Arc::new(Replica::new(address, token, newcomer))
            })
        };
        *replicas = addresses.iter().map(find_or_add).collect();
    }

    /// Resolves once a replica is ready, or all have been checked.
    pub async fn first_report(&self) {
        loop {
            let health: Vec<_> = self.all().iter().map(|each| each.health()).collect();
            let all_checked = !health.is_empty() && !health.contains(&Health::Unchecked);
            if all_checked || health.contains(&Health::Ready) {
                return;
            }
            tokio::time::sleep(Duration::from_millis(2)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drain_lasts_until_the_address_leaves_dns() {
        let fleet = Fleet::new(None);
        let addresses = BTreeSet::from([([192, 0, 2, 1], 80).into()]);
        let can_choose = || fleet.choose(Policy::RoundRobin, &[], None).is_some();
        fleet.replace(&addresses, Health::Ready);
        fleet.all()[0].set_drained(true);
        fleet.replace(&addresses, Health::Ready);
        assert!(!can_choose());
        fleet.replace(&BTreeSet::new(), Health::Ready);
        fleet.replace(&addresses, Health::Ready);
        assert!(can_choose());
    }
}
