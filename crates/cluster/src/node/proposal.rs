//! What to swap into etcd next.

use super::{Leadership, Node, Postgres};
use crate::{
    Cause, Member, NodeName, Phase, Record, Stamped,
    api::{NodeStatus, Resignation, Standby},
    election,
    record::{Joining, Takeover},
};
use std::time::Duration;

impl Node {
    /// A record to swap in, with the revision that it must replace: 0 for none.
    pub fn proposal(&self) -> Option<Stamped> {
        let Some(Stamped { revision, record }) = &self.record else {
            return self.founding().map(|record| Stamped {
                revision: 0,
                record,
            });
        };
        let next: Record = if record.phase == Phase::Electing {
            self.winner(record)?
        } else if let Some(takeover) = self.suspicion() {
            record.next_term(takeover)
        } else if record.names_primary(&self.name) {
            Some(self.as_primary(record, *revision)).filter(|next| next != record)?
        } else {
            return None;
        };
        Some(Stamped {
            revision: *revision,
            record: next,
        })
    }

    /// The founder's data directory exists before the record does, so the first election always
    /// has a candidate.
    fn founding(&self) -> Option<Record> {
        let ready: bool = self.founds_cluster()
            && self.durable.lineage.is_some()
            && self.peers().all(|peer| peer.voting);
        let data = self
            .peers()
            .filter(|peer| self.policy.topology.holds_data(&peer.name));
        let members = data.map(NodeStatus::member).chain([self.member()]);
        ready.then(|| Record::first(self.founding_id, members.collect()))
    }

    fn winner(&self, record: &Record) -> Option<Record> {
        let me: NodeStatus = self.status();
        let reachable: Vec<&NodeStatus> = self.peers().chain([&me]).collect();
        let age: Duration = self.clock.now.saturating_sub(self.clock.electing_at);
        if self.policy.needs_quorum() {
            election::decide(&self.policy, record, &reachable, age).ok()
        } else {
            election::without_quorum(&self.policy, record, &reachable)
                .filter(|next| next.names_primary(&self.name))
        }
    }

    /// The record names this node, but it has restarted or stopped since it was elected.
    pub(super) fn has_lost_its_term(&self, record: &Record) -> bool {
        self.reported != Some(record.term) || self.resigned.is_some_and(|r| r.term == record.term)
    }

    /// Why the current term should end, if it should.
    pub(super) fn suspicion(&self) -> Option<Takeover> {
        let record: &Record = self.record()?;
        let primary: &NodeName = record.primary.as_ref()?;
        let me: bool = primary == &self.name;
        let resigned: Option<Resignation> = if me {
            self.resigned
        } else {
            self.peers.get(primary).and_then(|p| p.resigned)
        }
        .filter(|resignation| resignation.term == record.term);
        let crashed_at: Option<Duration> = self
            .crashed
            .get(primary)
            .filter(|(term, _)| *term == record.term)
            .map(|(_, at)| *at);
        let gone: bool = resigned.is_some() || (me && self.has_lost_its_term(record));
        let since = |at: Duration| self.clock.now.saturating_sub(at).as_millis() as u64;

        if record.paused && record.handover.is_none() {
            // Nobody takes over, but a primary that has restarted takes its own place again.
            return (me && gone && matches!(self.postgres, Postgres::Detached(_)) && !self.leaving)
                .then(|| Takeover {
                    preferred: Some(self.name.clone()),
                    ..Takeover::new(Cause::Crash)
                });
        }
        let last_record = resigned.and_then(|resignation| resignation.last_record);
        let (cause, detect_ms) = if last_record.is_some() {
            (Cause::Switchover, 0)
        } else if self.silence_is_agreed(record) {
            (Cause::Silence, since(self.clock.heard_at))
        } else if gone || crashed_at.is_some() || (me && self.is_only_full_node(record)) {
            (Cause::Crash, crashed_at.map_or(0, since))
        } else {
            return None;
        };
        Some(Takeover {
            preferred: record.handover.clone(),
            last_record,
            detect_ms,
            ..Takeover::new(cause)
        })
    }

    /// A full primary steps down, if the others can hold an election without it.
    fn is_only_full_node(&self, record: &Record) -> bool {
        let roomy = self
            .peers()
            .filter(|peer| peer.counts_in(record) && !peer.volume_full);
        self.volume_full && roomy.count() >= record.cohort.report_quorum()
    }

    fn as_primary(&self, record: &Record, revision: u64) -> Record {
        let mut next: Record = record.clone();
        if self.pulse.owed {
            next.beat = self.pulse.count.max(record.beat + 1);
        }
        let Some(leadership) = self
            .leadership()
            .filter(|leadership| leadership.term == record.term)
        else {
            return next;
        };
        if leadership.proof.proven && record.phase == Phase::Promoting {
            (next.phase, next.beat) = (Phase::Serving, next.beat.max(record.beat + 1));
        }
        if record.handover.is_some() && leadership.refusal.is_some() {
            (next.handover, next.refusal) = (None, leadership.refusal.clone());
        }
        self.resize(leadership, &mut next, revision);
        next
    }

    /// The cohort changes in etcd first when it shrinks, and last when it grows. PostgreSQL's rule
    /// is always derived from a record that etcd has held, never from a swap in flight.
    fn resize(&self, leadership: &Leadership, next: &mut Record, revision: u64) {
        let flushed = |member: &Member| {
            self.survey
                .standbys
                .iter()
                .find(|s| &s.member == member)
                .map(|s| s.flushed)
        };
        // A standby is to blame only if PostgreSQL itself has just been seen to work. One that is
        // heard and connected may only be slow, and gets half the window in place of a quarter.
        let blocked: bool = leadership.proof.awaiting_standby.is_some_and(|waited| {
            let crashed = |name: &NodeName| self.crashed.contains_key(name);
            let present = |s: &Standby| self.peers.contains_key(&s.member.name);
            let share: u32 = if self.survey.standbys.iter().any(present) {
                2
            } else {
                4
            };
            waited >= (self.policy.misses / share).max(1) || next.cohort.names().any(crashed)
        });
        if let Some(Joining { member, since }) = next.joining.clone() {
            let mark = leadership
                .mark
                .filter(|(of, _)| *of == since)
                .map(|(_, lsn)| lsn);
            match flushed(&member) {
                Some(at) if mark.is_some_and(|mark| at >= mark) => {
                    (next.cohort, next.joining) = (next.cohort.with(member), None);
                }
                Some(_) if !(blocked && self.policy.may_shrink()) => {}
                _ => next.joining = None,
            }
        } else if blocked && self.policy.may_shrink() && next.cohort.size() == 2 {
            next.cohort = next.cohort.only(&self.name);
        } else {
            next.joining = self.newcomer(next).map(|member| Joining {
                member,
                since: revision,
            });
        }
    }

    /// A live standby that does not count yet, and keeps up well enough that commits can wait for it.
    fn newcomer(&self, record: &Record) -> Option<Member> {
        let heard = |member: &Member| {
            self.peers
                .get(&member.name)
                .is_some_and(|p| &p.member() == member)
        };
        let close = self
            .survey
            .standbys
            .iter()
            .filter(|standby| self.earlier_lsn.is_some_and(|lsn| standby.flushed >= lsn));
        close
            .map(|standby| &standby.member)
            .find(|member| !record.cohort.counts(&member.name, member.incarnation) && heard(member))
            .cloned()
    }
}
