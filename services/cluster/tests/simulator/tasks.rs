//! Does to the model what the real manager does to PostgreSQL. Each task takes time, and a fault
//! can fall between any two of its stages.

use crate::{
    host::{Postgres, Primary},
    invariants::Violation,
    manager::{INTERVAL, Manager},
    world::{Planted, World},
};
use devral_cluster::{
    Fork, Incarnation, Lineage, Lsn, NodeName, Position, SyncRule, Term, Timeline,
    node::{Durable, Outcome, Task},
};

/// The steps after which a task that gets nowhere fails.
const GIVE_UP: u64 = 100;

pub struct Running {
    task: Task,
    began: u64,
    due: u64,
    /// Its effect has happened, and the manager has yet to hear so.
    outcome: Option<Outcome>,
}

impl World {
    pub fn work(&mut self, me: usize, manager: &mut Manager) -> Result<(), Violation> {
        if let Some((_, sync)) = manager.put_off.take_if(|(due, _)| *due <= self.now)
            && let Some(primary) = self.hosts[me].primary_mut()
        {
            primary.sync = sync;
        }
        let Some(mut running) = manager.running.take() else {
            if let Some(task) = manager.node.task() {
                manager.node.started(task.clone());
                manager.running = Some(Running {
                    task,
                    began: self.now,
                    due: self.later(),
                    outcome: None,
                });
            }
            return Ok(());
        };
        let outcome = if manager.node.task_is_stale() {
            Outcome::Failed("overtaken".into())
        } else if let Some(outcome) = running.outcome.take_if(|_| running.due <= self.now) {
            outcome
        } else if running.outcome.is_none() && self.now - running.began > GIVE_UP {
            match running.task {
                Task::Prepare { .. } => Outcome::Refused("it lags".into()),
                _ => Outcome::Failed("stuck".into()),
            }
        } else {
            if running.due <= self.now {
                running.outcome = self.perform(me, manager, &running.task)?;
                running.due = self.later();
            }
            manager.running = Some(running);
            return Ok(());
        };
        if matches!(outcome, Outcome::Failed(_)) {
            self.hosts[me].stop_postgres();
        }
        self.note(|world| format!("{} {:?} -> {outcome:?}", world.hosts[me].name, running.task));
        manager.postgres_is_up = match (&outcome, &running.task) {
            (Outcome::Failed(_), _)
            | (_, Task::Initialise | Task::Retire | Task::Stop | Task::Discard) => false,
            (Outcome::Refused(_), _) => manager.postgres_is_up,
            _ => true,
        };
        manager
            .node
            .finished(outcome, self.hosts[me].durable.clone());
        Ok(())
    }

    /// Does one stage of a task. `None` while there is more to do.
    fn perform(
        &mut self,
        me: usize,
        manager: &mut Manager,
        task: &Task,
    ) -> Result<Option<Outcome>, Violation> {
        let (unique, now) = (self.unique(), self.now);
        let host = &mut self.hosts[me];
        let down = matches!(host.postgres, Postgres::Down);
        match task {
            Task::Stop => host.stop_postgres(),
            Task::Discard => {
                host.stop_postgres();
                host.durable = Durable::empty(Incarnation(unique), host.durable.cluster);
            }
            Task::Initialise => {
                (host.wal, host.durable.lineage) = (vec![unique], Some(Lineage::initial()))
            }
            Task::Retire => return Ok(Some(self.retire(me))),
            Task::Rebuild {
                primary, lineage, ..
            } if self.planted == Some(Planted::NoAncestryCheck) && !down => {
                self.follow(me, primary, lineage);
            }
            Task::Rebuild {
                primary,
                lineage,
                floor,
                ..
            } => {
                if self.can_stream(me, self.index(primary), lineage.term()) {
                    manager.node.rebuild_moved();
                }
                return Ok(self.rebuild(me, primary, lineage, *floor));
            }
            _ if down && manager.postgres_is_up => {
                return Ok(Some(Outcome::Failed("it died".into())));
            }
            _ if host.postgres_frozen && !down => return Ok(None),
            Task::Detach => {
                assert!(host.primary().is_none(), "a primary must be stopped first");
                (host.postgres, host.streamed_at) = (Postgres::Standby(None), None);
                return Ok(Some(Outcome::At(host.end())));
            }
            Task::Follow { primary, lineage } => self.follow(me, primary, lineage),
            Task::Promote { term, sync, trim } => self.promote(me, *term, sync, *trim)?,
            Task::Require { sync, joining, .. } => {
                if self.planted == Some(Planted::GrowsBeforeWaiting) && joining.is_some() {
                    manager.put_off = Some((now + 3 * INTERVAL, sync.clone()));
                } else if manager.put_off.is_none() {
                    host.primary_mut().unwrap().sync = sync.clone();
                }
                return Ok(Some(Outcome::At(host.end())));
            }
            Task::Open => host.primary_mut().unwrap().open = true,
            Task::Prepare { successor, .. } => {
                let close =
                    |ack: &(_, usize, u64)| &ack.0 == successor && ack.1 + 4 >= host.wal.len();
                return Ok(host
                    .primary()
                    .unwrap()
                    .acks
                    .iter()
                    .any(close)
                    .then_some(Outcome::Done));
            }
        }
        Ok(Some(Outcome::Done))
    }

    pub fn index(&self, name: &NodeName) -> usize {
        self.policy
            .topology
            .voters()
            .position(|voter| voter == name)
            .unwrap()
    }

    fn follow(&mut self, me: usize, primary: &NodeName, lineage: &Lineage) {
        let upstream = (self.index(primary), lineage.term());
        let host = &mut self.hosts[me];
        (host.durable.lineage, host.postgres) =
            (Some(lineage.clone()), Postgres::Standby(Some(upstream)));
    }

    /// First the old data goes, and only in a later stage does the new come.
    fn rebuild(
        &mut self,
        me: usize,
        primary: &NodeName,
        lineage: &Lineage,
        floor: Position,
    ) -> Option<Outcome> {
        let from = self.index(primary);
        let reachable = self.can_stream(me, from, lineage.term());
        let host = &mut self.hosts[me];
        if host.durable.lineage.is_some() {
            if !reachable {
                return Some(Outcome::Refused("out of reach".into()));
            }
            host.stop_postgres();
            (host.durable.lineage, host.durable.floor, host.wal) = (None, floor, Vec::new());
            return None;
        }
        if !reachable || host.full {
            return Some(Outcome::Failed("the copy broke off".into()));
        }
        (self.hosts[me].wal, self.hosts[me].newest_timeline) = (
            self.hosts[from].wal.clone(),
            self.hosts[from].newest_timeline,
        );
        self.follow(me, primary, lineage);
        Some(Outcome::Done)
    }

    fn promote(
        &mut self,
        me: usize,
        term: Term,
        sync: &SyncRule,
        trim: bool,
    ) -> Result<(), Violation> {
        let host = &mut self.hosts[me];
        self.ledger.promote(term, &host.wal)?;
        let old = host.durable.lineage.as_ref().unwrap();
        // The history of a timeline that starts after its WAL ends is removed first.
        let parent = old.timeline_at(host.end());
        if old.timeline_at(Lsn(host.end().0 + 1)) < old.timeline_at(Lsn(u64::MAX)) {
            host.newest_timeline = parent.0;
        }
        host.newest_timeline += 1;
        let fork = Fork {
            parent,
            timeline: Timeline(host.newest_timeline),
            at: host.end(),
        };
        host.durable.lineage =
            Some(if trim { old.trimmed() } else { old.clone() }.promoted(term, &fork));
        let (sync, acks, waiting) = (sync.clone(), Vec::new(), Vec::new());
        host.postgres = Postgres::Primary(Primary {
            term,
            sync,
            open: false,
            acks,
            waiting,
            oldest: 0,
        });
        self.write(me, None);
        Ok(())
    }

    /// A clean stop sends the last record to the standbys within reach.
    fn retire(&mut self, me: usize) -> Outcome {
        let clean = self.hosts[me]
            .primary()
            .map(|primary| primary.term)
            .filter(|_| !self.hosts[me].postgres_frozen);
        let outcome = clean.map_or(Outcome::Done, |_| Outcome::Retired(self.hosts[me].end()));
        if let Some(term) = clean {
            self.write(me, None);
            for standby in 0..self.hosts.len() {
                if self.hosts[standby].upstream() == Some((me, term))
                    && self.can_stream(standby, me, term)
                {
                    let rest: Vec<_> = self.hosts[me]
                        .wal
                        .iter()
                        .skip(self.hosts[standby].wal.len())
                        .copied()
                        .collect();
                    self.hosts[standby].wal.extend(rest);
                }
            }
        }
        self.hosts[me].stop_postgres();
        outcome
    }
}
