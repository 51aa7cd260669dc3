//! What store nodes tell each other, the gate and the orchestrator.

use crate::{
    Cause, ClusterId, Incarnation, Lineage, Lsn, Member, NodeName, Phase, Position, Record,
    Stamped, Term, UnsafeMode,
    archive::{Notice, Standing},
    replay::ReplayLag,
    versions::{Abilities, if_known},
};
use serde::{Deserialize, Serialize};
use std::fmt;

pub const CONTROL_PORT: u16 = 7400;
/// Where a node also gives its [`NodeStatus`], with no token.
pub const ADMIN_PORT: u16 = 9180;
pub const POSTGRES_PORT: u16 = 5432;

/// The superuser as which nodes and the orchestrator reach a node over the network. `postgres` is the user's.
pub const MANAGER_ROLE: &str = "devral_manager";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    /// Serves the app's logins.
    Primary,
    /// Streams from the current primary.
    Standby,
    Witness,
    /// Still claims to be the primary of an older term.
    Deposed,
    Unreachable,
    /// Starting, detached, being promoted or being rebuilt; or a role that only a later release knows.
    #[serde(other)]
    Joining,
}

impl Role {
    pub fn name(self) -> &'static str {
        match self {
            Self::Primary => "primary",
            Self::Standby => "standby",
            Self::Joining => "joining",
            Self::Witness => "witness",
            Self::Deposed => "deposed",
            Self::Unreachable => "unreachable",
        }
    }
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// A node's promise that it acknowledges nothing for any earlier term, and what it holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Report {
    pub term: Term,
    pub position: Position,
    /// False when `position` was saved before a rebuild, and the WAL is no longer there.
    pub candidate: bool,
}

/// A primary's word that it will acknowledge nothing more in `term`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resignation {
    pub term: Term,
    /// Where its last record starts, if it stopped cleanly.
    pub last_record: Option<Lsn>,
}

/// A standby as its primary sees it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Standby {
    pub member: Member,
    pub flushed: Lsn,
    pub lag_bytes: u64,
}

/// What a promoted node offers to those that would follow it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Upstream {
    pub lineage: Lineage,
    /// WAL before this has been recycled.
    pub oldest_wal: Lsn,
    pub standbys: Vec<Standby>,
    /// The copies that a commit needs, this node's included.
    pub copies: usize,
}

/// How long each phase of a takeover took, in seconds, as its winner saw it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Phases {
    pub term: Term,
    pub cause: Cause,
    pub detect: f64,
    pub elect: f64,
    pub fence: f64,
    pub promote: f64,
    pub repoint: f64,
}

impl Phases {
    pub fn named(&self) -> [(&'static str, f64); 5] {
        [
            ("detect", self.detect),
            ("elect", self.elect),
            ("fence", self.fence),
            ("promote", self.promote),
            ("repoint", self.repoint),
        ]
    }
}

/// One node's view of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeStatus {
    pub name: NodeName,
    pub incarnation: Incarnation,
    /// Empty until the node has been part of a cluster.
    pub cluster: Option<ClusterId>,
    pub role: Role,
    /// What the node is doing, or what keeps it from its role.
    pub detail: Option<String>,
    /// The newest record that it knows.
    #[serde(default, deserialize_with = "if_known")]
    pub record: Option<Stamped>,
    /// Its etcd member runs, and answers.
    pub voting: bool,
    /// Its last call to etcd reached a majority.
    pub has_quorum: bool,
    pub lsn: Option<Lsn>,
    pub report: Option<Report>,
    pub resigned: Option<Resignation>,
    pub upstream: Option<Upstream>,
    /// It is being rewound or cloned, and that is getting somewhere.
    pub rebuilding: bool,
    pub volume_full: bool,
    #[serde(default, deserialize_with = "if_known")]
    pub unsafe_mode: Option<UnsafeMode>,
    /// The last takeover that this node won.
    pub last_takeover: Option<Phases>,
    /// What it and all that watch it can do.
    #[serde(default)]
    pub abilities: Abilities,
    /// As a primary it has [`MANAGER_ROLE`], whoever watches it.
    #[serde(default)]
    pub has_manager_role: bool,
    /// The highest of the primary's pulses that it has heard of in its record's term.
    #[serde(default)]
    pub pulse: u64,
    /// Its vote: the primary has been silent for a whole window. Release 0.1 casts none.
    #[serde(default)]
    pub suspects: Option<bool>,
    /// WAL that it has received waits for a disk that is busy, not stalled.
    #[serde(default)]
    pub flushing: bool,
    /// How its replay stood when it last followed a primary.
    #[serde(default)]
    pub replay: Option<ReplayLag>,
    /// The term that it is about to hand over, once the gates' open transactions have ended.
    #[serde(default)]
    pub draining: Option<Term>,
    /// The last term that ended here because one of PostgreSQL's own processes crashed.
    #[serde(default)]
    pub backend_crashed: Option<Term>,
    /// The archiver's last word that has reached it.
    #[serde(default, deserialize_with = "if_known")]
    pub archive: Option<Notice>,
}

impl NodeStatus {
    /// A count that rises with each heartbeat of one term, whichever way that came.
    pub fn beats(&self) -> Option<u64> {
        Some(self.record.as_ref()?.record.beat.max(self.pulse))
    }

    pub fn term(&self) -> Option<Term> {
        self.record.as_ref().map(|stamped| stamped.record.term)
    }

    pub fn member(&self) -> Member {
        Member {
            name: self.name.clone(),
            incarnation: self.incarnation,
        }
    }

    pub fn counts_in(&self, record: &Record) -> bool {
        record.cohort.counts(&self.name, self.incarnation)
    }
}

/// An operator's or a gate's call. Any node takes any request but `Reinit`, which goes to the
/// node that it is about.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "request", rename_all = "snake_case")]
pub enum Request {
    Switchover { to: Option<NodeName> },
    Pause,
    Resume,
    Reinit,
}

/// What a gate needs to log a client in as one role.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Credentials {
    /// The role's stored password. Empty if it has none, or if there is no such role.
    pub verifier: Option<String>,
    /// PostgreSQL's `authentication_timeout`.
    pub timeout_seconds: u32,
    /// The role's own, if PostgreSQL holds it to one.
    #[serde(default)]
    pub connection_limit: Option<usize>,
    #[serde(default)]
    pub former: Option<FormerPassword>,
}

/// A password that has been changed, and that gates are still to accept.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct FormerPassword {
    /// It has the salt of the present one.
    pub verifier: String,
    /// SCRAM's client key of the present password, in base 64. PostgreSQL knows no other.
    pub present_key: String,
}

/// The whole store, put together from the nodes that answer.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ClusterStatus {
    pub primary: Option<NodeName>,
    /// 0 while no node that answers knows the record.
    pub term: Term,
    #[serde(default, deserialize_with = "if_known")]
    pub phase: Option<Phase>,
    pub paused: bool,
    pub nodes: Vec<NodeSummary>,
    /// The voters that are in touch with a majority.
    pub quorum: Vec<NodeName>,
    /// The copies that a commit needs, while there is a primary.
    pub copies: Option<usize>,
    /// The primary of the term before.
    pub previous_primary: Option<NodeName>,
    /// Present whenever `primary` is not.
    pub no_primary: Option<NoPrimary>,
    /// There is a primary, every node has its role, and every data node counts.
    pub healthy: bool,
    pub warnings: Vec<String>,
    #[serde(default, deserialize_with = "if_known")]
    pub unsafe_mode: Option<UnsafeMode>,
    pub last_takeover: Option<Phases>,
    /// Empty if there is no archive.
    #[serde(default, deserialize_with = "if_known")]
    pub archive: Option<Standing>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct NodeSummary {
    pub name: NodeName,
    pub role: Role,
    pub term: Option<Term>,
    /// How far a standby's flushed WAL is behind the primary's; 0 on the primary.
    pub lag_bytes: Option<u64>,
    /// WAL that a standby has flushed and not replayed.
    #[serde(default)]
    pub replay_lag_bytes: Option<u64>,
    /// What replaying that would add to a takeover.
    #[serde(default)]
    pub replay_lag_seconds: Option<f64>,
    pub in_cohort: bool,
    pub detail: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct NoPrimary {
    pub why: String,
    pub cure: String,
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_status_of_an_earlier_or_a_later_release_is_heard() {
        let mut record: serde_json::Value = include_str!("../tests/formats/record-1.json")
            .parse()
            .unwrap();
        record["takeover"]["cause"] = "eclipse".into();
        let mut status = json!({
            "name": "a", "incarnation": 1, "role": "archiver", "unsafe_mode": "reckless", "mood": 1,
            "record": { "revision": 1, "record": record },
            "voting": true, "has_quorum": true, "rebuilding": false, "volume_full": false,
        });
        let read: NodeStatus = serde_json::from_value(status.clone()).unwrap();
        assert_eq!((read.role, read.term()), (Role::Joining, Some(Term(7))));
        assert_eq!(
            (read.abilities, read.suspects),
            (Abilities::default(), None)
        );

        status["record"]["record"]["phase"] = "draining".into();
        let read: NodeStatus = serde_json::from_value(status).unwrap();
        assert_eq!((read.record, read.voting), (None, true));
    }
}
