//! One short story for each row of the table in docs/sessions.md, and for each bound.

use devral_cluster::Lsn;

use super::{
    script::{copy_data, execute, extended, flush, parse, query},
    verdict::show,
    world::{Loss, Mistake, World},
};
use crate::{
    session::state::{
        Cut, Fate, State, held::ANSWER_LIMIT, journal::REQUEST_LIMIT, memory::STATEMENTS_LIMIT,
    },
    wire::{
        command::sync,
        message::frame,
        module::{Pin, REPORT},
    },
};

/// The last commit and all output survive.
const KEPT: Loss = Loss {
    loses_commit: false,
    loses_output: false,
    loses_successor: false,
    backend_crashed: false,
};
const COMMIT_LOST: Loss = Loss {
    loses_commit: true,
    ..KEPT
};
const OUTPUT_LOST: Loss = Loss {
    loses_output: true,
    ..KEPT
};
const CRASH: Loss = Loss {
    backend_crashed: true,
    ..KEPT
};

/// The error comes as an answer first, since some pools run a request again after any FATAL.
const IN_DOUBT: &str = "ERROR 08007, Z I, FATAL 08007";

impl World {
    pub fn after(queries: &[&str]) -> Self {
        let mut world = Self::new();
        for sql in queries {
            world.ask(sql);
        }
        world
    }

    /// Lets all happen that can, and shows what the client has heard since it last looked.
    pub fn hear(&mut self) -> String {
        while self.cut.is_none() && (self.can_work() || !self.wire.is_empty()) {
            match self.can_work() {
                true => self.work(),
                false => self.carry(self.wire.len()),
            }
        }
        show(&std::mem::take(&mut self.heard))
    }

    pub fn send(&mut self, parts: &[Vec<u8>]) -> String {
        self.say(&parts.concat());
        self.hear()
    }

    pub fn ask(&mut self, sql: &str) -> String {
        self.send(&[query(sql)])
    }

    /// Stops with the backend waiting for the standbys.
    fn start_commit(&mut self, parts: &[Vec<u8>]) {
        let before = self.wal.len();
        self.say(&parts.concat());
        while self.wal.len() == before {
            self.work();
        }
    }
}

fn oversized_insert(row: u32) -> Vec<u8> {
    [parse("", "INSERT"), execute("", row, REQUEST_LIMIT), sync()].concat()
}

fn notice(code: &str, routine: &str) -> Vec<u8> {
    frame(
        b'N',
        &[format!("VWARNING\0C{code}\0R{routine}\0\0").as_bytes()],
    )
}

#[test]
fn an_idle_session_keeps_its_settings_and_statements() {
    let mut world = World::after(&["SET x", "PREPARE a"]);
    world.send(&[parse("b", "INSERT"), parse("", "SHOW"), sync()]);
    assert_eq!(world.take_over(KEPT), Fate::Idle);
    assert_eq!(
        world.send(&[
            execute("a", 1, 0),
            execute("b", 2, 0),
            execute("", 0, 0),
            sync()
        ]),
        "2, INSERT, 2, INSERT, 2, D x/0/1, SHOW, Z I"
    );
}

#[test]
fn a_transaction_that_has_only_begun_goes_on_in_its_mode() {
    let mut world = World::after(&["BEGIN SERIALIZABLE"]);
    assert_eq!(world.take_over(KEPT), Fate::OnlyBegun);
    assert_eq!(world.ask("SHOW"), "D /0/3, SHOW, Z T");
}

#[test]
fn a_request_outside_a_transaction_gets_its_result_and_commits_once() {
    let requests = [
        (query("INSERT 1"), "INSERT, Z I"),
        (query("RETURN 1"), "D 1, RETURN, Z I"),
        (
            [extended("RETURN 1"), sync()].concat(),
            "1, 2, D 1, RETURN, Z I",
        ),
    ];
    for (request, answer) in requests {
        for (loss, fate) in [(KEPT, Fate::Committed), (COMMIT_LOST, Fate::RunAgain)] {
            let mut world = World::new();
            world.start_commit(std::slice::from_ref(&request));
            world.carry(world.wire.len());
            assert_eq!(world.heard, b"", "nothing shows before the quorum");
            assert_eq!(world.take_over(loss), fate);
            assert_eq!((&*world.hear(), world.rows()), (answer, vec![1]));
        }
    }
}

#[test]
fn inside_a_transaction_the_next_statement_fails_and_rollback_ends_that() {
    let mut world = World::after(&["BEGIN", "INSERT 1"]);
    assert_eq!(world.take_over(KEPT), Fate::TransactionLost);
    assert_eq!(world.ask("INSERT 2"), "ERROR 40001, Z E");
    assert_eq!(world.ask("INSERT 3"), "ERROR 25P02, Z E");
    assert_eq!(world.ask("ROLLBACK"), "ROLLBACK, Z I");
    assert_eq!(
        (&*world.ask("INSERT 4"), world.rows()),
        ("INSERT, Z I", vec![4])
    );
}

#[test]
fn a_lost_transaction_that_is_rolled_back_leaves_the_next_one_its_own_errors() {
    let mut world = World::after(&["BEGIN", "INSERT 1"]);
    world.take_over(KEPT);
    assert_eq!(world.ask("ROLLBACK;BEGIN"), "ROLLBACK, BEGIN, Z T");
    assert_eq!(world.ask("FAIL"), "ERROR P0001, Z E");
}

#[test]
fn a_commit_gets_the_truth() {
    for (loss, answer, rows) in [
        (OUTPUT_LOST, "COMMIT, Z I", vec![1]),
        (COMMIT_LOST, "ERROR 40001, Z I", vec![]),
    ] {
        let mut world = World::after(&["BEGIN", "INSERT 1"]);
        world.start_commit(&[query("COMMIT")]);
        world.take_over(loss);
        assert_eq!((&*world.hear(), world.rows()), (answer, rows));
    }
}

#[test]
fn a_pipeline_runs_again_only_what_follows_its_last_commit() {
    let mut world = World::new();
    world.start_commit(&[query("INSERT 1"), query("INSERT 2")]);
    assert_eq!(world.take_over(KEPT), Fate::Committed);
    assert_eq!(
        (&*world.hear(), world.rows()),
        ("INSERT, Z I, INSERT, Z I", vec![1, 2])
    );
}

#[test]
fn a_partial_commit_a_lost_answer_and_an_unreadable_wal_end_in_08007() {
    for (sql, mistake, cut) in [
        ("CALL 1", None, Cut::CommittedInPart),
        ("INSERT 1;COMMIT;INSERT 2", None, Cut::CommittedInPart),
        ("RETURN 1", None, Cut::AnswerLost),
        ("INSERT 1", Some(Mistake::CannotRead), Cut::UnknownOutcome),
    ] {
        let mut world = World::new();
        world.mistake = mistake;
        world.start_commit(&[query(sql)]);
        assert_eq!(world.take_over(OUTPUT_LOST), Fate::Cut(cut));
        assert_eq!(world.hear(), IN_DOUBT);
    }
}

#[test]
fn the_holder_of_a_lock_is_cut() {
    let mut world = World::after(&["LOCK"]);
    assert_eq!(
        world.take_over(KEPT),
        Fate::Cut(Cut::Pinned(Pin::AdvisoryLock))
    );
    assert_eq!(world.hear(), "FATAL 57P01");
}

#[test]
fn one_that_is_cut_with_a_request_under_way_is_told_that_its_outcome_is_unknown() {
    let mut world = World::after(&["LOCK"]);
    world.start_commit(&[query("INSERT 1")]);
    world.take_over(KEPT);
    assert_eq!(world.hear(), "ERROR 08007, Z I, FATAL 57P01");
}

#[test]
fn a_commit_that_changed_the_session_unreported_succeeds_and_is_then_cut() {
    let mut world = World::new();
    world.start_commit(&[query("SET x;INSERT 1")]);
    assert_eq!(
        world.take_over(KEPT),
        Fate::Cut(Cut::Pinned(Pin::Unreported))
    );
    assert_eq!(world.hear(), "SET, INSERT, Z I, FATAL 57P01");
}

#[test]
fn no_session_outlives_its_own_lost_commit() {
    assert_eq!(World::after(&["HASTY 1"]).take_over(KEPT), Fate::Idle);
    assert_eq!(
        World::after(&["HASTY 1"]).take_over(COMMIT_LOST),
        Fate::Cut(Cut::LostData)
    );
}

#[test]
fn a_copy_under_way_fails_and_the_session_lives_on() {
    let mut world = World::new();
    assert_eq!(world.ask("COPY 1"), "G");
    assert_eq!(world.take_over(KEPT), Fate::NotCommitted);
    assert_eq!(world.send(&[copy_data()]), "ERROR 40001, Z I");
    assert_eq!(
        (&*world.ask("INSERT 2"), world.rows()),
        ("INSERT, Z I", vec![2])
    );
}

#[test]
fn work_that_a_flush_has_shown_is_not_passed_off_as_committed() {
    let mut world = World::new();
    assert_eq!(world.send(&[extended("INSERT 1"), flush()]), "1, 2, INSERT");
    world.take_over(KEPT);
    assert_eq!(
        (&*world.send(&[sync()]), world.rows()),
        ("FATAL 40001", vec![])
    );
}

#[test]
fn a_prepare_that_is_said_to_have_failed_leaves_no_statement() {
    let mut world = World::new();
    world.say(&[extended("PREPARE a"), flush()].concat());
    while world.can_work() {
        world.work();
    }
    world.carry(world.wire.len() - 1);
    world.take_over(OUTPUT_LOST);
    assert_eq!(world.send(&[sync()]), "1, 2, ERROR 40001, Z I");
    assert_eq!(world.ask("PREPARE a"), "PREPARE, Z I");
}

#[test]
fn a_drain_lets_a_transaction_end_and_holds_the_next() {
    let mut world = World::after(&["BEGIN", "INSERT 1"]);
    world.drains = true;
    assert!(!world.state.is_drained());
    assert_eq!(
        world.send(&[query("COMMIT"), query("INSERT 2")]),
        "COMMIT, Z I"
    );
    assert!(world.state.is_drained());
    assert_eq!(world.take_over(KEPT), Fate::Idle);
    assert_eq!((&*world.hear(), world.rows()), ("INSERT, Z I", vec![1, 2]));
}

#[test]
fn a_drain_lets_a_held_cursor_be_read_to_its_end() {
    let mut world = World::new();
    world.drains = true;
    for (pins, is_drained) in [(1 << 3, false), (0, true)] {
        world.wire = frame(REPORT, &[b"p", &[pins]]);
        world.hear();
        assert_eq!(world.state.is_drained(), is_drained);
        assert_eq!(world.ask("SHOW").is_empty(), is_drained);
    }
}

#[test]
fn a_cancelled_request_is_not_run_again_but_its_commit_stands() {
    for (loss, answer) in [(COMMIT_LOST, "ERROR 57014, Z I"), (KEPT, "INSERT, Z I")] {
        let mut world = World::new();
        world.start_commit(&[query("INSERT 1")]);
        world.state.cancel();
        world.take_over(loss);
        assert_eq!(world.hear(), answer);
        assert_eq!(world.ask("FAIL"), "ERROR P0001, Z I");
    }
}

#[test]
fn a_cancel_with_nothing_running_is_forgotten() {
    let mut world = World::new();
    world.state.cancel();
    world.take_over(KEPT);
    assert_eq!(world.ask("INSERT 1"), "INSERT, Z I");
}

#[test]
fn the_clients_cancel_key_is_half_the_gates() {
    let mut world = World::new();
    let keys = world.state.take_keys().unwrap();
    assert_eq!(
        (&keys.client[..], keys.backend[0]),
        (&b"\x01\0\0\0gate"[..], 1)
    );
    assert!(world.state.take_keys().is_none());
}

#[test]
fn with_second_runs_off_a_request_that_did_not_commit_fails() {
    let mut world = World::new();
    world.runs_again = false;
    world.start_commit(&[query("INSERT 1")]);
    assert_eq!(world.take_over(COMMIT_LOST), Fate::NotCommitted);
    assert_eq!(world.hear(), "ERROR 40001, Z I");
    assert_eq!(
        (&*world.ask("INSERT 2"), world.rows()),
        ("INSERT, Z I", vec![2])
    );
}

#[test]
fn a_request_is_run_again_at_most_twice() {
    let mut world = World::new();
    world.say(&query("INSERT 1"));
    let fates = [KEPT; 3].map(|loss| world.take_over(loss));
    assert_eq!(fates, [Fate::RunAgain, Fate::RunAgain, Fate::NotCommitted]);
    assert_eq!(world.hear(), "ERROR 40001, Z I");
}

#[test]
fn after_a_crash_only_a_backend_that_said_farewell_is_run_again() {
    assert_eq!(World::new().take_over(CRASH), Fate::Idle);
    for (last_words, fate, answer) in [
        (Vec::new(), Fate::Cut(Cut::CrashedBackend), IN_DOUBT),
        (notice("57P02", "quickdie"), Fate::RunAgain, "INSERT, Z I"),
    ] {
        let mut world = World::new();
        world.say(&query("INSERT 1"));
        world.wire = last_words;
        assert_eq!((world.take_over(CRASH), &*world.hear()), (fate, answer));
    }
}

#[test]
fn a_request_too_large_to_keep_gets_its_commit_or_40001() {
    for (loss, answer) in [
        (KEPT, "1, 2, INSERT, Z I"),
        (COMMIT_LOST, "ERROR 40001, Z I"),
    ] {
        let mut world = World::new();
        world.start_commit(&[oversized_insert(1)]);
        world.take_over(loss);
        assert_eq!(world.hear(), answer);
    }
}

#[test]
fn a_commit_is_answered_in_full_before_a_request_behind_it_cuts_the_session() {
    let mut world = World::new();
    world.start_commit(&[query("INSERT 1"), oversized_insert(2)]);
    assert_eq!(world.take_over(KEPT), Fate::Cut(Cut::HalfAnswered));
    assert_eq!(world.hear(), "INSERT, Z I, FATAL 40001");
}

#[test]
fn an_answer_too_large_to_hold_streams_and_a_takeover_then_fails_it() {
    let mut world = World::new();
    world.say(&query("SELECT 100"));
    while world.heard.is_empty() {
        assert!(world.state.held.bytes.len() <= ANSWER_LIMIT + 4096);
        world.work();
        world.carry(world.wire.len());
    }
    assert_eq!(world.take_over(KEPT), Fate::NotCommitted);
    assert!(world.hear().ends_with("D, ERROR 40001, Z I"));
}

#[test]
fn nothing_is_said_into_the_middle_of_a_message() {
    let mut world = World::new();
    world.say(&query("GIANT"));
    while world.wire.is_empty() {
        world.work();
    }
    world.carry(100);
    assert_eq!(world.take_over(OUTPUT_LOST), Fate::Cut(Cut::HalfSent));
    assert_eq!(world.heard.len(), 100);
}

#[test]
fn statements_too_large_to_keep_pin_the_session_until_they_are_closed() {
    let (mut world, sql) = (World::new(), "x".repeat(REQUEST_LIMIT / 2));
    let count = STATEMENTS_LIMIT / sql.len();
    for name in 1..=count {
        assert_eq!(world.state.obstacle(), None);
        world.send(&[parse(&name.to_string(), &sql), sync()]);
    }
    assert_eq!(world.state.obstacle(), Some(Cut::Pinned(Pin::TooLarge)));
    world.send(&[frame(b'C', &[format!("S{count}\0").as_bytes()]), sync()]);
    assert_eq!(world.state.obstacle(), None);
}

#[test]
fn a_client_that_never_waits_is_made_to() {
    let mut state = World::new().state;
    let syncs = sync().repeat(4096);
    for _ in 0..100 {
        if state.room() > 0 {
            state.client_sent(&syncs);
            state.forward(Lsn(0), false);
            state.to_server.clear();
        }
    }
    assert!(state.journal.is_full() && state.room() == 0);
}

#[test]
fn what_waits_is_forwarded_however_much_is_being_sent_again() {
    let mut world = World::new();
    world.say(
        &[
            parse("", "INSERT"),
            execute("", 1, REQUEST_LIMIT - 40),
            frame(b'D', &[b"S\0"]),
        ]
        .concat(),
    );
    world.state.client_sent(&sync());
    assert_eq!(world.take_over(KEPT), Fate::RunAgain);
    assert!(world.state.to_server.len() > REQUEST_LIMIT && !world.state.has_unsent());
}

#[test]
fn notices_that_pass_for_a_farewell_are_not_held_without_bound() {
    let mut world = World::new();
    world.say(&query("NOTICE"));
    let notices = notice("57P01", &"x".repeat(1000)).repeat(16);
    for _ in 0..32 {
        world.state.server_sent(&notices);
    }
    assert!(world.state.held.bytes.len() <= 2 * ANSWER_LIMIT);
}

#[test]
fn a_report_that_this_release_does_not_know_keeps_the_session_from_moving() {
    let mut world = World::new();
    world.wire = frame(REPORT, &[b"?"]);
    assert_eq!(world.take_over(KEPT), Fate::Cut(Cut::Relayed));
    assert_eq!(world.hear(), "FATAL 57P01");
}

#[test]
fn without_the_module_the_success_after_a_cancelled_wait_is_withheld() {
    let mut state = State::new([0; 4]);
    let ready = frame(b'Z', &[b"I"]);
    state.server_sent(&ready);
    state.client_sent(&query("INSERT 1"));
    state.forward(Lsn(0), false);
    let warning = notice("01000", "SyncRepWaitForLSN");
    state.server_sent(&[warning, frame(b'C', &[b"INSERT\0"]), ready].concat());
    assert!(state.is_withheld());
    assert_eq!(show(&state.to_client), format!("Z I, {IN_DOUBT}"));
}
