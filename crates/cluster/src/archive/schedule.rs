//! When a backup or a verification is due, and what may be removed. All of it follows from what the
//! repository says, so nothing is lost with a takeover or with the archiver.

use super::{Backup, Place, Timestamp, Verification};
use std::time::Duration;

/// A new place is tried soon, but not while its cluster is still being set up.
const FIRST_VERIFICATION: Duration = Duration::from_secs(600);
const AFTER_A_FAILURE: Duration = Duration::from_secs(6 * 3600);

pub fn backup_is_due(current: &Place, every: Duration, now: Timestamp) -> bool {
    (current.last_good_backup()).is_none_or(|backup| backup.time + every <= now)
}

pub fn verification_is_due(current: &Place, every: Duration, now: Timestamp) -> bool {
    let Verification {
        tried_at, faults, ..
    } = &current.verification;
    let (since, wait): (Option<Timestamp>, Duration) = match tried_at {
        None => (
            current.backups.first().map(|it| it.time),
            FIRST_VERIFICATION,
        ),
        Some(_) if faults.is_empty() => (*tried_at, every),
        Some(_) => (*tried_at, AFTER_A_FAILURE),
    };
    since.is_some_and(|since| since + wait.min(every) <= now)
}

/// How many of a place's oldest backups no time within `retention` needs. If that is all of them,
/// the place goes too. Nothing goes before `current` has a backup that reaches its end.
pub fn expired(
    place: &Place,
    current: &Place,
    retention: Duration,
    now: Timestamp,
) -> Option<usize> {
    current.last_good_backup()?;
    let is_past = |time: Timestamp| time + retention <= now;
    let is_over: bool = place.backups.is_empty() || place.reach.is_none_or(|it| is_past(it.time));
    if place.cluster != current.cluster {
        return None;
    } else if place.number < current.number && is_over {
        return Some(place.backups.len());
    }
    let is_enough = |backup: &Backup| is_past(backup.time) && place.reach_of(backup).is_some();
    (place.backups.iter().rposition(is_enough)).filter(|&count| count > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::archive::place::tests::{place, second};

    const MINUTE: Duration = Duration::from_secs(60);

    #[test]
    fn a_backup_is_due_by_its_age_or_when_none_reaches_the_end() {
        let mut current = place(1, 1, &[10], 50);
        assert!(!backup_is_due(&current, MINUTE, second(69)));
        assert!(backup_is_due(&current, MINUTE, second(70)));
        current.backups[0].damaged = true;
        assert!(backup_is_due(&current, MINUTE, second(11)));
    }

    #[test]
    fn a_verification_is_due_soon_at_first_and_after_a_failure() {
        let (mut current, day) = (place(1, 1, &[10], 50), MINUTE * 1440);
        let first_due = |current: &Place| {
            (0..100_000).find(|&now| verification_is_due(current, day, second(now)))
        };
        assert_eq!(first_due(&place(1, 1, &[], 50)), None);
        assert_eq!(first_due(&current), Some(610));
        current.verification.tried_at = Some(second(700));
        assert_eq!(first_due(&current), Some(87_100));
        current.verification.faults.push("a fault".into());
        assert_eq!(first_due(&current), Some(22_300));
    }

    #[test]
    fn retention_keeps_every_time_within_it_restorable() {
        let mut current = place(1, 2, &[110, 130, 150], 200);
        let count =
            |place: &Place, current: &Place, now| expired(place, current, MINUTE, second(now));
        assert_eq!(count(&current, &current, 189), None);
        assert_eq!(count(&current, &current, 190), Some(1));
        assert_eq!(count(&current, &current, 9000), Some(2));
        current.backups[1].damaged = true;
        assert_eq!(count(&current, &current, 190), None);

        let earlier = place(1, 1, &[10, 30], 100);
        assert_eq!(count(&earlier, &current, 159), Some(1));
        assert_eq!(count(&earlier, &current, 160), Some(2));
        assert_eq!(count(&earlier, &place(1, 2, &[], 200), 9000), None);
        assert_eq!(count(&place(7, 1, &[10, 30], 100), &current, 9000), None);
    }
}
