//! The cluster's one record in etcd, and the changes that it can go through.

use crate::{ClusterId, Cohort, Lsn, Member, NodeName, Term, versions::LaterFields};
use serde::{Deserialize, Serialize};

pub const RECORD_FORMAT: u32 = 1;

/// A recovery skips this many terms, to outrank any that the survivor never heard of.
pub(crate) const RECOVERY_LEAP: u64 = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    Electing,
    Promoting,
    Serving,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    Bootstrap,
    Silence,
    Switchover,
    Recovery,
    /// A cause that only a later release knows reads as this one.
    #[serde(other)]
    Crash,
}

/// Why and how the current term began.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Takeover {
    pub cause: Cause,
    /// The primary of the term before.
    pub from: Option<NodeName>,
    pub preferred: Option<NodeName>,
    /// Where the old primary's last record starts, if it stopped cleanly.
    pub last_record: Option<Lsn>,
    /// How many terms in a row before this one never served.
    pub attempt: u32,
    /// From the first sign of the failure to the suspicion.
    pub detect_ms: u64,
    #[serde(flatten)]
    pub later: LaterFields,
}

impl Takeover {
    pub fn new(cause: Cause) -> Self {
        Self {
            cause,
            from: None,
            preferred: None,
            last_record: None,
            attempt: 0,
            detect_ms: 0,
            later: LaterFields::default(),
        }
    }
}

/// A member on its way into the cohort.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Joining {
    pub member: Member,
    /// The revision that this attempt began from, which tells it from an abandoned one.
    pub since: u64,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Record {
    pub format: u32,
    pub cluster: ClusterId,
    pub term: Term,
    pub phase: Phase,
    /// Empty only while electing.
    pub primary: Option<NodeName>,
    pub cohort: Cohort,
    pub joining: Option<Joining>,
    /// The heartbeat for those that miss the pulse on the status streams. Every swap is conditional on it.
    pub beat: u64,
    pub paused: bool,
    /// The node that the primary is asked to switch over to.
    pub handover: Option<NodeName>,
    /// Why the primary turned down the last switchover.
    pub refusal: Option<String>,
    pub takeover: Takeover,
    #[serde(flatten)]
    pub later: LaterFields,
}

impl Record {
    pub fn first(cluster: ClusterId, cohort: Cohort) -> Self {
        Self {
            format: RECORD_FORMAT,
            cluster,
            term: Term(1),
            phase: Phase::Electing,
            primary: None,
            cohort,
            joining: None,
            beat: 0,
            paused: false,
            handover: None,
            refusal: None,
            takeover: Takeover::new(Cause::Bootstrap),
            later: LaterFields::default(),
        }
    }

    pub fn next_term(&self, takeover: Takeover) -> Self {
        let attempt: u32 = match self.phase {
            Phase::Serving => 0,
            _ => self.takeover.attempt.saturating_add(1),
        };
        Self {
            term: Term(self.term.0 + 1),
            paused: self.paused,
            later: self.later.clone(),
            takeover: Takeover {
                from: self.primary.clone(),
                attempt,
                ..takeover
            },
            ..Self::first(self.cluster, self.cohort.clone())
        }
    }

    /// Starts again from one node, whatever the others held.
    pub fn recovered(cluster: ClusterId, last_term: Term, survivor: Member) -> Self {
        Self {
            term: Term(last_term.0 + RECOVERY_LEAP),
            takeover: Takeover::new(Cause::Recovery),
            ..Self::first(cluster, [survivor].into_iter().collect())
        }
    }

    pub fn names_primary(&self, name: &NodeName) -> bool {
        self.primary.as_ref() == Some(name)
    }
}

/// A record that etcd has held, with the revision that a swap must name to replace it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Stamped {
    pub revision: u64,
    pub record: Record,
}

impl Stamped {
    /// Orders records from old to new.
    pub fn age(&self) -> (Term, u64) {
        (self.record.term, self.revision)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_of_format_1_opens_whole() {
        let stored = include_str!("../tests/formats/record-1.json");
        let record: Record = serde_json::from_str(stored).unwrap();
        assert_eq!(record.term, Term(7));
        assert_eq!(
            serde_json::to_value(&record).unwrap(),
            serde_json::from_str::<serde_json::Value>(stored).unwrap()
        );
    }

    #[test]
    fn a_later_releases_fields_are_kept_through_a_swap_and_a_new_term() {
        let mut stored: serde_json::Value = include_str!("../tests/formats/record-1.json")
            .parse()
            .unwrap();
        stored["archived"] = serde_json::json!({ "to": u64::MAX });
        stored["takeover"]["drained"] = true.into();
        let record: Record = serde_json::from_value(stored.clone()).unwrap();
        assert_eq!(serde_json::to_value(&record).unwrap(), stored);
        let next = serde_json::to_value(record.next_term(Takeover::new(Cause::Crash))).unwrap();
        assert_eq!(next["archived"], stored["archived"]);
    }
}
