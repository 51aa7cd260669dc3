//! The heartbeat's way to the other nodes, and their vote on its silence.
//!
//! The primary counts its signs of life, and each node's status carries the highest count that it
//! has heard of. That both relays the pulse and echoes it, with no disk on the way. The record's
//! own counter is raised to that count whenever some part might miss the pulse.

use super::Node;
use crate::{
    NodeName, Record,
    api::NodeStatus,
    cohort::majority,
    versions::{Abilities, Ability},
};
use std::collections::BTreeSet;

#[derive(Clone, Debug, Default)]
pub(super) struct Pulse {
    pub count: u64,
    /// On the primary: the highest count that a majority has heard of.
    echoed: u64,
    /// On the primary: the record's counter is to be raised.
    pub owed: bool,
}

/// Who can do without the record's counter.
#[derive(Clone, Debug)]
pub(super) struct Audience {
    /// What this node and all that watch it can do.
    pub here: Abilities,
    /// By their last status. A node never heard may be of any release.
    peers: BTreeSet<NodeName>,
}

impl Default for Audience {
    fn default() -> Self {
        Self {
            here: Abilities::of_this_release(),
            peers: BTreeSet::new(),
        }
    }
}

impl Node {
    /// Takes what each of the peers and gates that watch this node can do.
    pub fn watched_by<'a>(&mut self, watchers: impl IntoIterator<Item = &'a Abilities>) {
        self.audience.here = (watchers.into_iter())
            .fold(Abilities::of_this_release(), |all, one| {
                all.shared_with(one)
            });
    }

    /// The node that the record names has shown a sign of life.
    pub(super) fn lives(&mut self) {
        let all_take_pulses: bool = self.policy.needs_quorum()
            && self.audience.here.has(Ability::Pulse)
            && (self.policy.topology.voters())
                .all(|name| name == &self.name || self.audience.peers.contains(name));
        self.pulse.owed |= !all_take_pulses || self.pulse.echoed < self.pulse.count;
        self.pulse.count += 1;
        self.count_echoes();
    }

    /// Takes the pulse from the status that `peer` has just sent.
    pub(super) fn feel(&mut self, peer: &NodeName) {
        let Some(status) = self.peers.get(peer) else {
            return;
        };
        if !status.abilities.has(Ability::Pulse) {
            self.audience.peers.remove(peer);
        } else if !self.audience.peers.contains(peer) {
            self.audience.peers.insert(peer.clone());
        }
        match self.record() {
            Some(record) if record.names_primary(&self.name) => self.count_echoes(),
            Some(record)
                if status.term() == Some(record.term) && status.pulse > self.pulse.count =>
            {
                self.pulse.count = status.pulse;
                self.heard_heartbeat();
            }
            _ => {}
        }
    }

    /// The highest pulse that has restarted this node's window.
    pub(super) fn pulse_felt(&self, record: &Record) -> u64 {
        if record.names_primary(&self.name) {
            self.pulse.echoed
        } else {
            self.pulse.count
        }
    }

    /// A primary knows that it is heard only from a majority, so one that is cut off stops itself.
    fn count_echoes(&mut self) {
        let term = self.record().map(|record| record.term);
        let current = self.peers().filter(|peer| peer.term() == term);
        let own: u64 = self.pulse.count;
        let mut counts: Vec<u64> = current.map(|p| p.pulse.min(own)).chain([own]).collect();
        counts.sort_unstable();
        let enough: usize = majority(self.policy.topology.voters().count());
        let echoed: u64 = counts.into_iter().nth_back(enough - 1).unwrap_or(0);
        if echoed > self.pulse.echoed {
            self.pulse.echoed = echoed;
            self.heard_heartbeat();
        }
    }

    fn heard_heartbeat(&mut self) {
        if let Some(stamped) = &self.record {
            self.clock.heard(&self.policy, &stamped.record);
        }
    }

    /// Whether silence here may end the term. One deaf node must not depose a primary that the
    /// others hear. A peer of release 0.1 casts no vote, but with it the record's counter is kept
    /// up, and a swap fails if that has moved.
    pub(super) fn silence_is_agreed(&self, record: &Record) -> bool {
        let agrees = |peer: &&NodeStatus| {
            let theirs = peer.record.as_ref().map(|stamped| &stamped.record);
            theirs.is_some_and(|theirs| (theirs.term, theirs.phase) == (record.term, record.phase))
                && peer.suspects != Some(false)
        };
        let needs_no_vote: bool = record.names_primary(&self.name) || !self.policy.needs_quorum();
        self.clock.detector.suspects()
            && (needs_no_vote
                || self.peers().filter(agrees).count() + 1
                    >= majority(self.policy.topology.voters().count()))
    }
}
