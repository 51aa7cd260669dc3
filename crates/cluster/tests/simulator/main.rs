//! Drives the real decision code through seeded schedules of faults, against a model of
//! PostgreSQL, etcd and the network.
//!
//! `SIMULATOR_SEED=N` replays one schedule and prints its transcript. `SIMULATOR_SCHEDULES=N` runs
//! more of them, from the seed `SIMULATOR_FIRST` on.
#![allow(clippy::unwrap_used, reason = "a broken model should fail the test")]

mod archive;
mod disk;
mod etcd;
mod faults;
mod host;
mod invariants;
mod load;
mod manager;
mod proof;
mod repair;
mod replication;
mod schedule;
mod tasks;
mod world;

use invariants::Violation;
use schedule::{Ending, run};
use world::Planted;

fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|value| value.parse().unwrap())
}

#[test]
fn no_schedule_breaks_an_invariant() {
    if let Some(seed) = setting("SIMULATOR_SEED") {
        let (ending, transcript) = run(seed, None, true);
        println!("{}", transcript.join("\n"));
        ending.unwrap();
        return;
    }
    let schedules = setting("SIMULATOR_SCHEDULES").unwrap_or(4000);
    let mut healthy = 0;
    let mut failures = Vec::new();
    let first = setting("SIMULATOR_FIRST").unwrap_or(0);
    for seed in first..first + schedules {
        match run(seed, None, false).0 {
            Ok(ending) => healthy += u64::from(ending == Ending::Healthy),
            Err(violation) => failures.push(format!(
                "{violation:?}: replay it with SIMULATOR_SEED={seed}"
            )),
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
    // Wipes may leave a cluster that rightly refuses to serve. They must not be the usual case.
    assert!(
        healthy * 10 >= schedules * 8,
        "only {healthy} of {schedules} ended healthy"
    );
}

#[test]
fn a_seed_replays_exactly() {
    let (_, transcript) = run(7, None, true);
    assert!(transcript.len() > 20);
    assert_eq!(transcript, run(7, None, true).1);
}

fn catches(planted: Planted, expected: fn(&Violation) -> bool) {
    let caught = (0..4000).any(|seed| {
        run(seed, Some(planted), false)
            .0
            .is_err_and(|v| expected(&v))
    });
    assert!(caught, "no schedule caught {planted:?}");
}

fn is_loss(violation: &Violation) -> bool {
    matches!(violation, Violation::Lost { .. })
}

#[test]
fn it_catches_one_report_too_few() {
    catches(Planted::OneReportTooFew, is_loss);
}

#[test]
fn it_catches_following_without_the_ancestry_check() {
    catches(Planted::NoAncestryCheck, is_loss);
}

#[test]
fn it_catches_growing_the_cohort_in_the_wrong_order() {
    catches(Planted::GrowsBeforeWaiting, is_loss);
    catches(Planted::GrowsBeforeWaiting, |v| {
        matches!(v, Violation::TwoCanCommit(..))
    });
}

#[test]
fn it_catches_a_cluster_that_never_takes_over() {
    catches(Planted::NeverSuspects, |v| {
        matches!(v, Violation::DoesNotServe)
    });
}

#[test]
fn it_catches_the_first_release_taking_busy_for_dead() {
    let planted = Planted::JudgesLikeTheFirstRelease;
    catches(planted, |v| *v == Violation::NeedlessTakeover);
    catches(planted, |v| *v == Violation::NeedlessShrink);
}

#[test]
fn it_catches_taking_a_stalled_disk_for_a_busy_one() {
    catches(Planted::ExcusesAStalledDisk, |v| {
        *v == Violation::SlowToDepose
    });
}

#[test]
fn it_catches_a_promotion_that_a_crash_left_uncredited() {
    catches(Planted::ForgetsThePromotion, |v| {
        matches!(v, Violation::WrongLineage(_))
    });
}

#[test]
fn it_catches_a_wiped_node_founding_a_second_etcd() {
    catches(Planted::FoundsWhenAlone, |v| {
        matches!(v, Violation::SecondCluster(_))
    });
}

#[test]
fn it_catches_archiving_what_no_quorum_has() {
    catches(Planted::ArchivesWhatIsFlushed, |v| {
        *v == Violation::ArchiveParted
    });
}

#[test]
fn it_catches_a_node_or_a_clone_without_the_archives_backlog() {
    for planted in [Planted::KeepsNoBacklog, Planted::ClonesNoBacklog] {
        catches(planted, |v| *v == Violation::ArchiveGap);
    }
}
