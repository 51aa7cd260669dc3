//! What the archiver tells the nodes. They pass it on, and so it outlasts the archiver.

use super::Timestamp;
use crate::{Lsn, api::NodeStatus};
use serde::{Deserialize, Serialize};
use std::time::Duration;

/// A working archive is never this far behind.
const NOTABLE_LAG: Duration = Duration::from_secs(60);
const NOTABLE_HOLE: Duration = Duration::from_secs(24 * 3600);

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Notice {
    /// The higher one is the later.
    pub serial: u64,
    /// Empty once the archive has been turned off.
    pub standing: Option<Standing>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Standing {
    /// The archive lacks the WAL from here on. Empty until it has begun.
    pub needs: Option<Lsn>,
    /// The most that a node keeps of that, in bytes.
    pub backlog_limit: u64,
    /// It has every write that was acknowledged before this. At first, when it was turned on.
    pub complete_at: Timestamp,
    pub backup_at: Option<Timestamp>,
    pub backup_every_seconds: u64,
    /// When a restore last passed its checks.
    pub verified_at: Option<Timestamp>,
    pub verify_every_seconds: u64,
    /// The last one did not.
    pub verify_failed: bool,
    /// When the WAL last broke off, and a new place was begun.
    pub hole_at: Option<Timestamp>,
    /// What the archiver cannot do at present.
    pub trouble: Option<String>,
}

impl Notice {
    pub fn newest(statuses: &[NodeStatus]) -> Option<&Self> {
        let notices = statuses.iter().filter_map(|status| status.archive.as_ref());
        notices.max_by_key(|notice| notice.serial)
    }

    /// The one that replaces all that these nodes have.
    pub fn after(statuses: &[NodeStatus], standing: Option<Standing>) -> Self {
        Self {
            serial: Self::newest(statuses).map_or(1, |notice| notice.serial + 1),
            standing,
        }
    }
}

impl Standing {
    pub fn lag(&self, now: Timestamp) -> Duration {
        now.since(self.complete_at)
    }

    pub fn has_recent_hole(&self, now: Timestamp) -> bool {
        self.hole_at.is_some_and(|at| now.since(at) < NOTABLE_HOLE)
    }

    pub fn warnings(&self, now: Timestamp) -> Vec<String> {
        let is_overdue = |last: Option<Timestamp>, every: u64| {
            last.is_some_and(|last| now.since(last).as_secs() / 2 > every)
        };
        let signs: [(bool, &str); 5] = [
            (
                self.lag(now) > NOTABLE_LAG && self.trouble.is_none(),
                "The archive is behind. Start the service `archive` if it has stopped, or run \
                 `devral archive off` if you have removed it.",
            ),
            (
                is_overdue(self.backup_at, self.backup_every_seconds),
                "A base backup is overdue: `devral archive backup` takes one.",
            ),
            (
                is_overdue(self.verified_at, self.verify_every_seconds) && !self.verify_failed,
                "A test restore is overdue: `devral archive verify` makes one.",
            ),
            (
                self.verify_failed,
                "The last test restore failed: `devral archive` says why.",
            ),
            (
                self.has_recent_hole(now),
                "The archive has a recent hole: `devral archive` shows it.",
            ),
        ];
        let trouble = (self.trouble.iter()).map(|why| format!("The archiver {why}"));
        let shown = signs.into_iter().filter(|(is_there, _)| *is_there);
        trouble.chain(shown.map(|(_, text)| text.into())).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_standing_that_nobody_renews_comes_to_warn_by_itself() {
        let standing = Standing {
            backup_at: Some(Timestamp(0)),
            backup_every_seconds: 100,
            verified_at: Some(Timestamp(0)),
            verify_every_seconds: 200,
            ..Standing::default()
        };
        let warnings = |seconds| standing.warnings(Timestamp(0) + Duration::from_secs(seconds));
        assert_eq!(
            [60, 150, 250, 450].map(|at| warnings(at).len()),
            [0, 1, 2, 3]
        );
        assert!(warnings(150)[0].contains("is behind"));
    }
}
