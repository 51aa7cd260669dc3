//! How a node gets to follow the primary, and when it may start a repair.

use super::{Node, Task};
use crate::{
    Cause, Lineage, Lsn, NodeName, Phase, Position, Record, Rejoin,
    api::{MANAGER_ROLE, NodeStatus, Upstream},
    repair::{Step, Went},
};
use std::time::Duration;

/// Each node in turn gets this long to show whether it follows a new primary or needs a repair.
const TURN: Duration = Duration::from_millis(300);

impl Node {
    /// The role as which to log in to that node, while it is the primary.
    pub fn superuser_of(&self, name: &NodeName) -> &'static str {
        match self
            .peers()
            .any(|peer| &peer.name == name && !peer.has_manager_role)
        {
            true => "postgres",
            false => MANAGER_ROLE,
        }
    }

    /// Ancestry is proved before following: a diverged standby that connected would report its own
    /// flush position, and the primary would take that for an acknowledgement.
    pub(super) fn rejoin(&self, end: Lsn) -> Option<Task> {
        let (primary, upstream) = self.upstream()?;
        let mine: &Lineage = self.durable.lineage.as_ref()?;
        match mine.rejoin(end, &upstream.lineage) {
            _ if self.must_clone == Some(upstream.lineage.term()) => {
                self.rebuild(mine.position(end), None)
            }
            Rejoin::Follow => Some(Task::Follow {
                primary: primary.clone(),
                lineage: upstream.lineage.clone(),
            }),
            // The primary holds all that was acknowledged, so nothing after the fork was.
            Rejoin::Rewind { from } => self.rebuild(mine.position(from), Some(from)),
            Rejoin::Clone => self.rebuild(mine.position(end), None),
        }
    }

    pub(super) fn rebuild(&self, position: Position, rewind_from: Option<Lsn>) -> Option<Task> {
        let (primary, upstream) = self.upstream()?;
        self.may_repair(self.record()?, upstream)
            .then(|| Task::Rebuild {
                primary: primary.clone(),
                lineage: upstream.lineage.clone(),
                floor: self.durable.floor.max(position),
                rewind_from,
            })
    }

    /// A repair loads the primary, and may leave this node without a copy for a while. So it waits
    /// until the primary serves with a quorum of others, unless there is no quorum without it.
    fn may_repair(&self, record: &Record, upstream: &Upstream) -> bool {
        // A new cluster has nothing to lose, and next to nothing to copy.
        if record.takeover.cause == Cause::Bootstrap && self.durable.lineage.is_none() {
            return true;
        }
        let streams = |name: &NodeName| upstream.standbys.iter().any(|s| &s.member.name == name);
        let others: Vec<&NodeName> = self
            .standby_seats(record)
            .filter(|&n| n != &self.name)
            .collect();
        let streaming: usize = others.iter().filter(|name| streams(name)).count();
        let needed: usize = upstream.copies - 1;
        if streaming >= needed {
            return record.phase == Phase::Serving;
        }
        let (repairing, undecided): (Vec<&NodeStatus>, Vec<&NodeStatus>) = (others.into_iter())
            .filter(|name| !streams(name))
            .filter_map(|name| self.peers.get(name))
            .partition(|peer| peer.rebuilding);
        let has_turn: bool = undecided.is_empty() || self.clock.now >= self.turn_to_repair();
        has_turn && streaming + repairing.len() < needed
    }

    pub(super) fn turn_to_repair(&self) -> Duration {
        let seats = self
            .record()
            .into_iter()
            .flat_map(|r| self.standby_seats(r));
        let before: usize = seats.take_while(|&name| name != &self.name).count();
        self.clock.offered_at + TURN * (before as u32 + 1)
    }

    fn standby_seats<'a>(&'a self, record: &'a Record) -> impl Iterator<Item = &'a NodeName> {
        let data = self.policy.topology.data_nodes();
        data.filter(|name| !record.names_primary(name))
    }

    /// Takes how a step of the running repair went, and gives the next. The first is [`Step::Confirm`].
    pub fn repair_went(&mut self, went: Went) -> Option<Step> {
        let Some(Task::Rebuild { lineage, floor, .. }) = &self.running else {
            return None;
        };
        let (over, floor): (bool, Position) = (!self.is_current(lineage.term()), *floor);
        if went != Went::Badly {
            self.rebuild_moved();
        }
        let next: Step = self.repair.as_mut()?.next(went, over)?;
        self.pledged = Some(floor).filter(|_| next != Step::Follow);
        Some(next)
    }

    /// The current term's primary, once it has been promoted.
    pub(super) fn upstream(&self) -> Option<(&NodeName, &Upstream)> {
        let record: &Record = self.record()?;
        let primary: &NodeName = record.primary.as_ref()?;
        let upstream: &Upstream = self.peers.get(primary)?.upstream.as_ref()?;
        (upstream.lineage.term() == record.term).then_some((primary, upstream))
    }

    /// Whether WAL arrives. PostgreSQL takes no queries while a transaction with over 64 savepoints
    /// is open, and then only the primary can tell.
    pub(super) fn streams(&self) -> bool {
        let listed = |(_, upstream): (&NodeName, &Upstream)| {
            upstream.standbys.iter().any(|s| s.member == self.member())
        };
        self.survey.streaming || (self.survey.lsn.is_none() && self.upstream().is_some_and(listed))
    }
}
