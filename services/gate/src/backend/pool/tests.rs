//! The book, with numbers for backends.

use std::{
    task::Waker,
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::SmallRng};

use super::book::{Book, Grant, Reason};

const PATIENCE: Duration = Duration::from_secs(30);
const LISTEN: Reason = Reason {
    name: "listen",
    is_pin: true,
};

struct Scene {
    book: Book<usize>,
    start: Instant,
    now: Instant,
}

impl Scene {
    fn new(limit: usize) -> Self {
        let now = Instant::now();
        Self {
            book: Book::new(limit, limit, false),
            start: now,
            now,
        }
    }

    fn pass(&mut self, millis: u64) {
        self.now += Duration::from_millis(millis);
        self.book.drop_spares(self.now);
        self.book.dispatch(self.now);
        self.book.refuse_overdue(PATIENCE, self.start, self.now);
    }

    /// A new client that asks at once. The role `capped` may have one backend.
    fn ask(&mut self, role: &str) -> usize {
        self.now += Duration::from_micros(1);
        let seat = self.book.join(
            role,
            b"db",
            (role == "capped").then_some(1),
            [10, 0, 0, 1].into(),
            self.now,
        );
        self.book.ask(seat, self.now);
        seat
    }

    fn got(&mut self, seat: usize) -> Option<Result<Grant<usize>, String>> {
        self.book.answer(seat, Waker::noop())
    }

    fn busy(&mut self, role: &str) -> usize {
        let seat = self.ask(role);
        assert_eq!(self.got(seat), Some(Ok(Grant::Room)));
        seat
    }

    /// Its backend has its own number.
    fn park(&mut self, seat: usize) {
        self.book.park(seat, seat, self.now);
    }
}

#[test]
fn a_session_keeps_its_backend_until_another_needs_it() {
    let mut scene = Scene::new(2);
    let first = scene.busy("app");
    scene.park(first);
    let second = scene.busy("app");
    scene.park(second);
    let third = scene.ask("app");
    assert_eq!(scene.got(third), Some(Ok(Grant::Shared(second))));
    scene.pass(100);
    scene.park(third);
    scene.book.ask(second, scene.now);
    assert_eq!(scene.got(second), Some(Ok(Grant::Shared(first))));
    assert_eq!(
        [first, third].map(|seat| scene.book.reclaim(seat)),
        [None, Some(third)]
    );
}

#[test]
fn clients_are_served_in_order_and_one_that_left_is_passed_over() {
    let mut scene = Scene::new(1);
    let holder = scene.busy("app");
    let [gone, first, second] = ["app"; 3].map(|role| scene.ask(role));
    scene.book.leave(gone, scene.now);
    scene.park(holder);
    assert_eq!(
        (scene.got(second), scene.got(first)),
        (None, Some(Ok(Grant::Shared(holder))))
    );
}

#[test]
fn a_long_queue_of_one_role_does_not_starve_another() {
    let mut scene = Scene::new(4);
    let holders = ["reports"; 4].map(|role| scene.busy(role));
    let _queue = ["reports"; 50].map(|role| scene.ask(role));
    let app = ["app"; 3].map(|role| scene.ask(role));
    scene.pass(20);
    holders.into_iter().for_each(|seat| scene.park(seat));
    let foreign = |index: usize| Some(Ok(Grant::Foreign(holders[index])));
    assert_eq!(
        app.map(|seat| scene.got(seat)),
        [foreign(0), foreign(1), None]
    );
}

#[test]
fn a_role_stays_within_its_cap_and_its_refusal_says_so() {
    let mut scene = Scene::new(4);
    scene.busy("capped");
    let second = scene.ask("capped");
    scene.busy("app");
    scene.pass(29_000);
    assert_eq!(scene.got(second), None);
    scene.pass(1_000);
    let why = "in 30s, with the CONNECTION LIMIT of role \"capped\" at 1. They are held by: 1 running (role \"capped\" from 10.0.0.1)";
    assert_eq!(scene.got(second), Some(Err(why.into())));
}

#[test]
fn with_every_backend_pinned_the_refusal_is_quick() {
    let mut scene = Scene::new(2);
    let holders = ["app"; 2].map(|role| scene.busy(role));
    scene.book.holds_for(holders[0], Some(LISTEN));
    let late = scene.ask("app");
    scene.pass(5_000);
    assert_eq!(scene.got(late), None);
    scene.book.holds_for(holders[1], Some(LISTEN));
    scene.pass(50);
    assert!(
        scene
            .got(late)
            .unwrap()
            .unwrap_err()
            .ends_with("2 pinned by listen (role \"app\" from 10.0.0.1)")
    );
}

#[test]
fn a_backend_outlives_its_client_briefly_and_keeps_its_slot_until_it_is_closed() {
    let mut scene = Scene::new(1);
    let first = scene.busy("app");
    scene.book.park(first, 7, scene.now);
    scene.book.leave(first, scene.now);
    scene.pass(1_900);
    let second = scene.ask("app");
    assert_eq!(scene.got(second), Some(Ok(Grant::Shared(7))));
    scene.book.park(second, 7, scene.now);
    scene.book.leave(second, scene.now);
    scene.pass(2_000);
    let third = scene.ask("app");
    assert_eq!(
        (scene.got(third), scene.book.take_unwanted()),
        (None, vec![7])
    );
    scene.book.closed(scene.now);
    assert_eq!(scene.got(third), Some(Ok(Grant::Room)));
}

#[test]
fn up_to_the_limit_what_another_role_has_left_goes_before_a_sessions_backend() {
    let mut scene = Scene::new(2);
    let holders = ["other", "app"].map(|role| scene.busy(role));
    holders.into_iter().for_each(|seat| scene.park(seat));
    scene.book.leave(holders[0], scene.now);
    let late = scene.ask("app");
    assert_eq!(scene.got(late), Some(Ok(Grant::Foreign(holders[0]))));
}

#[test]
fn a_smaller_share_closes_backends_as_they_come_free() {
    let mut scene = Scene::new(3);
    let holders = ["app"; 3].map(|role| scene.busy(role));
    let waiter = scene.ask("app");
    let claim = scene.book.claims(1).remove(0);
    assert_eq!((claim.held, claim.busy), (3, 4));
    scene.book.allow(&claim, 1, scene.now);
    holders.into_iter().for_each(|seat| scene.park(seat));
    assert_eq!(scene.book.take_unwanted(), holders[..2]);
    assert_eq!(scene.got(waiter), Some(Ok(Grant::Shared(holders[2]))));
}

#[test]
fn a_client_that_postgresql_refused_keeps_its_turn() {
    let mut scene = Scene::new(1);
    let (first, second) = (scene.busy("app"), scene.ask("app"));
    scene.book.ask_again(first, scene.now);
    assert_eq!(scene.got(first), None);
    scene.pass(250);
    assert_eq!(
        (scene.got(first), scene.got(second)),
        (Some(Ok(Grant::Room)), None)
    );
}

#[test]
fn whatever_clients_do_the_limits_hold_no_backend_changes_role_and_all_are_served() {
    const ROLES: [&str; 5] = ["app", "app", "capped", "b", "c"];
    for seed in 0..50 {
        let mut random = SmallRng::seed_from_u64(seed);
        let limit = random.random_range(1..6);
        let mut scene = Scene::new(limit);
        // Its seat, and whether it waits (0), works (1) or has parked (2).
        let mut clients = Vec::from_iter((0..20).map(|index| (scene.ask(ROLES[index % 5]), 0)));
        for _ in 0..4000 {
            scene.pass(1);
            let index = random.random_range(0..clients.len());
            let ((seat, stage), role) = (&mut clients[index], ROLES[index % 5]);
            let own = ROLES.iter().position(|&other| other == role).unwrap();
            match *stage {
                0 => match scene.got(*seat).transpose().expect("nobody waits for 30 s") {
                    Some(Grant::Shared(backend)) if backend != own => panic!("seed {seed}"),
                    grant => *stage = grant.is_some().into(),
                },
                1 => (*stage, _) = (2, scene.book.park(*seat, own, scene.now)),
                _ if random.random_bool(0.1) => {
                    scene.book.leave(*seat, scene.now);
                    (*seat, *stage) = (scene.ask(role), 0);
                }
                _ if scene.book.reclaim(*seat).is_some() => *stage = 1,
                _ => (*stage, _) = (0, scene.book.ask(*seat, scene.now)),
            }
            let working = |step| {
                clients
                    .iter()
                    .skip(2 % step)
                    .step_by(step)
                    .filter(|one| one.1 == 1)
                    .count()
            };
            assert!(working(1) <= limit && working(5) <= 1, "seed {seed}");
            (scene.book.take_unwanted().iter()).for_each(|_| scene.book.closed(scene.now));
        }
        let longest = scene
            .book
            .refuse_overdue(Duration::from_secs(3), scene.start, scene.now);
        assert_eq!(longest, 0, "seed {seed}");
    }
}
