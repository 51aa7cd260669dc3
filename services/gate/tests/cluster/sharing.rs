//! Clients that take turns on a single backend, and what has gone wrong in other poolers.

use anyhow::Result;

use crate::{
    scene::Scene,
    stack::PASSWORD,
    wire::{Wire, execute, extended, frame, parse, query, sync},
};

const NO_BACKEND: &str = "FATAL 53300, closed";
const PID: &str = "SELECT pg_backend_pid()";

const SUPERUSERS_PART: &str = "CREATE ROLE reader; GRANT reader TO app; CREATE EXTENSION dblink;
    CREATE FUNCTION enter() RETURNS void SECURITY DEFINER LANGUAGE sql AS $$SET log_min_duration_statement = '7s'$$;
    CREATE FUNCTION clause() RETURNS int SECURITY DEFINER LANGUAGE sql SET app.clause = 1 RETURN 1;
    CREATE FUNCTION noon() RETURNS float LANGUAGE plpgsql AS $$BEGIN RETURN date_part('epoch', timestamptz '1970-01-01 12:00'); END$$";

/// What a client does, a question, and the first value or the error that it and a stranger then get.
#[rustfmt::skip]
const CASES: &[[&str; 4]] = &[
    ["SELECT set_config('search_path', '', false)", "SHOW search_path", "[]", "[\"$user\", public]"],
    ["SET default_transaction_read_only = on", "SHOW transaction_read_only", "[on]", "[off]"],
    ["SET app.tenant = seven", "SELECT coalesce(current_setting('app.tenant', true), 'null')", "[seven]", "[null]"],
    ["BEGIN; SET LOCAL app.tenant = 7; COMMIT", "SELECT current_setting('app.tenant')", "[]", "ERROR 42704"],
    ["SELECT clause()", "SELECT current_setting('app.clause')", "[]", "ERROR 42704"],
    ["SELECT enter(); SET ROLE reader", "SELECT current_user || current_setting('log_min_duration_statement')", "[reader7s]", "[app-1]"],
    ["SET client_encoding = latin1", "SHOW client_encoding", "[LATIN1]", "[UTF8]"],
    ["PREPARE a(int) AS SELECT $1", "EXECUTE a(1)", "[1]", "ERROR 26000"],
    ["PREPARE a AS SELECT 1; PREPARE b AS SELECT 1", "SELECT count(*) FROM pg_prepared_statements", "[2]", "[0]"],
    ["PREPARE a AS TABLE altered\nALTER TABLE altered ALTER a TYPE real", "EXECUTE a", "ERROR 0A000", "ERROR 26000"],
    ["CREATE TABLE gone ()\nPREPARE a AS TABLE gone\nDROP TABLE gone", "EXECUTE a", "ERROR 42P01", "ERROR 26000"],
    // The stranger loads the library, which rejects that name.
    ["SET plpgsql.misspelt = 1", "SELECT noon()", "[43200]", "[43200]"],
    // A cached plan has its literals worked out.
    ["SET TIME ZONE -1\nSELECT noon()", "SELECT noon()", "[46800]", "[43200]"],
    ["CREATE SEQUENCE s START 5; SELECT nextval('s')", "SELECT currval('s')", "[5]", "ERROR 55000"],
    ["CREATE SEQUENCE u START 9; SELECT nextval('u'), nextval('s')\nSELECT currval('u')", "SELECT lastval()", "[6]", "ERROR 55000"],
    ["SELECT nextval('u')\nDISCARD SEQUENCES", "SELECT lastval()", "ERROR 55000", "ERROR 55000"],
    ["CREATE SEQUENCE v CACHE 10; SELECT nextval('v')", "SELECT nextval('v')", "[2]", "[11]"],
    ["INSERT INTO scratch VALUES ('a')", "SELECT count(*) FROM scratch", "[1]", "[1]"],
];

/// What pins a session, what shows that it still has that, and what lifts the pin.
#[rustfmt::skip]
const PINS: &[[&str; 5]] = &[
    ["advisory_lock", "SELECT pg_advisory_lock(1)", "SELECT count(*) FROM pg_locks WHERE objid = 1", "[1], SELECT 1, I", "SELECT pg_advisory_unlock(1)"],
    ["listen", "LISTEN a", "NOTIFY a", "NOTIFY, A, I", "UNLISTEN a"],
    ["held_cursor", "DECLARE c CURSOR WITH HOLD FOR SELECT 7", "FETCH c", "[7], FETCH 1, I", "CLOSE c"],
    ["temporary_object", "CREATE TEMPORARY TABLE mine AS SELECT 7", "TABLE mine", "[7], SELECT 1, I", "DROP TABLE mine"],
];

impl Wire {
    async fn first(&mut self, sql: &str) -> Result<String> {
        let answer = self.ask(sql).await?;
        let end = answer.find("],").map(|end| end + 1).or(answer.find(','));
        Ok(answer[..end.unwrap_or(answer.len())].into())
    }

    async fn request(&mut self, parts: &[Vec<u8>]) -> Result<String> {
        self.send(&[&parts.concat(), &sync()[..]].concat()).await?;
        self.answer().await
    }
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn clients_of_one_backend_each_have_their_own_session() -> Result<()> {
    let limits = [
        ("DEVRAL_CONNECTION_LIMIT", "1"),
        ("DEVRAL_CLIENT_LIMIT", "50"),
    ];
    let scene = Scene::new(&limits).await?;
    scene.superuser(SUPERUSERS_PART)?;
    let mut stranger = scene.session("").await?;
    let pid = stranger.first(PID).await?;
    for [before, question, own, strangers] in CASES {
        let mut wire = scene.session(before).await?;
        assert_eq!(stranger.first(question).await?, *strangers, "{before}");
        assert_eq!(wire.first(question).await?, *own, "{before}");
    }
    startup_parameters_are_each_clients_own(&scene, &mut stranger).await?;
    statements_follow_their_client(&scene, &mut stranger).await?;
    a_cancel_hits_only_its_own_request(&scene, &mut stranger).await?;
    assert_eq!(stranger.first(PID).await?, pid, "one backend did all that");
    pins_last_as_long_as_their_cause(&scene).await?;
    the_protocol_stays_in_step(&scene, &mut stranger).await?;
    what_cannot_be_cleared_ends_with_its_backend(&scene, &mut stranger).await?;
    each_login_is_checked(&scene, &mut stranger).await?;
    a_session_that_cannot_be_restored_runs_nothing(&scene, &mut stranger).await
}

async fn startup_parameters_are_each_clients_own(scene: &Scene, stranger: &mut Wire) -> Result<()> {
    let show = "SELECT concat_ws(' ', current_setting('work_mem'), current_setting('application_name'), \
        current_setting('DateStyle'), current_setting('app.x', true))";
    let parameters =
        "options\0-c work_mem=5MB --app.x=y\0application_name\0mine\0DateStyle\0German\0";
    let mut wire = scene.connect(parameters).await?;
    wire.ask("SET work_mem = '6MB'").await?;
    assert_eq!(stranger.ask(show).await?, "[4MB  ISO, MDY], SELECT 1, I");
    assert_eq!(
        wire.ask(show).await?,
        "[6MB mine German, DMY y], SELECT 1, I"
    );
    assert_eq!(
        stranger.ask("RESET ALL; SHOW work_mem").await?,
        "RESET, [4MB], SHOW, I"
    );
    assert_eq!(
        wire.ask("RESET ALL; SHOW work_mem").await?,
        "RESET, [5MB], SHOW, I"
    );
    // The backend last told the stranger this very value.
    stranger.ask("SELECT").await?;
    assert_eq!(
        wire.ask("SET DateStyle = 'ISO, MDY'").await?,
        "SET, (DateStyle ISO, MDY), I"
    );
    Ok(())
}

async fn statements_follow_their_client(scene: &Scene, stranger: &mut Wire) -> Result<()> {
    let (mut wire, mut twin) = (scene.session("").await?, scene.session("").await?);
    for each in [&mut wire, &mut twin] {
        each.request(&[
            parse("a", "SELECT 'own'"),
            parse("b", "BEGIN"),
            parse("e", ""),
            parse("", "SELECT 'unnamed'"),
        ])
        .await?;
    }
    assert_eq!(
        stranger.ask("PREPARE a AS SELECT 'other'").await?,
        "PREPARE, I"
    );
    assert_eq!(
        stranger.request(&[execute("a"), execute("")]).await?,
        "2, [other], SELECT 1, ERROR 26000, I"
    );
    assert_eq!(
        wire.request(&[
            execute(""),
            execute("e"),
            execute("b"),
            execute("a"),
            extended("COMMIT")
        ])
        .await?,
        "2, [unnamed], SELECT 1, 2, I, 2, BEGIN, 2, [own], SELECT 1, 1, 2, COMMIT, I"
    );
    assert_eq!(twin.ask("PREPARE a AS SELECT").await?, "ERROR 42P05, I");
    // The count goes on from the other's, so the statement was not made again.
    let runs = "EXECUTE a; SELECT generic_plans FROM pg_prepared_statements WHERE name = 'a'";
    assert_eq!(twin.ask(runs).await?, "[own], SELECT 1, [2], SELECT 1, I");
    assert_eq!(wire.request(&[frame(b'C', &[b"Sa\0"])]).await?, "3, I");
    stranger.ask("DEALLOCATE ALL").await?;
    assert_eq!(wire.ask("EXECUTE a").await?, "ERROR 26000, I");

    // An app that starts after a migration gets the new columns, whatever the backend has kept.
    wire.ask("CREATE TABLE grown AS SELECT 1 AS a").await?;
    wire.request(&[parse("g", "TABLE grown"), parse("", "TABLE grown")])
        .await?;
    stranger.ask("ALTER TABLE grown ADD b int").await?;
    assert_eq!(wire.request(&[execute("")]).await?, "ERROR 0A000, I");
    assert_eq!(wire.request(&[execute("g")]).await?, "ERROR 0A000, I");
    twin.request(&[parse("g", "TABLE grown")]).await?;
    stranger.ask("SELECT").await?;
    assert_eq!(twin.request(&[execute("g")]).await?, "2, [1], SELECT 1, I");
    Ok(())
}

async fn the_protocol_stays_in_step(scene: &Scene, stranger: &mut Wire) -> Result<()> {
    let (data, done, flush) = (frame(b'd', &[b"x\n"]), frame(b'c', &[]), frame(b'H', &[]));
    let mut wire = scene
        .session("CREATE TABLE numbers (a int); CREATE TABLE shut (a int)")
        .await?;
    wire.send(&[extended("COPY t FROM STDIN"), sync()].concat())
        .await?;
    wire.until(b'G').await?;
    assert_eq!(
        wire.request(&[data.clone(), sync(), done.clone()]).await?,
        "COPY 1, I"
    );
    assert_eq!(stranger.ask("DELETE FROM t").await?, "DELETE 1, I");

    wire.send(&query("COPY numbers FROM STDIN")).await?;
    wire.until(b'G').await?;
    wire.send(&data).await?;
    assert_eq!(wire.answer().await?, "ERROR 22P02, I");
    stranger.ask("SELECT").await?;
    wire.send(&[frame(b'd', &[&[b'1'; 300_000]]), done.clone()].concat())
        .await?;
    assert_eq!(stranger.first("SELECT 1").await?, "[1]");

    // This one fails before it reads the first Sync, so PostgreSQL answers both.
    wire.ask(
        "CREATE FUNCTION no() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN RAISE 'no'; END$$;
        CREATE TRIGGER no BEFORE INSERT ON shut EXECUTE FUNCTION no()",
    )
    .await?;
    for _ in 0..20 {
        let mut copier = scene.session("").await?;
        copier
            .send(
                &[
                    extended("COPY shut FROM STDIN"),
                    sync(),
                    done.clone(),
                    sync(),
                ]
                .concat(),
            )
            .await?;
        assert_eq!(stranger.ask("SELECT 1").await?, "[1], SELECT 1, I");
        assert_eq!(copier.answer().await?, "1, 2, G, ERROR P0001, I");
    }

    // Until its Sync, a pipeline is one transaction.
    wire.send(&[extended("INSERT INTO t VALUES ('flushed')"), flush].concat())
        .await?;
    assert_eq!(wire.until(b'C').await?, "1, 2, INSERT 0 1");
    stranger.send(&query("SELECT count(*) FROM t")).await?;
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 1.0)
        .await?;
    assert_eq!(
        wire.request(&[extended("SELECT 1/0")]).await?,
        "1, ERROR 22012, I"
    );
    assert_eq!(stranger.answer().await?, "[0], SELECT 1, I");
    Ok(())
}

async fn a_cancel_hits_only_its_own_request(scene: &Scene, stranger: &mut Wire) -> Result<()> {
    let mut wire = scene.session("").await?;
    stranger.send(&query("SELECT pg_sleep(600)")).await?;
    scene.waiting(1, "PgSleep").await?;
    wire.cancel().await?;
    wire.send(&query("INSERT INTO t VALUES ('cancelled')"))
        .await?;
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 1.0)
        .await?;
    wire.cancel().await?;
    assert_eq!(wire.answer().await?, "ERROR 57014, I");

    let mut leaver = wire;
    leaver.send(&query("INSERT INTO t VALUES ('left')")).await?;
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 1.0)
        .await?;
    drop(leaver);
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 0.0)
        .await?;
    assert!(stranger.is_silent());
    stranger.cancel().await?;
    assert_eq!(
        (stranger.answer().await?, scene.rows()?),
        ("ERROR 57014, I".into(), "".into())
    );

    // Each cancel races the end of its request, and the stranger's is next on the backend.
    let mut wire = scene.session("").await?;
    for _ in 0..50 {
        wire.send(&query("SELECT pg_sleep(0.002)")).await?;
        let (cancelled, answer) =
            tokio::join!(wire.cancel(), stranger.ask("SELECT pg_sleep(0.01)"));
        assert_eq!(cancelled.and(answer)?, "[], SELECT 1, I");
        wire.answer().await?;
    }
    Ok(())
}

async fn pins_last_as_long_as_their_cause(scene: &Scene) -> Result<()> {
    for [reason, pin, question, answer, lift] in PINS {
        let (mut refused, mut later) = (scene.session("").await?, scene.session("").await?);
        let mut wire = scene.session(pin).await?;
        assert_eq!(refused.ask("SELECT").await?, NO_BACKEND, "{pin}");
        let status = scene
            .stack
            .exec("gate", &["devral-gate", "probe", "/status"])?;
        assert!(
            status.contains(&format!(
                r#""reason":"{reason}","pinned":true,"role":"app""#
            )),
            "{status}"
        );
        assert_eq!(wire.ask(question).await?, *answer);
        wire.ask(lift).await?;
        assert_eq!(later.first("SELECT 1").await?, "[1]");
    }
    Ok(())
}

async fn what_cannot_be_cleared_ends_with_its_backend(
    scene: &Scene,
    stranger: &mut Wire,
) -> Result<()> {
    let link = format!(
        "SELECT dblink_connect('host=127.0.0.1 dbname=app user=linker password={PASSWORD}')"
    );
    scene.superuser(&format!("CREATE ROLE linker LOGIN PASSWORD '{PASSWORD}'"))?;
    for (sql, runs_on) in [
        ("SELECT setseed(0.5)", false),
        ("BEGIN; SET seed = 0.5; ROLLBACK", false),
        (
            "BEGIN; CREATE TEMPORARY TABLE brief () ON COMMIT DROP; COMMIT",
            false,
        ),
        (&link, false),
        ("SELECT pg_advisory_lock(1)", false),
        ("BEGIN; INSERT INTO t VALUES ('left')", false),
        ("", true),
    ] {
        let pid = stranger.first(PID).await?;
        let mut wire = scene.session(sql).await?;
        if runs_on {
            wire.send(&query("SELECT pg_sleep(600)")).await?;
            scene.waiting(1, "PgSleep").await?;
        }
        drop(wire);
        assert_ne!(stranger.first(PID).await?, pid, "{sql}");
    }
    assert_eq!(scene.rows()?, "");
    Ok(())
}

/// The stranger keeps a backend of the role at hand, which must not let anyone in.
async fn each_login_is_checked(scene: &Scene, stranger: &mut Wire) -> Result<()> {
    let restore = format!(
        "ALTER ROLE app LOGIN PASSWORD '{PASSWORD}' VALID UNTIL 'infinity'; GRANT CONNECT ON DATABASE app TO app"
    );
    for (change, parameters, error) in [
        ("ALTER ROLE app NOLOGIN", "", "FATAL 28000"),
        ("ALTER ROLE app PASSWORD 'new'", "", "FATAL 28P01"),
        ("ALTER ROLE app VALID UNTIL '2001-01-01'", "", "FATAL 28P01"),
        (
            "REVOKE CONNECT ON DATABASE app FROM app, PUBLIC",
            "",
            "FATAL 42501",
        ),
        ("SELECT", "work_mem\0much\0", "FATAL 22023"),
        ("SELECT", "log_statement\0all\0", "FATAL 42501"),
    ] {
        assert_eq!(stranger.first("SELECT 1").await?, "[1]");
        scene.superuser(change)?;
        let refusal = scene
            .connect(parameters)
            .await
            .err()
            .map(|error| error.to_string());
        assert_eq!(refusal.as_deref(), Some(error), "{change}");
        scene.superuser(&restore)?;
        // Its keys fit the password no more, once that has been set again.
        *stranger = scene.session("").await?;
    }
    let pid = stranger.first(PID).await?;
    scene.superuser("ALTER ROLE app SET work_mem = '8MB';
        CREATE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN SET app.greeted = yes; END$$;
        CREATE EVENT TRIGGER greet ON login EXECUTE FUNCTION greet()")?;
    let show = "SELECT current_setting('work_mem') || coalesce(current_setting('app.greeted', true), 'no')";
    let mut new = scene.session("").await?;
    assert_eq!(
        [new.first(show).await?, new.first(PID).await?],
        ["[8MByes]", &pid]
    );
    assert_eq!(stranger.first(show).await?, "[4MBno]");
    scene.superuser("CREATE OR REPLACE FUNCTION greet() RETURNS event_trigger LANGUAGE plpgsql AS $$BEGIN END$$")?;
    let mut quiet = scene.connect("work_mem\x009MB\0").await?;
    assert_eq!(
        [stranger.first(show).await?, quiet.first(show).await?],
        ["[4MBno]", "[9MBno]"]
    );
    // Only a backend's start can take this option.
    let mut odd = scene.connect("options\0-e\0").await?;
    assert_eq!(stranger.first(show).await?, "[4MBno]");
    assert_eq!(odd.first("SHOW DateStyle").await?, "[ISO, DMY]");

    scene.superuser("ALTER ROLE app PASSWORD 'new'")?;
    assert_eq!(new.first("SELECT 1").await?, "[1]");
    scene.superuser(
        "SELECT pg_terminate_backend(pid, 9000) FROM pg_stat_activity WHERE usename = 'app'",
    )?;
    assert_eq!(odd.ask("SELECT 1").await?, "FATAL 28P01, closed");
    scene.superuser(&restore)?;
    *stranger = scene.session("").await?;
    Ok(())
}

async fn a_session_that_cannot_be_restored_runs_nothing(
    scene: &Scene,
    stranger: &mut Wire,
) -> Result<()> {
    let mut wire = scene.session("SET ROLE reader").await?;
    stranger.ask("SELECT").await?;
    scene.superuser("REVOKE reader FROM app")?;
    assert_eq!(
        wire.ask("INSERT INTO t VALUES ('as app')").await?,
        "FATAL 42501, closed"
    );
    assert_eq!(
        (stranger.first("SELECT 1").await?, scene.rows()?),
        ("[1]".into(), "".into())
    );
    Ok(())
}
