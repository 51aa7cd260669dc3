//! The wait for the standbys, which nothing may cut short, and what can still be cancelled.

use anyhow::Result;

use crate::{
    scene::Scene,
    wire::{extended, query, sync},
};

const SIGNAL_WAITERS: &str =
    "FROM pg_stat_activity WHERE usename = 'app' AND wait_event = 'SyncRep'";

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn no_commit_is_acknowledged_or_seen_before_a_standby_has_it() -> Result<()> {
    // With the gate's own login, and as a gate of release 0.1 relays.
    let scene = Scene::new(&[]).await?;
    let relayed = format!("application_name\0{}\0", "x".repeat(9900));
    let mut cases = Vec::new();
    for parameters in ["", &relayed] {
        for (setting, request) in [
            ("", query("INSERT INTO t VALUES ('a')")),
            (
                "SET client_min_messages = error",
                [extended("INSERT INTO t VALUES ('a')"), sync()].concat(),
            ),
            (
                "SET statement_timeout = '1s'",
                query("DO $$BEGIN INSERT INTO t VALUES ('a'); COMMIT; END$$"),
            ),
        ] {
            let mut wire = scene.connect(parameters).await?;
            wire.ask(setting).await?;
            cases.push((wire, request));
        }
    }
    let (mut reader, mut ended) = (
        scene.session("").await?,
        scene.session("SET application_name = doomed").await?,
    );
    scene.signal_senders("STOP")?;
    for (wire, request) in &mut cases {
        wire.send(request).await?;
    }
    ended.send(&query("INSERT INTO t VALUES ('b')")).await?;
    scene.waiting(7, "SyncRep").await?;

    for (wire, _) in &cases {
        wire.cancel().await?;
    }
    scene.superuser(&format!("SELECT pg_cancel_backend(pid) {SIGNAL_WAITERS}"))?;
    let terminate = format!(
        "SELECT pg_terminate_backend(pid, 1500) {SIGNAL_WAITERS} AND application_name = 'doomed'"
    );
    assert_eq!(scene.superuser(&terminate)?, "f");
    scene.waiting(7, "SyncRep").await?;
    assert_eq!(
        reader.ask("SELECT count(*) FROM t").await?,
        "[0], SELECT 1, I"
    );
    assert!(cases.iter().all(|(wire, _)| wire.is_silent()) && ended.is_silent());

    // What is not a commit is cancelled as ever, with replication down.
    reader.send(&query("SELECT pg_sleep(600)")).await?;
    scene.waiting(1, "PgSleep").await?;
    reader.cancel().await?;
    assert_eq!(reader.answer().await?, "ERROR 57014, I");
    let unsynchronised = "SET synchronous_commit = local; INSERT INTO t VALUES ('c')";
    assert_eq!(reader.ask(unsynchronised).await?, "SET, INSERT 0 1, I");

    scene.signal_senders("CONT")?;
    for pair in cases.chunks_mut(3) {
        assert_eq!(pair[0].0.answer().await?, "INSERT 0 1, I");
        assert_eq!(pair[1].0.answer().await?, "1, 2, INSERT 0 1, I");
        // A procedure is cancelled at its next step, if it has one.
        assert!(["DO, I", "ERROR 57014, I"].contains(&&*pair[2].0.answer().await?));
    }
    assert!(ended.until(0).await?.ends_with("FATAL 57P01, closed"));
    assert_eq!(scene.rows()?, "a a a a a a b c");
    Ok(())
}
