//! When a session lets its backend go, and what it does without one.

use super::{
    script::{copy_data, execute, extended, flush, parse, query},
    world::World,
};
use crate::{
    session::state::{Activity, journal::REQUEST_LIMIT},
    wire::{
        command::sync,
        message::frame,
        module::{Pin, REPORT},
    },
};

fn away() -> World {
    let mut world = World::new();
    world.shares = true;
    world.relay();
    world
}

#[test]
fn only_a_session_between_transactions_and_with_no_pin_lets_go() {
    let large = "x".repeat(REQUEST_LIMIT);
    for (said, activity) in [
        (query("SET x;PREPARE a"), Activity::Idle),
        (query("BEGIN"), Activity::IdleInTransaction),
        (query("LOCK"), Activity::Pinned(Pin::AdvisoryLock)),
        ([parse("a", "INSERT"), flush()].concat(), Activity::Running),
        ([extended("FAIL"), flush()].concat(), Activity::Running),
        ([extended("COPY 1"), sync()].concat(), Activity::Running),
        (
            [parse("", &large), sync()].concat(),
            Activity::Pinned(Pin::TooLarge),
        ),
    ] {
        let mut world = World::new();
        world.send(&[said]);
        assert_eq!(world.state.activity(), activity);
        assert_eq!(world.state.can_let_go(), activity == Activity::Idle);
    }
}

#[test]
fn an_unlogged_write_is_remembered_for_a_takeover_and_pins_no_backend() {
    let mut world = World::new();
    world.wire = [1 << 4, 0]
        .map(|pins| frame(REPORT, &[b"p", &[pins]]))
        .concat();
    world.hear();
    assert!(world.state.can_let_go() && world.state.obstacle().is_some());
}

#[test]
fn the_unnamed_statement_is_the_clients_own_or_none() {
    let mut world = away();
    assert_eq!(world.send(&[execute("", 1, 0), sync()]), "ERROR 26000, Z I");
    world.send(&[parse("", "RETURN"), sync()]);
    assert_eq!(
        world.send(&[execute("", 2, 0), sync()]),
        "2, D 2, RETURN, Z I"
    );
}

#[test]
fn one_that_an_error_kept_from_the_backend_is_sent_again() {
    let mut world = World::after(&[]);
    world.send(&[parse("", "RETURN"), parse("a", "FAIL"), sync()]);
    world.shares = true;
    world.relay();
    world.shares = false;
    assert_eq!(
        world.send(&[execute("a", 0, 0), execute("", 1, 0), sync()]),
        "2, ERROR P0001, Z I"
    );
    assert_eq!(
        world.send(&[execute("", 2, 0), sync()]),
        "2, D 2, RETURN, Z I"
    );
}

#[test]
fn the_rest_of_a_failed_copy_needs_no_backend() {
    let mut world = away();
    let data = [frame(b'd', &[&[0; 9000]]), copy_data(), flush()].concat();
    data.chunks(1000).for_each(|chunk| world.say(chunk));
    assert_eq!((world.changes, &*world.ask("INSERT 1")), (0, "INSERT, Z I"));
}

#[test]
fn a_request_that_is_cancelled_in_the_queue_is_answered_there() {
    for request in [query("INSERT 1"), [extended("INSERT 1"), sync()].concat()] {
        let mut world = away();
        world.state.client_sent(&request);
        world.state.cancel();
        world.relay();
        assert_eq!((world.changes, &*world.hear()), (0, "ERROR 57014, Z I"));
        assert_eq!(
            (&*world.ask("INSERT 2"), world.rows()),
            ("INSERT, Z I", vec![2])
        );
    }
}

#[test]
fn a_pipeline_that_never_pauses_lets_others_have_a_turn() {
    for (is_wanted, changes) in [(false, 1), (true, 4)] {
        let mut world = away();
        world.state.is_wanted = is_wanted;
        world.say(&query("SHOW"));
        for _ in 0..200 {
            world.say(&query("SHOW"));
            while world.wire.is_empty() {
                world.work();
            }
            world.carry(world.wire.len());
        }
        assert_eq!(world.changes, changes);
    }
}

#[test]
fn a_backend_that_is_about_to_end_goes_to_nobody() {
    for last in [frame(b'X', &[]), frame(b'?', &[]), b"d\0\0\0\0".into()] {
        let mut world = World::new();
        assert_eq!(world.send(&[query("INSERT 1"), last]), "INSERT, Z I");
        assert!(!world.state.can_let_go());
    }
}

#[test]
fn nor_does_one_that_may_be_running_what_followed_a_failed_copy() {
    let (error, ready) = (frame(b'E', &[b"VERROR\0C22P02\0\0"]), frame(b'Z', &[b"I"]));
    for (behind, lets_go) in [(query("BEGIN"), false), (frame(b'c', &[]), true)] {
        for is_early in [false, true] {
            let mut world = World::new();
            world.send(&[extended("COPY 1"), sync()]);
            world.say(if is_early { &behind } else { b"" });
            world.state.server_sent(&error);
            world.say(if is_early { b"" } else { &behind });
            world.state.server_sent(&ready);
            world.state.to_server.clear();
            assert_eq!(world.state.can_let_go(), lets_go);
        }
    }
}

#[test]
fn the_start_of_a_message_takes_no_backend() {
    let (mut world, request) = (away(), query("INSERT 1"));
    world.say(&request[..6]);
    assert_eq!((world.changes, world.state.has_work()), (0, false));
    assert_eq!(world.send(&[request[6..].into()]), "INSERT, Z I");
}
