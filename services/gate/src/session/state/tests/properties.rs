//! Seeded scripts, with a takeover at each of their steps. `SESSION_SEEDS=5000` tries more of them.

use std::{collections::BTreeSet, ops::Range};

use super::{
    play::Play,
    script::Script,
    verdict::{Fault, answers, judge, reference, show},
    world::{Loss, Mistake},
};
use crate::{
    session::state::{Cut, Fate},
    wire::message::Message,
};

const TO_THE_END: usize = usize::MAX;

/// Each test has scripts of its own.
fn seeds(test: u64, count: u64) -> Range<u64> {
    let count = std::env::var("SESSION_SEEDS").map_or(count, |count| count.parse().unwrap());
    test * 1_000_000..test * 1_000_000 + count
}

/// Calls `then` with the seed's script played up to each of its steps.
fn at_each_step(seed: u64, mut then: impl FnMut(Play, usize)) {
    let script = Script::new(seed);
    for steps in 0..=Play::new(&script, seed).advance(TO_THE_END) {
        then(played(&script, seed, steps), steps);
    }
}

fn played(script: &Script, seed: u64, steps: usize) -> Play<'_> {
    let mut play = Play::new(script, seed);
    play.advance(steps);
    play
}

/// Calls `then` after a takeover at each step, with each loss that can happen there.
fn after_each_takeover(seed: u64, set_up: impl Fn(&mut Play), mut then: impl FnMut(Play, usize)) {
    at_each_step(seed, |play, steps| {
        let (has_commit, has_output) = (play.world.can_lose_commit(), !play.world.wire.is_empty());
        let (script, mut unused) = (play.script, Some(play));
        for loses_commit in either_if(has_commit) {
            for loses_output in either_if(has_output) {
                let mut play = unused.take().unwrap_or_else(|| played(script, seed, steps));
                set_up(&mut play);
                let loses_successor = steps % 4 == 0;
                play.take_over(Loss {
                    loses_commit,
                    loses_output,
                    loses_successor,
                    ..Loss::default()
                });
                then(play, steps);
            }
        }
    });
}

fn either_if(is_possible: bool) -> impl Iterator<Item = bool> {
    [false].into_iter().chain(is_possible.then_some(true))
}

fn finish(play: &mut Play, seed: u64, steps: usize) {
    play.advance(TO_THE_END);
    if let Err(fault) = judge(play) {
        let takeovers = Vec::from_iter(
            play.takeovers
                .iter()
                .map(|one| (one.position, one.loss, one.fate)),
        );
        panic!(
            "{fault:?} with seed {seed}, at step {steps}\ntakeovers: {takeovers:?}\nsaid: {}\nheard: {}\nrows: {:?}",
            show(&play.world.said),
            show(&play.world.heard),
            play.world.rows(),
        );
    }
}

#[test]
fn without_a_takeover_the_client_hears_just_what_the_backend_says() {
    let mut changes = 0;
    for seed in seeds(0, 300) {
        let script = Script::new(seed);
        let mut play = Play::new(&script, seed);
        finish(&mut play, seed, 0);
        // Only a notice may overtake, and only what shows no result.
        let apart = |bytes: &[u8]| -> (Vec<_>, Vec<_>) {
            let messages = Message::all(bytes).map(|message| message.0.to_vec());
            messages.partition(|message| message[0] == b'N')
        };
        let (own, _) = reference(&play.world.said, Vec::new(), Vec::new());
        assert!(apart(&play.world.heard) == apart(&own), "seed {seed}");
        assert!(play.world.state.is_idle(), "seed {seed}");
        changes += play.world.changes;
    }
    assert!(changes > 300, "only {changes} changes of backend");
}

#[test]
fn a_takeover_at_any_step_gives_no_wrong_result() {
    let mut reasons = BTreeSet::new();
    for seed in seeds(1, 24) {
        after_each_takeover(
            seed,
            |_| {},
            |mut play, steps| {
                finish(&mut play, seed, steps);
                reasons.insert(play.takeovers[0].fate.labels());
            },
        );
    }
    let kept = Fate::all().filter(|fate| !matches!(fate, Fate::Cut(_)));
    for fate in
        kept.chain([Cut::AnswerLost, Cut::CommittedInPart, Cut::HalfAnswered].map(Fate::Cut))
    {
        assert!(
            reasons.contains(&fate.labels()),
            "no script led to {fate:?}"
        );
    }
}

#[test]
fn nor_do_two_takeovers_in_a_row() {
    for seed in seeds(2, 10) {
        after_each_takeover(
            seed,
            |_| {},
            |mut play, steps| {
                let choice = steps + seed as usize;
                play.advance([0, 2, 5, 9, 14][choice % 5]);
                play.take_over(Loss {
                    loses_commit: choice % 3 == 1,
                    loses_output: choice % 7 < 3,
                    ..Loss::default()
                });
                finish(&mut play, seed, steps);
            },
        );
    }
}

#[test]
fn nor_does_one_with_second_runs_off() {
    for seed in seeds(3, 4) {
        after_each_takeover(
            seed,
            |play| play.world.runs_again = false,
            |mut play, steps| {
                finish(&mut play, seed, steps);
                assert_ne!(
                    play.takeovers[0].fate,
                    Fate::RunAgain,
                    "seed {seed}, step {steps}"
                );
            },
        );
    }
}

#[test]
fn a_drain_from_any_step_ends_and_its_takeover_gives_no_error() {
    for seed in seeds(4, 4) {
        at_each_step(seed, |mut play, steps| {
            play.world.drains = true;
            play.advance(TO_THE_END);
            assert!(
                play.world.state.is_drained(),
                "seed {seed}, step {steps}: {}",
                show(&play.world.said)
            );
            play.take_over(Loss::default());
            finish(&mut play, seed, steps);
            let fate = play.takeovers[0].fate;
            assert!(
                matches!(
                    fate,
                    Fate::Idle | Fate::OnlyBegun | Fate::Cut(Cut::Pinned(_))
                ) && !answers(&play.world.heard).contains(&b"E40001".to_vec()),
                "{fate:?} with seed {seed}, at step {steps}"
            );
        });
    }
}

/// Whether the verdict on some play is `fault`.
fn is_caught(mistake: Mistake, fault: Fault) -> bool {
    (0..20).any(|seed| {
        let mut is_caught = false;
        after_each_takeover(
            seed,
            |play| play.world.mistake = Some(mistake),
            |mut play, _| {
                play.advance(TO_THE_END);
                is_caught |= judge(&play) == Err(fault);
            },
        );
        is_caught
    })
}

#[test]
fn running_again_without_looking_is_caught() {
    assert!(is_caught(Mistake::RunBlindly, Fault::Duplicate));
    assert!(is_caught(Mistake::RunBlindly, Fault::FalseFailure));
}

#[test]
fn believing_in_a_commit_that_was_lost_is_caught() {
    assert!(is_caught(Mistake::TrustAnnouncement, Fault::FalseSuccess));
}

#[test]
fn giving_up_without_a_cause_is_caught() {
    assert!(is_caught(Mistake::CannotRead, Fault::NeedlessCut));
}
