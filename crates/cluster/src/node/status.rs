//! What a node says of itself.

use super::{Node, Postgres, Strain, Task, Voter};
use crate::{
    Phase, Position, Record, Term,
    api::{NodeStatus, Report, Role, Upstream},
    repair::Repair,
};

impl Node {
    pub fn status(&self) -> NodeStatus {
        let role: Role = self.role();
        NodeStatus {
            name: self.name.clone(),
            incarnation: self.durable.incarnation,
            cluster: self.durable.cluster,
            role,
            detail: self.detail(role),
            record: self.record.clone(),
            voting: self.is_voting(),
            has_quorum: self.no_quorum.is_none(),
            lsn: self.survey.lsn,
            report: self.report(),
            resigned: self.resigned,
            upstream: self.offer(),
            rebuilding: self.rebuild_is_moving(),
            volume_full: self.volume_full,
            unsafe_mode: self.policy.unsafe_mode,
            last_takeover: self.last_takeover.clone(),
            has_manager_role: true,
            abilities: self.audience.here.clone(),
            pulse: self.pulse.count,
            suspects: Some(self.clock.detector.suspects()),
            flushing: self.strain == Strain::Wal,
            replay: self.replay.lag,
            draining: self.draining.filter(|&term| self.leads() == Some(term)),
            backend_crashed: self.backend_crashed,
            archive: self.archive.clone(),
        }
    }

    /// A node reports once it is idle with no upstream, or under a repair that counts for nothing.
    /// It knows the term, so it will never again
    /// follow an older one.
    pub(super) fn report(&self) -> Option<Report> {
        let term: Term = self
            .record()
            .filter(|record| record.phase == Phase::Electing)?
            .term;
        if self.discard || self.leaving {
            return None;
        }
        let held: Option<Position> = match (&self.running, &self.postgres, &self.durable.lineage) {
            (None, Postgres::Detached(end), Some(lineage)) => Some(lineage.position(*end)),
            (None, Postgres::Stopped, None) => None,
            _ => {
                return self.pledged.map(|position| Report {
                    term,
                    position,
                    candidate: false,
                });
            }
        };
        let floor: Position = self.durable.floor;
        let position: Position = held.map_or(floor, |held| held.max(floor));
        Some(Report {
            term,
            position,
            candidate: held == Some(position),
        })
    }

    fn offer(&self) -> Option<Upstream> {
        Some(Upstream {
            copies: self.leadership()?.sync.needed + 1,
            lineage: self.durable.lineage.clone()?,
            oldest_wal: self.survey.oldest_wal,
            standbys: self.survey.standbys.clone(),
        })
    }

    fn role(&self) -> Role {
        if !self.policy.topology.holds_data(&self.name) {
            return Role::Witness;
        }
        let Some(record) = self.record() else {
            return Role::Joining;
        };
        match &self.postgres {
            Postgres::Leading(leadership) if leadership.term != record.term => Role::Deposed,
            Postgres::Leading(leadership) if leadership.open && record.phase == Phase::Serving => {
                Role::Primary
            }
            Postgres::Following(term) if *term == record.term && self.streams() => Role::Standby,
            _ => Role::Joining,
        }
    }

    fn detail(&self, role: Role) -> Option<String> {
        let activity: Option<&str> = (role == Role::Joining).then(|| self.activity());
        let full: Option<&str> = self.volume_full.then_some("its volume is full");
        let mute: Option<&str> = match self.voter {
            Voter::Down => Some("its etcd member does not run"),
            Voter::Silent => Some("its etcd member does not answer"),
            Voter::Starting | Voter::Answers => None,
        };
        let parts: Vec<&str> = [
            activity,
            full,
            mute,
            self.leadership().and_then(|r| r.proof.hindrance.as_deref()),
            self.trouble.as_deref(),
            self.no_quorum.as_deref(),
        ]
        .into_iter()
        .flatten()
        .collect();
        (!parts.is_empty()).then(|| parts.join("; "))
    }

    fn activity(&self) -> &'static str {
        let record: Option<&Record> = self.record();
        match (&self.running, &self.postgres) {
            (Some(Task::Initialise), _) => "creating the database",
            _ if self.repair.as_ref().is_some_and(Repair::rewinds) => "rewinding",
            (Some(Task::Rebuild { .. }), _) => "cloning the primary",
            (Some(Task::Promote { .. }), _) => "being promoted",
            (Some(Task::Retire | Task::Stop), _) => "stopping",
            (Some(Task::Detach), _) => "replaying its own WAL",
            _ if record.is_none() && self.durable.cluster.is_none() => {
                "empty, and waiting for the other nodes"
            }
            _ if record.is_none() => "waiting for a majority",
            (_, Postgres::Leading(_)) => "waiting for a standby to acknowledge its first commit",
            (_, Postgres::Following(_)) => "connecting to the primary",
            (None, _) if self.upstream().is_some() && self.task().is_none() => {
                "waiting for its turn to be repaired"
            }
            _ => "waiting for a primary",
        }
    }
}
