//! What to do to PostgreSQL next. One task runs at a time.

use super::{Durable, Node, Postgres, Reign, Survey};
use crate::{
    Lineage, Lsn, Member, NodeName, Phase, Position, Record, Rejoin, SyncRule, Term, api::Upstream,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Task {
    /// Run `initdb`.
    Initialise,
    /// Be a standby with no upstream and no receiver, with all local WAL replayed.
    Detach,
    /// Store the lineage, then stream from the primary.
    Follow { primary: NodeName, lineage: Lineage },
    /// Store the floor, rewind (if `rewind_from` is set) or clone, and catch up without counting.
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
    /// The end of the WAL after `Detach`, or the LSN that `Require` read.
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
            Postgres::Leading(reign) => self.lead(reign),
            Postgres::Stopped if self.leaving => None,
            _ if self.leaving => Some(Task::Retire),
            _ if self.discard => Some(Task::Discard),
            Postgres::Stopped if self.makes_way() => None,
            Postgres::Stopped if self.durable.lineage.is_some() => Some(Task::Detach),
            Postgres::Stopped if self.founds_cluster() => Some(Task::Initialise),
            Postgres::Stopped => self.rebuild(Position::default(), None),
            Postgres::Following(term) => {
                let current: bool = self.record().is_some_and(|record| record.term == *term);
                (!current || self.must_clone == Some(*term)).then_some(Task::Detach)
            }
            Postgres::Detached(end) => self.promote().or_else(|| self.rejoin(*end)),
        }
    }

    pub fn started(&mut self, task: Task) {
        if let Some(reign) = self
            .reign_mut()
            .filter(|_| matches!(task, Task::Retire | Task::Stop))
        {
            reign.open = false;
        }
        self.running = Some(task);
    }

    /// The running task belongs to a term that is over, and must not hold up the fence.
    pub fn task_is_stale(&self) -> bool {
        let current = |term: Term| self.record().is_some_and(|record| record.term == term);
        match &self.running {
            Some(Task::Follow { lineage, .. } | Task::Rebuild { lineage, .. }) => {
                self.leaving || !current(lineage.term())
            }
            Some(Task::Promote { term, .. }) => !current(*term),
            Some(Task::Detach) => self.discard || self.leaving,
            Some(Task::Require { .. } | Task::Open | Task::Prepare { .. }) => {
                self.reign().is_none_or(|reign| self.must_stop(reign))
            }
            _ => false,
        }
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
        match (task, outcome) {
            (_, Outcome::Failed(why)) => {
                self.trouble = Some(why);
                self.stopped(None);
            }
            (Task::Prepare { .. }, Outcome::Refused(why)) => {
                self.amend_reign(|r| r.refusal = Some(why))
            }
            (_, Outcome::Refused(why)) => (self.trouble, self.must_clone) = (Some(why), None),
            (_, Outcome::Retired(at)) => {
                self.clock.retired();
                self.stopped(Some(at));
            }
            (Task::Detach, Outcome::At(end)) => self.enter(Postgres::Detached(end)),
            (Task::Require { sync, joining, .. }, Outcome::At(lsn)) => self.amend_reign(|reign| {
                (reign.sync, reign.mark) = (sync, joining.map(|since| (since, lsn)));
            }),
            (Task::Follow { lineage, .. } | Task::Rebuild { lineage, .. }, _) => {
                self.must_clone = None;
                self.enter(Postgres::Following(lineage.term()));
            }
            (Task::Promote { term, sync, .. }, _) => {
                self.clock.promoted();
                self.enter(Postgres::Leading(Reign {
                    term,
                    sync,
                    ..Reign::default()
                }));
            }
            (Task::Open, _) => self.amend_reign(|reign| reign.open = true),
            (Task::Prepare { .. }, _) => self.amend_reign(|reign| reign.prepared = true),
            (task, _) => {
                self.discard &= task != Task::Discard;
                self.stopped(None);
            }
        }
        self.running = None;
        self.note_report();
    }

    fn enter(&mut self, postgres: Postgres) {
        self.postgres = postgres;
        self.survey = Survey::default();
    }

    fn amend_reign(&mut self, change: impl FnOnce(&mut Reign)) {
        if let Some(reign) = self.reign_mut() {
            change(reign);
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

    fn must_stop(&self, reign: &Reign) -> bool {
        self.record().is_none_or(|record| record.term != reign.term) || self.suspicion().is_some()
    }

    fn lead(&self, reign: &Reign) -> Option<Task> {
        let record: &Record = self.record()?;
        let (term, sync) = (reign.term, self.sync_rule(record));
        let joining: Option<u64> = record.joining.as_ref().map(|joining| joining.since);
        if self.must_stop(reign) {
            Some(Task::Stop)
        } else if self.leaving || reign.prepared {
            Some(Task::Retire)
        } else if sync != reign.sync || joining != reign.mark.map(|(since, _)| since) {
            Some(Task::Require {
                term,
                sync,
                joining,
            })
        } else if reign.proven && !reign.open {
            Some(Task::Open)
        } else {
            let to: &NodeName = record
                .handover
                .as_ref()
                .filter(|_| reign.refusal.is_none())?;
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

    /// Ancestry is proved before following: a diverged standby that connected would report its own
    /// flush position, and the primary would take that for an acknowledgement.
    fn rejoin(&self, end: Lsn) -> Option<Task> {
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

    fn rebuild(&self, position: Position, rewind_from: Option<Lsn>) -> Option<Task> {
        let (primary, upstream) = self.upstream()?;
        Some(Task::Rebuild {
            primary: primary.clone(),
            lineage: upstream.lineage.clone(),
            floor: self.durable.floor.max(position),
            rewind_from,
        })
    }

    /// The current term's primary, once it has been promoted.
    pub(super) fn upstream(&self) -> Option<(&NodeName, &Upstream)> {
        let record: &Record = self.record()?;
        let primary: &NodeName = record.primary.as_ref()?;
        let upstream: &Upstream = self.peers.get(primary)?.upstream.as_ref()?;
        (upstream.lineage.term() == record.term).then_some((primary, upstream))
    }
}
