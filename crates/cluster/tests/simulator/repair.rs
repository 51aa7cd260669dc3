//! Rewinds and clones, by the steps that the decision code gives. They go at the speed of the link
//! and of both disks.

use crate::{
    disk::Ticket,
    host::{Entry, Postgres},
    manager::Manager,
    world::World,
};
use devral_cluster::{
    Fork, Lineage, NodeName, Position,
    node::Outcome,
    repair::{Step, Went},
};

pub struct Repairing {
    step: Step,
    /// What the step has yet to move over the link, once it has begun.
    left: Option<usize>,
    written: Ticket,
    /// The spare folder's WAL and history files.
    spare: (Vec<Entry>, Vec<Fork>),
    /// Where a rewound copy becomes consistent.
    consistent_at: usize,
    pub awaits_checkpoint: bool,
}

impl Default for Repairing {
    fn default() -> Self {
        Self {
            step: Step::Confirm,
            left: None,
            written: Ticket::default(),
            spare: Default::default(),
            consistent_at: 0,
            awaits_checkpoint: false,
        }
    }
}

pub struct Order<'a> {
    pub primary: &'a NodeName,
    pub lineage: &'a Lineage,
    pub floor: Position,
}

impl World {
    pub fn repair(
        &mut self,
        me: usize,
        manager: &mut Manager,
        repair: &mut Repairing,
        order: &Order,
    ) -> Option<Outcome> {
        let went = self.take(me, manager, repair, order)?;
        self.note(|world| format!("{} {:?} went {went:?}", world.hosts[me].name, repair.step));
        let Some(next) = manager.node.repair_went(went) else {
            return Some(match (repair.step, went) {
                (Step::Follow, Went::Well) => Outcome::Done,
                (Step::Detach, Went::Well) => Outcome::At(self.hosts[me].end()),
                (Step::Confirm, _) => Outcome::Refused("out of reach".into()),
                _ => Outcome::Failed("the copy broke off".into()),
            });
        };
        (repair.step, repair.left) = (next, None);
        None
    }

    /// `None` while the step has more to do.
    fn take(
        &mut self,
        me: usize,
        manager: &mut Manager,
        repair: &mut Repairing,
        order: &Order,
    ) -> Option<Went> {
        let (from, term) = (self.index(order.primary), order.lineage.term());
        let (reachable, link) = (self.can_stream(me, from, term), self.link);
        let cramped = self.unique().is_multiple_of(5);
        let [host, source] = self.hosts.get_disjoint_mut([me, from]).unwrap();
        if host.disk.stalled || !host.disk.has_done(repair.written) {
            return None;
        }
        let needs_source = matches!(
            repair.step,
            Step::Confirm | Step::Rewind { .. } | Step::Copy
        );
        if needs_source && !reachable {
            return Some(Went::Badly);
        }
        match repair.step {
            Step::Confirm if cramped => return Some(Went::NoRoom),
            Step::Confirm | Step::Sync => {}
            Step::Quiesce => {
                host.stop_postgres();
                repair.written = host.disk.submit(std::mem::take(&mut host.dirty));
            }
            Step::GiveUp => {
                host.stop_postgres();
                (host.durable.lineage, host.durable.floor) = (None, order.floor);
            }
            Step::Erase => host.hold(Vec::new()),
            Step::Rewind { .. } | Step::Copy if host.full => return Some(Went::NoRoom),
            Step::Rewind { from: fork } if (fork.0 as usize) < source.oldest => {
                return Some(Went::Badly);
            }
            Step::Rewind { .. } | Step::Copy => {
                let kept = match repair.step {
                    Step::Rewind { from: fork } => fork.0 as usize,
                    _ => 0,
                };
                if repair.left.is_none() && repair.step == Step::Copy {
                    source.begin_checkpoint();
                    repair.awaits_checkpoint = true;
                }
                let left = repair
                    .left
                    .get_or_insert(source.flushed.saturating_sub(kept));
                repair.awaits_checkpoint &= source.checkpoints();
                if repair.awaits_checkpoint {
                    return None;
                }
                // Pages travel more tightly packed than the WAL that made them.
                let moved = (*left).min(8 * link);
                (*left, repair.written) = (*left - moved, host.disk.submit(moved / 8));
                manager.node.rebuild_moved();
                if *left > 0 {
                    return None;
                }
                let theirs = source.wal[..source.flushed].iter().skip(kept);
                let wal = host.wal.iter().take(kept).chain(theirs).copied().collect();
                if repair.step == Step::Copy {
                    (repair.spare, repair.consistent_at) = ((wal, source.histories.clone()), 0);
                } else {
                    host.hold(wal);
                    // pg_rewind brings the source's files of WAL, and removes the others.
                    host.backlog = source.backlog;
                    (host.histories, repair.consistent_at) =
                        (source.histories.clone(), source.wal.len());
                }
            }
            Step::Swap => {
                let (wal, histories) = std::mem::take(&mut repair.spare);
                host.hold(wal);
                (host.histories, host.oldest, host.backlog) = (histories, 0, host.wal.len());
            }
            Step::CatchUp => {
                host.postgres = Postgres::Standby(None);
                let before = host.flushed;
                if before < repair.consistent_at || !host.is_flushed() {
                    if repair.left.replace(before) != Some(before) {
                        manager.node.rebuild_moved();
                    }
                    if host.wal.len() < repair.consistent_at {
                        self.fetch(me, from, term);
                    }
                    return None;
                }
            }
            Step::Keep => host.durable.lineage = Some(order.lineage.clone()),
            Step::Follow => self.follow(me, order.primary, order.lineage),
            Step::Detach => {}
        }
        Some(Went::Well)
    }
}
