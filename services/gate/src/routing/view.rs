//! What the gate believes about the cluster, and what follows from it. Time arrives as an argument.

use std::{
    collections::BTreeMap,
    net::IpAddr,
    time::{Duration, Instant},
};

use devral_cluster::{
    ClusterId, NodeName, Phase, Term,
    api::{NodeStatus, Role},
    route::{newest, route},
};
use devral_link::Sighting;

/// A silent primary must be seen to beat this often, and for this long, before the fault is taken to be the path.
const BEATS_UNHEARD: u64 = 2;
const TIME_UNHEARD: Duration = Duration::from_secs(1);
/// When a partition heals, the nodes' streams come back within this long of each other.
const REDIALS: Duration = Duration::from_secs(2);
const SWITCHOVER_SPACING: Duration = Duration::from_secs(30);

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Node {
    pub name: NodeName,
    pub address: IpAddr,
}

/// Why there is no primary to relay to.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Closed {
    #[error("no store node answers the gate")]
    Unreachable,
    #[error("the store's nodes have not formed a cluster")]
    Forming,
    #[error("no node that the gate reaches serves term {0}")]
    Unserved(Term),
    #[error(
        "{node} belongs to cluster {found}, but this gate belongs to {pinned}. Put the old store volumes back or, \
         if the new cluster is intended, delete /var/lib/devral/gate.json in the gate's container and restart it"
    )]
    Foreign {
        node: NodeName,
        found: ClusterId,
        pinned: ClusterId,
    },
}

pub struct View {
    pinned: Option<ClusterId>,
    /// The highest term ever heard from the pinned cluster. It outlasts the node that told of it.
    term: Term,
    heard: BTreeMap<NodeName, (IpAddr, Box<NodeStatus>)>,
    /// When each node was found silent, and the cluster's heartbeat at that time.
    silent: BTreeMap<NodeName, (Instant, Option<u64>)>,
    asked: Option<Instant>,
}

impl View {
    pub fn new(pinned: Option<ClusterId>) -> Self {
        Self {
            pinned,
            term: Term(0),
            heard: BTreeMap::new(),
            silent: BTreeMap::new(),
            asked: None,
        }
    }

    pub fn see(&mut self, name: NodeName, sighting: Sighting, now: Instant) {
        if matches!(sighting, Sighting::Status { .. }) && self.silent.contains_key(&name) {
            (self.silent.values_mut()).for_each(|(since, _)| *since = now + REDIALS);
        }
        self.heard.remove(&name);
        self.silent.remove(&name);
        match sighting {
            Sighting::Status { address, status } => {
                drop(self.heard.insert(name, (address, status)))
            }
            Sighting::Silent => drop(self.silent.insert(name, (now, None))),
            Sighting::Crashed => {}
        }
        if self.pinned.is_none() {
            self.pinned = route(self.ours())
                .primary
                .and_then(|name| self.heard[&name].1.cluster);
        }
        if self.pinned.is_some() {
            self.term = self.term.max(route(self.ours()).term);
        }
        let beat = self.beat();
        for (_, first_beat) in self.silent.values_mut() {
            // The count starts again with each term.
            *first_beat = Option::min(*first_beat, beat).or(beat);
        }
    }

    /// The cluster of the first primary that ever served this gate.
    pub fn pinned(&self) -> Option<ClusterId> {
        self.pinned
    }

    pub fn term(&self) -> Term {
        self.term
    }

    pub fn primary(&self) -> Result<Node, Closed> {
        let route = route(self.ours());
        match route.primary {
            Some(name) if route.term == self.term => Ok(self.node(&name)),
            _ if self.heard.is_empty() => Err(Closed::Unreachable),
            _ => Err(self.foreign().unwrap_or(match self.term.max(route.term) {
                Term(0) => Closed::Forming,
                term => Closed::Unserved(term),
            })),
        }
    }

    /// What the nodes of this gate's cluster last said.
    pub fn ours(&self) -> impl Iterator<Item = &NodeStatus> + Clone {
        let statuses = self.heard.values().map(|(_, status)| &**status);
        statuses.filter(|status| self.pinned.is_none() || status.cluster == self.pinned)
    }

    pub fn status(&self, node: &Node) -> &NodeStatus {
        &self.heard[&node.name].1
    }

    /// The node that waits for the gates before it hands over the newest term.
    pub fn draining(&self) -> Option<Node> {
        let status = self
            .ours()
            .find(|status| status.draining == Some(self.term))?;
        Some(self.node(&status.name))
    }

    /// The heartbeat, as this node last told it.
    pub fn beat_of(&self, name: &NodeName) -> Option<u64> {
        self.heard.get(name)?.1.beats()
    }

    /// The heartbeat of the newest term, as the best informed node tells it.
    fn beat(&self) -> Option<u64> {
        let latest = self
            .ours()
            .map(|status| (status.term(), status.beats()))
            .max();
        latest?.1
    }

    /// A standby to switch over to, when the primary is well but out of this gate's reach.
    pub fn ask_for_switchover(&mut self, now: Instant) -> Option<Node> {
        let record = &newest(self.ours())?.record;
        let &(since, first_beat) = self.silent.get(record.primary.as_ref()?)?;
        let beating = self.beat()? >= first_beat? + BEATS_UNHEARD && now >= since + TIME_UNHEARD;
        let allowed = !record.paused
            && self
                .asked
                .is_none_or(|asked| now >= asked + SWITCHOVER_SPACING);
        if record.phase != Phase::Serving || !beating || !allowed {
            return None;
        }
        let standbys = self.ours().filter(|status| status.role == Role::Standby);
        let standby = self.node(&standbys.max_by_key(|status| status.lsn)?.name);
        self.asked = Some(now);
        Some(standby)
    }

    fn foreign(&self) -> Option<Closed> {
        let pinned = self.pinned?;
        self.heard.iter().find_map(|(name, (_, status))| {
            let found = status.cluster.filter(|&found| found != pinned)?;
            Some(Closed::Foreign {
                node: name.clone(),
                found,
                pinned,
            })
        })
    }

    fn node(&self, name: &NodeName) -> Node {
        Node {
            name: name.clone(),
            address: self.heard[name].0,
        }
    }
}

#[cfg(test)]
mod tests {
    use devral_cluster::{Cohort, Record, Stamped};

    use super::*;

    struct Scene {
        view: View,
        now: Instant,
        /// What the next status carries.
        record: Record,
    }

    impl Scene {
        /// `a` serves term 1 of cluster 1, and `b` follows it.
        fn serving() -> Self {
            let first = Record::first(ClusterId(1), Cohort::from_iter([]));
            let record = Record {
                phase: Phase::Serving,
                primary: "a".parse().ok(),
                ..first
            };
            let mut scene = Self {
                view: View::new(None),
                now: Instant::now(),
                record,
            };
            scene.says("a", Role::Primary);
            scene.says("b", Role::Standby);
            scene
        }

        fn says(&mut self, name: &str, role: Role) {
            let record = Stamped {
                revision: self.record.beat,
                record: self.record.clone(),
            };
            let status = serde_json::from_value(serde_json::json!({
                "name": name, "incarnation": 1, "cluster": self.record.cluster, "role": role, "record": record,
                "voting": true, "has_quorum": true, "rebuilding": false, "volume_full": false,
            }));
            self.is(
                name,
                Sighting::Status {
                    address: [127, 0, 0, 1].into(),
                    status: status.unwrap(),
                },
            );
        }

        fn is(&mut self, name: &str, sighting: Sighting) {
            self.view.see(name.parse().unwrap(), sighting, self.now);
        }

        fn primary(&self) -> Result<String, Closed> {
            self.view.primary().map(|node| node.name.to_string())
        }

        /// Lets `b` report once a second, and returns the seconds at which the gate asks for a switchover.
        fn asks_within(&mut self, seconds: u64, beats_a_second: u64) -> Vec<u64> {
            let asks = |_: &u64| {
                self.now += Duration::from_secs(1);
                self.record.beat += beats_a_second;
                self.says("b", Role::Standby);
                self.view.ask_for_switchover(self.now).is_some()
            };
            (1..=seconds).filter(asks).collect()
        }
    }

    #[test]
    fn a_higher_term_outlasts_the_node_that_told_of_it() {
        let mut scene = Scene::serving();
        assert_eq!(scene.primary(), Ok("a".into()));
        scene.record.term = Term(2);
        scene.says("b", Role::Joining);
        assert_eq!(scene.primary(), Err(Closed::Unserved(Term(2))));
        scene.is("b", Sighting::Silent);
        assert_eq!(scene.primary(), Err(Closed::Unserved(Term(2))));
        scene.says("b", Role::Primary);
        assert_eq!(scene.primary(), Ok("b".into()));
    }

    #[test]
    fn a_foreign_cluster_neither_serves_nor_deposes() {
        let mut scene = Scene::serving();
        assert_eq!(scene.view.pinned(), Some(ClusterId(1)));
        (scene.record.cluster, scene.record.term) = (ClusterId(2), Term(9));
        scene.says("b", Role::Primary);
        assert_eq!(
            (scene.primary(), scene.view.term()),
            (Ok("a".into()), Term(1))
        );
        scene.is("a", Sighting::Crashed);
        assert!(matches!(
            scene.primary(),
            Err(Closed::Foreign {
                found: ClusterId(2),
                ..
            })
        ));
    }

    #[test]
    fn a_primary_that_beats_out_of_reach_is_switched_over_at_a_limited_rate() {
        let mut scene = Scene::serving();
        assert_eq!(scene.asks_within(5, 1), [0; 0]);
        scene.is("a", Sighting::Silent);
        assert_eq!(scene.asks_within(40, 1), [2, 32]);
    }

    #[test]
    fn a_gate_that_hears_a_standby_again_gives_the_primary_time_to_be_heard_too() {
        let mut scene = Scene::serving();
        scene.is("a", Sighting::Silent);
        scene.is("b", Sighting::Silent);
        // The node on the gate's own host stays in reach.
        scene.says("c", Role::Joining);
        scene.now += Duration::from_secs(20);
        assert_eq!(scene.asks_within(10, 2), [4]);
    }

    #[test]
    fn a_dead_primary_and_a_paused_cluster_are_left_to_the_nodes() {
        let mut scene = Scene::serving();
        scene.is("a", Sighting::Silent);
        assert_eq!(scene.asks_within(40, 0), [0; 0]);
        scene.record.paused = true;
        assert_eq!(scene.asks_within(40, 1), [0; 0]);
    }
}
