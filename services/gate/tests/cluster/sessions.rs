//! What a session has when the primary changes: its state moves, or it is cut.

use anyhow::Result;

use crate::{
    scene::Scene,
    wire::{execute, frame, parse, query, sync},
};

const CUT: &str = "FATAL 57P01, closed";

const SUPERUSERS_PART: &str =
    "CREATE ROLE reader; GRANT reader TO app; GRANT SELECT ON t TO reader;
    CREATE FUNCTION enter() RETURNS void SECURITY DEFINER LANGUAGE plpgsql AS $$BEGIN
        PERFORM set_config('app.tenant', 'seven', false); SET log_min_duration_statement = '7s';
        EXECUTE 'PREPARE inner_one AS SELECT 7'; END$$";

/// What a session has done, and then what it asks and is answered after the takeover.
#[rustfmt::skip]
const CASES: &[(&str, &[(&str, &str)])] = &[
    ("SET work_mem = '7MB'\nSET TIME ZONE 'Asia/Tokyo'\nSET cpu_tuple_cost = 0.123456789\nSET search_path = \"a b\", public", &[
        ("SHOW work_mem", "[7MB], SHOW, I"),
        ("SHOW search_path", "[\"a b\", public], SHOW, I"),
        ("RESET TimeZone", "RESET, (TimeZone UTC), I"),
    ]),
    ("SELECT enter()\nSET ROLE reader", &[
        ("SELECT concat_ws(' ', current_user, current_setting('app.tenant'), current_setting('log_min_duration_statement'))",
            "[reader seven 7s], SELECT 1, I"),
        ("EXECUTE inner_one", "[7], SELECT 1, I"),
        ("SET log_min_duration_statement = 1", "ERROR 42501, I"),
    ]),
    ("BEGIN; SET LOCAL app.gone = 1; COMMIT\nBEGIN; SET work_mem = '9MB'; ROLLBACK", &[
        ("SELECT current_setting('app.gone') || current_setting('work_mem')", "[4MB], SELECT 1, I"),
    ]),
    ("PREPARE a(int) AS SELECT $1; PREPARE b AS SELECT 2; DEALLOCATE b", &[("EXECUTE a(1)", "[1], SELECT 1, I"), ("EXECUTE b", "ERROR 26000, I")]),
    ("BEGIN ISOLATION LEVEL SERIALIZABLE READ ONLY", &[("SHOW transaction_isolation", "[serializable], SHOW, T"), ("COMMIT", "COMMIT, I")]),
    ("BEGIN\nINSERT INTO t VALUES ('lost')\nSAVEPOINT s", &[
        ("SELECT 1", "ERROR 40001, E"), ("SELECT 1", "ERROR 25P02, E"), ("ROLLBACK TO s", "ERROR 40001, E"),
        ("ROLLBACK", "ROLLBACK, I"), ("SELECT 1", "[1], SELECT 1, I"),
    ]),
    ("BEGIN\nINSERT INTO t VALUES ('lost')", &[("COMMIT", "ERROR 40001, I"), ("SELECT 1", "[1], SELECT 1, I")]),
    ("BEGIN\nSELECT pg_advisory_xact_lock(9)", &[("ROLLBACK", "ROLLBACK, I")]),
    ("BEGIN\nSET LOCAL application_name = brief", &[("SELECT 1", "(application_name), ERROR 40001, E")]),
    ("SELECT pg_advisory_lock(1)", &[("", CUT)]),
    ("BEGIN\nSELECT pg_try_advisory_lock(2)", &[("", CUT)]),
    ("DO $$BEGIN LISTEN a; END$$", &[("", CUT)]),
    ("CREATE TEMPORARY TABLE mine ()", &[("", CUT)]),
    ("DECLARE c CURSOR WITH HOLD FOR SELECT 1", &[("", CUT)]),
    ("INSERT INTO scratch VALUES ('a')", &[("", CUT)]),
    ("SELECT setseed(0.5)", &[("", CUT)]),
    ("PREPARE stale AS TABLE altered\nALTER TABLE altered ALTER a TYPE real", &[("EXECUTE stale", "ERROR 0A000, I")]),
    // Each pin lasts only as long as its cause.
    ("SELECT pg_advisory_lock(3)\nSELECT pg_advisory_unlock(3)\nLISTEN a\nUNLISTEN a\nCREATE TEMPORARY TABLE a ()\nDROP TABLE a\n\
      DECLARE c CURSOR WITH HOLD FOR SELECT 1\nCLOSE c\nBEGIN; CREATE TEMPORARY TABLE b () ON COMMIT DROP; COMMIT",
        &[("SELECT 1", "[1], SELECT 1, I")]),
    ("LISTEN a\nSET work_mem = '9MB'\nPREPARE a AS SELECT 1\nDISCARD ALL", &[("SHOW work_mem", "[4MB], SHOW, I"), ("EXECUTE a", "ERROR 26000, I")]),
    ("SET synchronous_commit = off\nINSERT INTO t VALUES ('early')", &[("SHOW synchronous_commit", "[off], SHOW, I")]),
];

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn state_moves_through_two_crashes_and_what_cannot_move_is_cut() -> Result<()> {
    let mut scene = Scene::new(&[]).await?;
    scene.superuser(SUPERUSERS_PART)?;
    let mut wires = Vec::new();
    for (before, _) in CASES {
        wires.push(scene.session(before).await?);
    }
    let mut prepared = scene.connect("options\0-c work_mem=5MB\0").await?;
    prepared.ask("SET work_mem = '6MB'").await?;
    let statements = [
        parse("a", "SELECT 'a'"),
        parse("b", "SELECT 'b'"),
        frame(b'C', &[b"Sb\0"]),
        parse("", "SELECT 'c'"),
    ];
    prepared
        .send(&[statements.concat(), sync()].concat())
        .await?;
    assert_eq!(prepared.answer().await?, "1, 1, 3, 1, I");
    let mut failed = scene.session("BEGIN\nSAVEPOINT s").await?;
    assert_eq!(failed.ask("SELECT 1/0").await?, "ERROR 22012, E");
    let mut unreplicated = scene.session("SET synchronous_commit = local").await?;
    let mut cancelled = scene.session("INSERT INTO t VALUES ('kept')").await?;
    scene.signal_senders("STOP")?;
    assert_eq!(
        unreplicated.ask("INSERT INTO t VALUES ('lost')").await?,
        "INSERT 0 1, I"
    );
    cancelled
        .send(&query("INSERT INTO t VALUES ('lost')"))
        .await?;
    scene.waiting(1, "SyncRep").await?;
    cancelled.cancel().await?;

    scene.crash().await?;
    assert_eq!(cancelled.answer().await?, "ERROR 57014, I");
    assert_eq!(unreplicated.ask("SELECT 1").await?, CUT);
    scene
        .until("count(*) = 6 FROM pg_stat_activity WHERE state LIKE 'idle in transaction%'")
        .await?;
    scene.crash().await?;

    for ((before, after), wire) in CASES.iter().zip(&mut wires) {
        for &(sql, expected) in *after {
            let answer = if sql.is_empty() {
                wire.answer().await?
            } else {
                wire.ask(sql).await?
            };
            assert_eq!(answer, expected, "{sql} after {before}");
        }
    }
    prepared
        .send(&[execute(""), execute("a"), execute("b"), sync()].concat())
        .await?;
    assert_eq!(
        prepared.answer().await?,
        "2, [c], SELECT 1, 2, [a], SELECT 1, ERROR 26000, I"
    );
    assert_eq!(
        prepared.ask("RESET work_mem; SHOW work_mem").await?,
        "RESET, [5MB], SHOW, I"
    );
    assert_eq!(failed.ask("ROLLBACK TO s").await?, "ERROR 40001, E");
    assert_eq!(failed.ask("COMMIT").await?, "ROLLBACK, I");
    assert_eq!(scene.rows()?, "early kept");
    assert_eq!(scene.sessions("cut", "advisory_lock")?, 2.0);

    // A command of the gate's, were it to follow the Close, would end the backend.
    prepared
        .send(&[frame(b'C', &[b"S\0"]), frame(b'd', &[b"?"]), sync()].concat())
        .await?;
    assert_eq!(prepared.answer().await?, "3, I");
    // The client's first key still cancels.
    prepared.send(&query("SELECT pg_sleep(600)")).await?;
    scene.waiting(1, "PgSleep").await?;
    prepared.cancel().await?;
    assert_eq!(prepared.answer().await?, "ERROR 57014, I");
    // An operator's word is final.
    let ended = prepared.ask("SELECT pg_terminate_backend(pg_backend_pid())");
    assert!(ended.await?.ends_with(CUT));
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_query_that_crashes_its_backend_costs_one_takeover_and_a_switchover_drains() -> Result<()>
{
    let mut scene = Scene::new(&[("DEVRAL_DRAIN_TIMEOUT", "10s")]).await?;
    scene.superuser("GRANT pg_execute_server_program TO app")?;
    let before = scene.stack.term()?;
    let mut bystanders = [
        scene.session("").await?,
        scene.session("SET client_min_messages = error").await?,
    ];
    // It sleeps only on this primary.
    let started = scene.superuser("SELECT pg_postmaster_start_time()")?;
    let slow = format!(
        "INSERT INTO t SELECT 'slow' FROM pg_sleep(600 * (pg_postmaster_start_time() = '{started}')::int)"
    );
    for wire in &mut bystanders {
        wire.send(&query(&slow)).await?;
    }
    scene.waiting(2, "PgSleep").await?;
    let mut guilty = scene.session("").await?;
    let answer = guilty
        .ask("COPY (SELECT) TO PROGRAM 'kill -KILL $PPID'")
        .await?;
    assert_eq!(answer, "ERROR 08007, I");
    for wire in &mut bystanders {
        assert_eq!(wire.answer().await?, "INSERT 0 1, I");
    }
    scene.settle().await?;
    assert_eq!(
        (scene.stack.term()?, scene.rows()?),
        (before + 1, "slow slow".into())
    );

    let [mut open, mut late] = bystanders;
    let mut reader = scene
        .session("DECLARE c CURSOR WITH HOLD FOR SELECT 1")
        .await?;
    open.ask("BEGIN; INSERT INTO t VALUES ('open')").await?;
    scene
        .stack
        .exec(scene.primary, &["sh", "-c", "kill -TERM 1"])?;
    scene.stack.is_draining(scene.primary).await?;
    late.send(&query("INSERT INTO t VALUES ('late')")).await?;
    assert_eq!(
        open.ask("SELECT count(*) FROM t").await?,
        "[3], SELECT 1, T"
    );
    assert_eq!(open.ask("COMMIT").await?, "COMMIT, I");
    assert_eq!(reader.ask("FETCH c").await?, "[1], FETCH 1, I");
    assert!(late.is_silent());
    assert_eq!(reader.ask("CLOSE c").await?, "CLOSE CURSOR, I");
    assert_eq!(reader.ask("SELECT 1").await?, "[1], SELECT 1, I");
    assert_eq!(late.answer().await?, "INSERT 0 1, I");
    let all = late
        .ask("SELECT string_agg(name, ' ' ORDER BY name) FROM t")
        .await?;
    assert_eq!(all, "[late open slow slow], SELECT 1, I");
    assert_eq!(
        (
            scene.stack.term()?,
            scene.sessions("run_again", "not_committed")?
        ),
        (before + 2, 2.0)
    );
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn second_runs_can_be_turned_off_and_no_session_outlives_lost_data() -> Result<()> {
    let mut scene = Scene::new(&[("DEVRAL_RUN_AGAIN", "false")]).await?;
    let mut wire = scene.session("SET work_mem = '5MB'").await?;
    scene.signal_senders("STOP")?;
    wire.send(&query("INSERT INTO t VALUES ('once')")).await?;
    scene.waiting(1, "SyncRep").await?;
    scene.crash().await?;
    assert_eq!(wire.answer().await?, "ERROR 40001, I");
    let state = wire.ask("SELECT count(*) || current_setting('work_mem') FROM t");
    assert_eq!(state.await?, "[05MB], SELECT 1, I");
    drop(scene);

    let mut scene = Scene::new(&[("DEVRAL_UNSAFE_MODE", "async")]).await?;
    let mut wire = scene.session("").await?;
    scene.crash().await?;
    assert_eq!(wire.answer().await?, CUT);
    assert_eq!(scene.sessions("cut", "lost_data")?, 1.0);
    Ok(())
}
