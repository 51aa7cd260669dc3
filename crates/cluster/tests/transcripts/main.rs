//! The protocol, told as short stories. The simulator tries all the others.
#![allow(clippy::unwrap_used, reason = "a broken stage should fail the test")]

mod stage;

use devral_cluster::{Lsn, api::Request, node::Refusal, summary::summarise};
use stage::{Commits, Stage};

const NOTHING: [&str; 0] = [];

#[test]
fn after_a_crash_the_furthest_standby_wins() {
    let mut stage = Stage::serving();
    stage.actor("b").end = 90;
    stage.crash("a");
    assert_eq!(
        stage.seconds(1),
        [
            "etcd: term 2, Electing for Crash",
            "c detaches at 100",
            "b detaches at 90",
            "etcd: term 2, Promoting c",
            "c is promoted",
            "b follows c",
            "c admits the app",
            "etcd: term 2, Serving c",
        ]
    );
}

#[test]
fn a_node_logs_in_as_postgres_only_to_a_released_primary() {
    let mut stage = Stage::serving();
    stage.actor("a").node.watched_by([&Default::default()]);
    let mut status = stage.actor("a").node.status();
    for (is_new, role) in [(true, "devral_manager"), (false, "postgres")] {
        status.has_manager_role &= is_new;
        let node = &mut stage.actor("b").node;
        node.heard_peer(status.clone());
        assert_eq!(node.superuser_of(&status.name), role);
    }
}

#[test]
fn one_report_of_three_elects_nobody() {
    let mut stage = Stage::serving();
    stage.crash("c");
    stage.crash("a");
    assert_eq!(
        stage.seconds(60),
        ["etcd: term 2, Electing for Crash", "b detaches at 100"]
    );
}

#[test]
fn among_equals_the_standby_whose_replay_kept_up_wins() {
    let mut stage = Stage::serving();
    stage
        .actor("b")
        .node
        .measured_replay(Lsn(100 << 20), Lsn(8 << 20));
    stage.crash("a");
    assert!(stage.seconds(1).contains(&"etcd: term 2, Serving c".into()));
}

#[test]
fn a_healthy_cluster_writes_nothing_to_etcd_unless_an_old_node_needs_it() {
    let mut stage = Stage::serving();
    assert_eq!(stage.seconds(60), NOTHING);
    stage.actor("c").outdated = true;
    stage.seconds(1);
    assert_eq!(
        stage.seconds(1),
        ["etcd: term 1, beat", "etcd: term 1, beat"]
    );
}

#[test]
fn a_commit_that_waits_is_life_while_a_standby_advances_and_not_after() {
    let mut stage = Stage::serving();
    stage.commits = Commits::Queue(1);
    assert_eq!(stage.seconds(600), NOTHING);
    stage.commits = Commits::Queue(0);
    assert_eq!(stage.seconds(2), NOTHING);
    assert_eq!(
        stage.seconds(1)[..2],
        ["etcd: term 2, Electing for Silence", "a stops"]
    );
}

#[test]
fn one_deaf_node_deposes_nobody_but_a_majority_does() {
    let mut stage = Stage::serving();
    stage.actor("b").deaf = true;
    assert_eq!(stage.seconds(60), NOTHING);
    stage.actor("b").deaf = false;
    stage.actor("a").away = true;
    assert_eq!(stage.seconds(3)[0], "etcd: term 2, Electing for Silence");
}

#[test]
fn a_beat_that_lands_late_does_not_prolong_the_window() {
    let mut stage = Stage::serving();
    stage.seconds(5);
    stage.actor("a").away = true;
    assert_eq!(stage.seconds(1), NOTHING);
    stage.etcd.revision += 1;
    stage.etcd.record.beat += 1;
    assert_eq!(stage.seconds(2)[0], "etcd: term 2, Electing for Silence");
}

#[test]
fn a_rewind_waits_for_a_primary_that_serves() {
    let mut stage = Stage::serving();
    stage.actor("a").end = 120;
    stage.crash("a");
    stage.commits = Commits::Queue(1);
    stage.seconds(1);
    stage.restart("a");
    let waiting = stage.seconds(30);
    assert!(
        waiting.len() == 1 && waiting[0].starts_with("a detaches"),
        "{waiting:?}"
    );
    stage.commits = Commits::Flow;
    assert_eq!(
        stage.seconds(1),
        [
            "b admits the app",
            "etcd: term 2, Serving b",
            "a rewinds to 101"
        ]
    );
}

#[test]
fn a_rewind_that_the_primary_needs_goes_ahead() {
    let mut stage = Stage::serving();
    stage.actor("a").end = 120;
    stage.crash("a");
    stage.commits = Commits::Queue(1);
    stage.seconds(1);
    stage.crash("c");
    stage.restart("a");
    stage.commits = Commits::Flow;
    assert_eq!(
        stage.seconds(1)[1..],
        [
            "a rewinds to 101",
            "b admits the app",
            "etcd: term 2, Serving b"
        ]
    );
}

#[test]
fn the_only_other_copy_is_not_discarded() {
    let mut stage = Stage::serving();
    stage.crash("c");
    stage.seconds(1);
    let refusal = stage.actor("b").node.request(&Request::Reinit);
    assert_eq!(refusal, Err(Refusal::Needed("b".parse().unwrap())));
}

#[test]
fn with_every_volume_full_the_advice_is_to_free_space() {
    let mut stage = Stage::serving();
    for actor in &mut stage.actors {
        actor.node.measured_volume(true);
        actor.node.postgres_died();
        actor.node.lost_etcd("no majority".into());
    }
    let statuses = stage.actors.each_ref().map(|actor| actor.node.status());
    let advice = summarise(&stage::policy(), &statuses)
        .no_primary
        .unwrap()
        .cure;
    assert!(
        advice.starts_with("Free space on a, b, c") && !advice.contains("recover"),
        "{advice}"
    );
}
