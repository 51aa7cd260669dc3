//! What to do to PostgreSQL next. One task runs at a time.

use super::{Durable, Leadership, Node, Postgres, Survey, proof::Proof};
use crate::{
    Lineage, Lsn, Member, NodeName, Phase, Position, Record, SyncRule, Term,
    api::{NodeStatus, Role},
    repair::Repair,
    replay::Meter,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    /// Run `initdb`.
    Initialise,
    /// Be a standby with no upstream and no receiver, with all local WAL replayed.
    Detach,
    /// Store the lineage, then stream from the primary.
    Follow { primary: NodeName, lineage: Lineage },
    /// Rewind (if `rewind_from` is set) or clone, by the steps that [`Node::repair_went`] gives.
    Rebuild {
        primary: NodeName,
        lineage: Lineage,
        floor: Position,
        rewind_from: Option<Lsn>,
    },
    /// Become a primary that acknowledges nothing until `sync` is in force. `trim` shortens the lineage.
    Promote {
        term: Term,
        sync: SyncRule,
        trim: bool,
    },
    /// Put `sync` in force, confirm that it is, and only then read the LSN.
    Require {
        term: Term,
        sync: SyncRule,
        joining: Option<u64>,
    },
    /// Accept the app's logins.
    Open,
    /// Checkpoint, and see that the successor keeps up.
    Prepare { term: Term, successor: Member },
    /// Stop cleanly, so that the standbys get the last record.
    Retire,
    /// Stop at once.
    Stop,
    /// Forget the data, and take a new incarnation.
    Discard,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// The end of the WAL after a task that ended detached, or the LSN that `Require` read.
    At(Lsn),
    /// Where the last record starts after `Retire`.
    Retired(Lsn),
    /// The task did nothing, and PostgreSQL is as it was.
    Refused(String),
    /// The task failed or was cut short, and PostgreSQL has been stopped.
    Failed(String),
}

impl Node {
    /// The next task, unless one is running.
    pub fn task(&self) -> Option<Task> {
        if self.running.is_some() || !self.policy.topology.holds_data(&self.name) {
            return None;
        }
        match &self.postgres {
            Postgres::Leading(leadership) => self.lead(leadership),
            Postgres::Stopped if self.leaving => None,
            _ if self.leaving => Some(Task::Retire),
            _ if self.discard => Some(Task::Discard),
            Postgres::Stopped if self.makes_way() => None,
            Postgres::Stopped if self.durable.lineage.is_some() => Some(Task::Detach),
            Postgres::Stopped if self.founds_cluster() => Some(Task::Initialise),
            Postgres::Stopped => self.rebuild(Position::default(), None),
            Postgres::Following(term) => {
                (!self.is_current(*term) || self.must_clone == Some(*term)).then_some(Task::Detach)
            }
            Postgres::Detached(end) => self.promote().or_else(|| self.rejoin(*end)),
        }
    }

    pub fn started(&mut self, task: Task) {
        if let Some(leadership) = self
            .leadership_mut()
            .filter(|_| matches!(task, Task::Retire | Task::Stop))
        {
            leadership.open = false;
        }
        if let Task::Rebuild { rewind_from, .. } = task {
            self.repair = Some(Repair::new(rewind_from, self.durable.lineage.is_some()));
        }
        if task != Task::Detach {
            self.pledged = None;
        }
        self.running = Some(task);
    }

    /// The running task belongs to a term that is over, and must not hold up the fence.
    pub fn task_is_stale(&self) -> bool {
        let Some(task) = &self.running else {
            return false;
        };
        match task {
            Task::Follow { lineage, .. } => self.leaving || !self.is_current(lineage.term()),
            Task::Rebuild { lineage, .. } => match &self.repair {
                Some(repair) if self.leaving => !repair.is_changing_copies(),
                Some(repair) if repair.outlasts_its_term(self.rebuild_is_moving()) => false,
                _ => !self.is_current(lineage.term()),
            },
            Task::Promote { term, .. } => !self.is_current(*term),
            Task::Detach => self.discard || self.leaving,
            Task::Require { .. } | Task::Open | Task::Prepare { .. } => self
                .leadership()
                .is_none_or(|leadership| self.must_stop(leadership)),
            Task::Initialise | Task::Retire | Task::Stop | Task::Discard => false,
        }
    }

    /// Whether a checkpoint that PostgreSQL writes now is one that the cluster asked for. The shell
    /// then holds it to the disk's speed, so that commits do not queue behind it.
    pub fn paces_checkpoints(&self) -> bool {
        let own: bool = matches!(
            self.running,
            Some(Task::Require { .. } | Task::Prepare { .. } | Task::Retire)
        );
        let for_a_clone = |peer: &NodeStatus| peer.role == Role::Joining;
        self.leadership().is_some() && (own || self.backups > 0 || self.peers().any(for_a_clone))
    }

    /// Takes the running task's outcome, and what is on disk after it.
    pub fn finished(&mut self, outcome: Outcome, durable: Durable) {
        self.durable = Durable {
            cluster: self.durable.cluster,
            ..durable
        };
        let Some(task) = self.running.clone() else {
            return;
        };
        self.trouble = None;
        match outcome {
            Outcome::Done => self.succeeded(task, None),
            Outcome::At(lsn) => self.succeeded(task, Some(lsn)),
            Outcome::Retired(at) => {
                self.clock.retired();
                self.stopped(Some(at));
            }
            Outcome::Refused(why) if matches!(task, Task::Prepare { .. }) => {
                self.amend_leadership(|leadership| leadership.refusal = Some(why));
            }
            Outcome::Refused(why) => (self.trouble, self.must_clone) = (Some(why), None),
            Outcome::Failed(why) => {
                self.trouble = Some(why);
                self.stopped(None);
            }
        }
        (self.running, self.repair) = (None, None);
        self.clock.rebuild_moved_at = None;
        self.note_report();
    }

    fn succeeded(&mut self, task: Task, at: Option<Lsn>) {
        match (task, at) {
            (Task::Detach | Task::Rebuild { .. }, Some(end)) => self.enter(Postgres::Detached(end)),
            (Task::Follow { lineage, .. }, _) | (Task::Rebuild { lineage, .. }, None) => {
                (self.must_clone, self.replay) = (None, Meter::default());
                self.enter(Postgres::Following(lineage.term()));
            }
            (Task::Promote { term, sync, .. }, _) => {
                self.clock.promoted();
                self.replay = Meter::default();
                self.enter(Postgres::Leading(Leadership {
                    term,
                    sync,
                    proof: Proof::new(self.clock.now),
                    ..Leadership::default()
                }));
            }
            (Task::Require { sync, joining, .. }, Some(lsn)) => {
                self.amend_leadership(|leadership| {
                    (leadership.sync, leadership.mark) = (sync, joining.map(|since| (since, lsn)));
                })
            }
            (Task::Open, _) => self.amend_leadership(|leadership| leadership.open = true),
            (Task::Prepare { .. }, _) => {
                self.amend_leadership(|leadership| leadership.prepared = true)
            }
            (Task::Discard, _) => {
                self.discard = false;
                self.stopped(None);
            }
            (Task::Initialise | Task::Retire | Task::Stop, _) => self.stopped(None),
            // Without the position that they were to find, these have not been done.
            (Task::Detach | Task::Require { .. }, None) => {}
        }
    }

    fn enter(&mut self, postgres: Postgres) {
        self.postgres = postgres;
        self.survey = Survey::default();
    }

    pub(super) fn amend_leadership(&mut self, change: impl FnOnce(&mut Leadership)) {
        if let Some(leadership) = self.leadership_mut() {
            change(leadership);
        }
    }

    /// A primary that has just handed over waits a moment before it restarts, if the others can
    /// commit without it: on one host it would compete with its successor for the cores.
    fn makes_way(&self) -> bool {
        let not_needed = |record: &Record| {
            let others = self.peers().filter(|peer| peer.counts_in(record));
            others.count() >= record.cohort.write_quorum()
        };
        self.clock.now < self.clock.restart_at && self.record().is_some_and(not_needed)
    }

    fn must_stop(&self, leadership: &Leadership) -> bool {
        !self.is_current(leadership.term) || self.suspicion().is_some()
    }

    fn lead(&self, leadership: &Leadership) -> Option<Task> {
        let record: &Record = self.record()?;
        let (term, sync) = (leadership.term, self.sync_rule(record));
        let joining: Option<u64> = record.joining.as_ref().map(|joining| joining.since);
        if self.must_stop(leadership) {
            Some(Task::Stop)
        } else if self.leaving || leadership.prepared {
            Some(Task::Retire)
        } else if sync != leadership.sync || joining != leadership.mark.map(|(since, _)| since) {
            Some(Task::Require {
                term,
                sync,
                joining,
            })
        } else if leadership.proof.proven && !leadership.open {
            Some(Task::Open)
        } else {
            let to: &NodeName = record
                .handover
                .as_ref()
                .filter(|_| leadership.refusal.is_none())?;
            let successor: Member = record.cohort.members().find(|member| &member.name == to)?;
            Some(Task::Prepare { term, successor })
        }
    }

    fn promote(&self) -> Option<Task> {
        let record: &Record = self.record()?;
        let won: bool = record.phase == Phase::Promoting
            && record.names_primary(&self.name)
            && !self.has_lost_its_term(record);
        won.then(|| Task::Promote {
            term: record.term,
            sync: self.sync_rule(record),
            trim: record.takeover.attempt == 0,
        })
    }
}
