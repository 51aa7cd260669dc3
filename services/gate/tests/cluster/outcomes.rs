//! A request that is committing when the primary dies gets its true outcome.

use anyhow::Result;

use crate::{
    scene::Scene,
    wire::{Wire, execute, extended, frame, parse, query, sync},
};

/// What a session has done, what it then sends, and what it is answered, request by request.
struct Case {
    before: &'static str,
    request: Vec<u8>,
    if_committed: &'static str,
    if_not: &'static str,
}

fn case(
    before: &'static str,
    request: &[Vec<u8>],
    if_committed: &'static str,
    if_not: &'static str,
) -> Case {
    Case {
        before,
        request: request.concat(),
        if_committed,
        if_not,
    }
}

fn alike(before: &'static str, request: &[Vec<u8>], answer: &'static str) -> Case {
    case(before, request, answer, answer)
}

const UNANSWERED: &str = "ERROR 08007, I | FATAL 08007, closed";

#[rustfmt::skip]
fn cases() -> Vec<Case> {
    vec![
        alike("", &[query("INSERT INTO t VALUES ('a'), ('b')")], "INSERT 0 2, I"),
        alike("", &[query("INSERT INTO t VALUES ('c') RETURNING name")], "[c], INSERT 0 1, I"),
        alike("", &[extended("INSERT INTO t VALUES ('d')"), sync()], "1, 2, INSERT 0 1, I"),
        alike("", &[parse("s", "INSERT INTO t VALUES ('e') RETURNING name"), execute("s"), sync(), query("DEALLOCATE s")],
            "1, 2, [e], INSERT 0 1, I | DEALLOCATE, I"),
        alike("", &[query("WITH w AS (INSERT INTO t VALUES ('f') RETURNING name) TABLE w")], "[f], SELECT 1, I"),
        alike("", &[query("BEGIN; INSERT INTO t VALUES ('g'); COMMIT; -- done")], "BEGIN, INSERT 0 1, COMMIT, I"),
        alike("", &[query("CREATE TABLE made AS SELECT 1")], "SELECT 1, I"),
        alike("", &[query("DO $$BEGIN RAISE NOTICE 'n'; INSERT INTO t VALUES ('h'); END$$")], "DO, I"),
        alike("PREPARE p AS INSERT INTO t VALUES ('i')", &[query("EXECUTE p")], "INSERT 0 1, I"),
        alike("BEGIN", &[query("INSERT INTO t VALUES ('j'); COMMIT")], "INSERT 0 1, COMMIT, I"),
        alike("", &[query("NOTIFY channel")], "NOTIFY, I"),
        // Only what follows the commit is run again, with a Sync between them or without.
        alike("", &[extended("INSERT INTO t VALUES ('k')"), sync(), extended("INSERT INTO t VALUES ('l')"), sync()],
            "1, 2, INSERT 0 1, I | 1, 2, INSERT 0 1, I"),
        alike("", &[extended("BEGIN"), extended("INSERT INTO t VALUES ('m') RETURNING name"), extended("COMMIT"),
            extended("INSERT INTO t VALUES ('n')"), sync()],
            "1, 2, BEGIN, 1, 2, [m], INSERT 0 1, 1, 2, COMMIT, 1, 2, INSERT 0 1, I"),
        case("BEGIN\nSET LOCAL app.x = 1\nINSERT INTO t VALUES ('O')", &[query("COMMIT")], "COMMIT, I", "ERROR 40001, I"),
        case("BEGIN\nINSERT INTO t VALUES ('P')", &[extended("COMMIT"), sync()], "1, 2, COMMIT, I", "1, 2, ERROR 40001, I"),
        case("BEGIN\nSELECT 1", &[query("INSERT INTO t VALUES ('Q'); COMMIT"), query("ROLLBACK")],
            "INSERT 0 1, COMMIT, I | ROLLBACK, I", "ERROR 40001, E | ROLLBACK, I"),
        case("", &[query("BEGIN; INSERT INTO t VALUES ('r'); COMMIT; SELECT 1")], UNANSWERED, "BEGIN, INSERT 0 1, COMMIT, [1], SELECT 1, I"),
        case("", &[query("DO $$BEGIN INSERT INTO t VALUES ('s'); COMMIT; END$$")], UNANSWERED, "DO, I"),
        case("BEGIN\nINSERT INTO t VALUES ('x')", &[query("PREPARE TRANSACTION 'x'")], UNANSWERED, "ERROR 40001, I"),
        case("", &[query("SET app.x = 1; INSERT INTO t VALUES ('u')"), query("SHOW app.x")],
            "SET, INSERT 0 1, I | ERROR 08007, I | FATAL 57P01, closed", "SET, INSERT 0 1, I | [1], SHOW, I"),
        // The client has had a part of these answers.
        case("", &[extended("INSERT INTO t VALUES ('V')"), frame(b'H', &[]), sync(), query("SELECT 1")],
            "1, 2, INSERT 0 1, I | [1], SELECT 1, I", "1, 2, INSERT 0 1, ERROR 40001, I | [1], SELECT 1, I"),
        case("", &[query("COPY t FROM STDIN"), frame(b'd', &[b"W\n"]), frame(b'c', &[])], "G, COPY 1, I", "G, ERROR 40001, I"),
    ]
}

/// Starts every case, and returns once each waits for the standbys.
async fn interrupt(
    scene: &Scene,
    hold: impl FnOnce(&Scene) -> Result<()>,
) -> Result<Vec<(Case, Wire)>> {
    let mut started = Vec::new();
    for case in cases() {
        let wire = scene.session(case.before).await?;
        started.push((case, wire));
    }
    hold(scene)?;
    for (case, wire) in &mut started {
        wire.send(&case.request).await?;
    }
    scene.waiting(started.len(), "SyncRep").await?;
    Ok(started)
}

async fn expect(wire: &mut Wire, expected: &str) -> Result<()> {
    let mut answers = Vec::new();
    for _ in expected.split('|') {
        answers.push(wire.answer().await?);
    }
    assert_eq!(answers.join(" | "), expected);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn a_commit_that_survives_is_answered_and_one_that_does_not_is_run_again_or_failed()
-> Result<()> {
    let mut scene = Scene::new(&[]).await?;
    let started = interrupt(&scene, Scene::lose_acknowledgements).await?;
    scene.replicated().await?;
    scene.crash().await?;
    for (case, mut wire) in started {
        expect(&mut wire, case.if_committed).await?;
    }
    assert_eq!(scene.rows()?, "O P Q V W a b c d e f g h i j k l m n r s u");
    assert_eq!(scene.sessions("cut", "committed_in_part")?, 2.0);

    scene.superuser("ROLLBACK PREPARED 'x'")?;
    scene.superuser("TRUNCATE t; DROP TABLE made")?;
    let started = interrupt(&scene, |scene| scene.signal_senders("STOP")).await?;
    scene.crash().await?;
    for (case, mut wire) in started {
        expect(&mut wire, case.if_not).await?;
    }
    assert_eq!(scene.rows()?, "a b c d e f g h i j k l m n r s u");
    assert_eq!(scene.sessions("resolved", "not_committed")?, 6.0);

    // The gate hears nothing more from the primary. A brief answer is in the WAL, and a row is not.
    let mut wires = [
        scene.session("BEGIN\nINSERT INTO t VALUES ('y')").await?,
        scene.session("").await?,
    ];
    scene.lose_acknowledgements()?;
    let primary = scene.stack.address_of(scene.primary)?;
    let its_answers = format!("ip saddr {primary} tcp sport 5432");
    scene.stack.drop_packets("gate", "input", &its_answers)?;
    wires[0].send(&query("COMMIT")).await?;
    wires[1]
        .send(&query("INSERT INTO t VALUES ('z') RETURNING name"))
        .await?;
    scene.waiting(2, "SyncRep").await?;
    scene.replicated().await?;
    scene.stack.docker(&["kill"], scene.primary)?;
    expect(&mut wires[0], "COMMIT, I").await?;
    expect(&mut wires[1], UNANSWERED).await?;
    let last = wires[0].ask("SELECT string_agg(name, ' ' ORDER BY name) FROM t WHERE name > 'x'");
    assert_eq!(last.await?, "[y z], SELECT 1, I");
    assert_eq!(scene.sessions("cut", "answer_lost")?, 1.0);
    Ok(())
}
