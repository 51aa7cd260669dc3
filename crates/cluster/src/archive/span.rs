//! The times that can be restored, and how to get to one.

use super::{Backup, Origin, Place, Reach, Timestamp};
use crate::ClusterId;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Target {
    Latest,
    Time(Timestamp),
}

/// Any time from `from` and before `until` can be restored.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Span {
    pub place: String,
    pub cluster: ClusterId,
    pub from: Timestamp,
    pub until: Timestamp,
    /// Why it ends, if its cluster's WAL goes on.
    pub hole: Option<Hole>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Hole {
    Damage,
    #[serde(untagged)]
    NewPlace(Origin),
}

/// A way to a target.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Way<'a> {
    pub place: &'a Place,
    pub backup: &'a Backup,
    pub reach: Reach,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    /// None of these has the target.
    Outside(Vec<Span>),
    /// Each of these has it, and they are of several clusters, none of them the running one.
    Ambiguous(Vec<Span>),
}

fn ways(places: &[Place]) -> impl Iterator<Item = Way<'_>> {
    places.iter().flat_map(|place| {
        place.backups.iter().filter_map(move |backup| {
            let reach: Reach = place.reach_of(backup)?;
            Some(Way {
                place,
                backup,
                reach,
            })
        })
    })
}

impl Way<'_> {
    /// Replay stops before the first commit that is later than the target, so there must be one.
    fn leads_to(&self, target: Target) -> bool {
        match target {
            Target::Latest => true,
            Target::Time(time) => (self.backup.time..self.reach.time).contains(&time),
        }
    }

    fn span(&self, places: &[Place]) -> Span {
        let place: &Place = self.place;
        let later =
            (places.iter()).filter(|it| it.cluster == place.cluster && it.number > place.number);
        Span {
            place: place.name.clone(),
            cluster: place.cluster,
            from: self.backup.time,
            until: self.reach.time,
            hole: match Some(self.reach) == place.reach {
                true => (later.min_by_key(|it| it.number)).map(|it| Hole::NewPlace(it.origin)),
                false => Some(Hole::Damage),
            },
        }
    }
}

/// The oldest first.
pub fn spans(places: &[Place]) -> Vec<Span> {
    merged(ways(places), places)
}

fn merged<'a>(ways: impl Iterator<Item = Way<'a>>, places: &[Place]) -> Vec<Span> {
    let mut spans: Vec<Span> = ways.map(|way| way.span(places)).collect();
    spans.dedup_by(|later, earlier| (&later.place, later.until) == (&earlier.place, earlier.until));
    spans.sort_by_key(|span| span.from);
    spans
}

/// The shortest way to `target`. Another cluster's past serves only while the running one has none here.
pub fn find(places: &[Place], own: Option<ClusterId>, target: Target) -> Result<Way<'_>, Refusal> {
    let has_own: bool = places.iter().any(|place| Some(place.cluster) == own);
    let may_serve = |way: &Way<'_>| !has_own || Some(way.place.cluster) == own;
    let mut found: Vec<Way<'_>> = ways(places)
        .filter(|way| way.leads_to(target) && may_serve(way))
        .collect();
    let last = found.iter().max_by_key(|way| way.reach.time);
    let cluster: Option<ClusterId> = last.map(|way| way.place.cluster);
    let its_ways = found
        .iter()
        .copied()
        .filter(|way| Some(way.place.cluster) == cluster);
    let best = its_ways.max_by_key(|way| (way.place.number, way.backup.stop));
    let best: Way<'_> = best.ok_or_else(|| Refusal::Outside(spans(places)))?;
    // A cluster that ended before the best one began is its past, and no rival.
    let cluster: ClusterId = best.place.cluster;
    let began =
        (found.iter().filter(|way| way.place.cluster == cluster)).map(|way| way.backup.time);
    let began: Option<Timestamp> = began.min();
    found.retain(|way| Some(way.reach.time) >= began);
    match found.iter().all(|way| way.place.cluster == cluster) {
        true => Ok(best),
        false => Err(Refusal::Ambiguous(merged(found.into_iter(), places))),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Lsn;
    use crate::archive::Break;
    use crate::archive::place::tests::{place, reach, second};

    fn found(places: &[Place], own: u64, at: Option<u64>) -> Result<&str, Refusal> {
        let target = at.map_or(Target::Latest, |at| Target::Time(second(at)));
        find(places, Some(ClusterId(own)), target).map(|way| way.backup.label.as_str())
    }

    fn shown(places: &[Place]) -> Vec<(u64, u64, Option<Hole>)> {
        let seconds = |time: Timestamp| time.0 / 1_000_000;
        let row = |it: Span| (seconds(it.from), seconds(it.until), it.hole);
        spans(places).into_iter().map(row).collect()
    }

    #[test]
    fn a_time_is_reached_from_the_newest_backup_before_it_and_never_across_a_hole() {
        let places = [place(1, 1, &[10, 30], 50), place(1, 2, &[70], 90)];
        let hole = Some(Hole::NewPlace(Origin::WalLost));
        assert_eq!(shown(&places), [(10, 50, hole), (70, 90, None)]);
        for (at, label) in [(10, "b10"), (29, "b10"), (49, "b30"), (70, "b70")] {
            assert_eq!(found(&places, 1, Some(at)), Ok(label));
        }
        for at in [9, 50, 69, 90] {
            let refusal = Refusal::Outside(spans(&places));
            assert_eq!(found(&places, 1, Some(at)), Err(refusal));
        }
        assert_eq!(found(&places, 1, None), Ok("b70"));
    }

    #[test]
    fn damage_ends_a_span_and_a_damaged_backup_is_passed_over() {
        let mut places = [place(1, 1, &[10, 20, 41, 60], 90)];
        places[0].backups[1].damaged = true;
        places[0].breaks.push(Break {
            start: Lsn(36),
            end: Lsn(40),
            reach: reach(35),
        });
        assert_eq!(
            shown(&places),
            [(10, 35, Some(Hole::Damage)), (60, 90, None)]
        );
        assert_eq!(found(&places, 1, Some(25)), Ok("b10"));
        assert!(found(&places, 1, Some(45)).is_err());
    }

    #[test]
    fn another_clusters_past_serves_only_a_cluster_with_none_and_only_if_it_is_clear_which() {
        let (lost, restored) = (place(1, 1, &[10], 50), place(2, 1, &[60], 90));
        let places = [lost.clone(), restored];
        assert!(found(&places, 2, Some(20)).is_err());
        assert_eq!(found(&places[..1], 2, Some(20)), Ok("b10"));
        assert_eq!(found(&places, 1, None), Ok("b10"));
        assert_eq!(found(&places, 3, None), Ok("b60"));
        let places = [lost, place(2, 1, &[30], 90)];
        assert_eq!(found(&places, 3, Some(20)), Ok("b10"));
        assert_eq!(found(&places, 2, Some(40)), Ok("b30"));
        for at in [Some(40), None] {
            assert!(matches!(found(&places, 3, at), Err(Refusal::Ambiguous(_))));
        }
    }
}
