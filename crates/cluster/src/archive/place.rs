//! `place.json`: what one folder of the repository holds.

use super::{Segment, Timestamp};
use crate::{ClusterId, Lsn, Position, Term, Timeline};
use serde::{Deserialize, Serialize};
use std::time::Duration;

pub const PLACE_FORMAT: u32 = 1;
const CLOCK_TOLERANCE: Duration = Duration::from_secs(60);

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
    /// A passphrase was set, removed or changed, or pgBackRest's own description was lost.
    Reopened,
    /// The commits' times went back, so that one time would mean two states.
    Clock,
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

    /// Takes the next segment, which a proof of `term` allowed, with its last commit. It refuses one whose
    /// commits are much earlier than those before: a clock was wrong, or still is.
    pub fn extend(&mut self, term: Term, segment: Segment, reach: Option<Reach>) -> bool {
        let latest: Timestamp = self.reach.map(|reach| reach.time).unwrap_or_default();
        if reach.is_some_and(|reach| latest.since(reach.time) > CLOCK_TOLERANCE) {
            return false;
        }
        let lsn: Lsn = segment.end();
        self.archived = Position { term, lsn };
        let later = |reach: Reach| Reach {
            time: reach.time.max(latest),
            ..reach
        };
        self.reach = reach.map(later).or(self.reach);
        true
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

    #[test]
    fn a_place_goes_on_past_a_small_step_of_the_clock_and_not_a_large_one() {
        let (mut place, segment) = (place(1, 1, &[], 500), Segment::at(Timeline(2), Lsn(0)));
        assert!(place.extend(Term(2), segment, None));
        assert_eq!(
            (place.reach, place.archived.lsn),
            (reach(500), segment.end())
        );
        assert!(place.extend(Term(2), segment, reach(450)));
        assert_eq!(
            place.reach.map(|it| (it.time, it.lsn)),
            Some((second(500), Lsn(450)))
        );
        assert!(!place.extend(Term(2), segment, reach(439)));
    }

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
