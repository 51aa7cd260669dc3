//! `place.json`: what one folder of the repository holds.

use super::Timestamp;
use crate::{ClusterId, Lsn, Position, Timeline};
use serde::{Deserialize, Serialize};

pub const PLACE_FORMAT: u32 = 1;

/// An unbroken run of one cluster's WAL, and the base backups within it. Only what is listed here
/// counts: a file arrives before its entry, and its entry goes before the file.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Place {
    pub format: u32,
    /// That of its folder.
    pub name: String,
    pub cluster: ClusterId,
    /// Counts the cluster's places. Only the last one grows.
    pub number: u32,
    pub origin: Origin,
    pub begun: Timestamp,
    pub encrypted: bool,
    /// The end of its last segment, with the term of the proof that allowed that.
    pub archived: Position,
    /// Empty until a commit is in it.
    pub reach: Option<Reach>,
    /// The oldest first.
    pub backups: Vec<Backup>,
    /// The segments that the last verification found missing or damaged, in order.
    pub breaks: Vec<Break>,
    pub verification: Verification,
}

/// Why a place was begun.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    /// It is the cluster's first.
    Start,
    /// No node had the next segment any more.
    WalLost,
    /// The store went on from before the archive's end, or may have.
    Parted,
    /// A passphrase was set or removed.
    Encryption,
}

/// The last commit in a run of WAL.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Reach {
    /// The latest time that any commit up to it carries.
    pub time: Timestamp,
    /// Where its record starts.
    pub lsn: Lsn,
    /// That of its segment.
    pub timeline: Timeline,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Backup {
    /// pgBackRest's name for it.
    pub label: String,
    /// The WAL that makes it consistent.
    pub start: Lsn,
    pub stop: Lsn,
    /// The earliest time that it can be restored to. No commit before `stop` carries a later one.
    pub time: Timestamp,
    /// The size of the data, and what that takes in the repository.
    pub bytes: u64,
    pub stored_bytes: u64,
    pub damaged: bool,
}

/// Segments in a row that cannot be replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Break {
    pub start: Lsn,
    pub end: Lsn,
    /// How far the WAL before them gets.
    pub reach: Option<Reach>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Verification {
    pub passed_at: Option<Timestamp>,
    pub tried_at: Option<Timestamp>,
    /// What the last try found.
    pub faults: Vec<String>,
}

impl Place {
    /// The place that `cluster` archives into.
    pub fn current(places: &[Self], cluster: ClusterId) -> Option<&Self> {
        let own = places.iter().filter(|place| place.cluster == cluster);
        own.max_by_key(|place| place.number)
    }

    /// How far a restore from one of its backups can get, if it can be made at all.
    pub fn reach_of(&self, backup: &Backup) -> Option<Reach> {
        let first = self.breaks.iter().find(|it| it.end > backup.start);
        let reach: Reach = first.map_or(self.reach, |it| it.reach)?;
        (!backup.damaged && reach.lsn >= backup.stop).then_some(reach)
    }

    /// The newest backup from which all of its WAL can be replayed.
    pub fn last_good_backup(&self) -> Option<&Backup> {
        let reaches_the_end =
            |it: &&Backup| self.reach_of(it).is_some_and(|r| Some(r) == self.reach);
        self.backups.iter().rfind(reaches_the_end)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;
    use crate::Term;

    /// Here a position is also its time, in seconds.
    pub fn second(at: u64) -> Timestamp {
        Timestamp(at * 1_000_000)
    }

    pub fn reach(at: u64) -> Option<Reach> {
        Some(Reach {
            time: second(at),
            lsn: Lsn(at),
            timeline: Timeline(2),
        })
    }

    pub fn place(cluster: u64, number: u32, backups: &[u64], end: u64) -> Place {
        let backup = |&at: &u64| Backup {
            label: format!("b{at}"),
            start: Lsn(at - 2),
            stop: Lsn(at),
            time: second(at),
            bytes: 0,
            stored_bytes: 0,
            damaged: false,
        };
        Place {
            format: PLACE_FORMAT,
            name: format!("{cluster}-{number}"),
            cluster: ClusterId(cluster),
            number,
            origin: [Origin::Start, Origin::WalLost][usize::from(number > 1)],
            begun: second(0),
            encrypted: false,
            archived: Position {
                term: Term(1),
                lsn: Lsn(end),
            },
            reach: reach(end),
            backups: backups.iter().map(backup).collect(),
            breaks: Vec::new(),
            verification: Verification::default(),
        }
    }
}
