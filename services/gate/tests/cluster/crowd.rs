//! Many clients on few backends: through a crash, past every limit, and on two gates.

use std::{
    net::SocketAddr,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use anyhow::{Result, bail, ensure};
use tokio::task::JoinSet;

use crate::{
    scene::Scene,
    stack::{PASSWORD, eventually},
    wire::{Wire, execute, parse, query, sync},
};

/// Its password is quick to prove. PostgreSQL holds it to no limit of its own.
const CROWD: &str = "user\0crowd\0database\0app\0";
const BACKENDS: &str = "SELECT count(*) FROM pg_stat_activity WHERE usename = 'crowd'";

async fn scene(backends: &str, clients: &str) -> Result<Scene> {
    devral_service::http::raise_file_limit()?;
    let scene = Scene::new(&[
        ("DEVRAL_CONNECTION_LIMIT", backends),
        ("DEVRAL_CLIENT_LIMIT", clients),
    ])
    .await?;
    scene.superuser(&format!(
        "SET scram_iterations = 1; CREATE ROLE crowd LOGIN PASSWORD '{PASSWORD}' IN ROLE app;
        CREATE ROLE reports LOGIN PASSWORD '{PASSWORD}' CONNECTION LIMIT 2"
    ))?;
    Ok(scene)
}

/// A client with a name, a tenant and two statements that nobody else has.
async fn member(gate: SocketAddr, number: usize) -> Result<Wire> {
    let mut wire = Wire::connect(gate, &format!("{CROWD}application_name\0a{number}\0")).await?;
    wire.ask(&format!(
        "SET app.tenant = t{number}; PREPARE write AS INSERT INTO t VALUES ({number})"
    ))
    .await?;
    let own = format!(
        "SELECT concat_ws(' ', {number}, current_setting('application_name'), current_setting('app.tenant'), count(*))
        FROM pg_prepared_statements"
    );
    wire.send(&[parse("own", &own), sync()].concat()).await?;
    ensure!(wire.answer().await? == "1, I");
    Ok(wire)
}

/// Works, with no retry, until it has had a whole turn after `done`. Returns the rows that it was
/// told it wrote.
async fn work(mut wire: Wire, number: usize, done: Arc<AtomicBool>) -> Result<usize> {
    let mut rows = 0;
    for turn in number..number + 10_000 {
        let is_last = done.load(Relaxed);
        wire.send(&[execute("own"), sync()].concat()).await?;
        let answer = wire.answer().await?;
        ensure!(
            answer == format!("2, [{number} a{number} t{number} 2], SELECT 1, I"),
            "{number}: {answer}"
        );
        let script: &[&str] = if turn % 2 == 0 {
            &["EXECUTE write"]
        } else {
            &["BEGIN", "EXECUTE write", "COMMIT"]
        };
        rows += 1;
        for sql in script {
            match (script.len(), &*wire.ask(sql).await?) {
                (1, "INSERT 0 1, I")
                | (3, "BEGIN, T" | "INSERT 0 1, T" | "COMMIT, I" | "ROLLBACK, I") => {}
                (3, "ERROR 40001, E" | "ERROR 40001, I") => rows -= 1,
                (_, other) => bail!("{number}, {sql}: {other}"),
            }
        }
        if is_last {
            break;
        }
    }
    Ok(rows)
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn two_thousand_clients_on_twenty_backends_go_through_a_crash() -> Result<()> {
    let mut scene = scene("20", "2010").await?;
    let (done, mut wires) = (Arc::new(AtomicBool::new(false)), Vec::new());
    for number in 0..2000 {
        wires.push(member(scene.gate, number).await?);
    }
    let mut clients = JoinSet::new();
    for (number, wire) in wires.into_iter().enumerate() {
        let work = work(wire, number, done.clone());
        clients.spawn(async move { anyhow::Ok((number, work.await?)) });
    }
    scene.until("count(DISTINCT name) = 2000 FROM t").await?;
    assert_eq!(scene.superuser(BACKENDS)?, "20");
    scene.crash().await?;
    done.store(true, Relaxed);
    let mut told = clients
        .join_all()
        .await
        .into_iter()
        .collect::<Result<Vec<_>>>()?;
    told.sort_unstable();
    let told =
        Vec::from_iter(told.iter().map(|(number, rows)| format!("{number}|{rows}"))).join("\n");
    assert!(told == scene.superuser("SELECT name::int, count(*) FROM t GROUP BY 1 ORDER BY 1")?);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn past_each_limit_a_client_is_refused_within_a_memory_cap() -> Result<()> {
    let scene = scene("4", "1000").await?;
    scene
        .stack
        .docker(&["update", "--memory=32m", "--memory-swap=32m"], "gate")?;
    a_capped_role_leaves_the_rest_to_the_app(&scene).await?;
    scene
        .stack
        .metric_reaches("devral_gate_connections", 0.0)
        .await?;

    let mut wires = Vec::new();
    for _ in 0..1000 {
        wires.push(scene.connect(CROWD).await?);
    }
    let refusal = scene
        .connect(CROWD)
        .await
        .err()
        .map(|error| error.to_string());
    assert_eq!(refusal.as_deref(), Some("FATAL 53300"));
    let mut listeners = wires.split_off(996);
    for wire in &mut listeners {
        wire.ask("LISTEN a").await?;
    }
    // Together these requests are twice the cap.
    let (large, mut refused) = (
        query(&format!("SELECT '{}'", "x".repeat(64 << 10))),
        JoinSet::new(),
    );
    for mut wire in wires {
        wire.send(&large).await?;
        refused.spawn(async move { wire.answer().await });
    }
    for answer in refused.join_all().await {
        assert_eq!(answer?, "FATAL 53300, closed");
    }
    assert_eq!(
        scene.stack.metric("devral_gate_queue_refusals_total")?,
        996.0
    );
    let login = format!("psql postgres://crowd:{PASSWORD}@127.0.0.1/app 2>&1 || true");
    let said = scene.stack.exec("gate", &["sh", "-c", &login])?;
    let holders = "in 1s, with DEVRAL_CONNECTION_LIMIT at 4. They are held by: 4 pinned by listen (role \"crowd\" from ";
    assert!(said.contains(holders), "{said}");
    assert_eq!(listeners[0].ask("NOTIFY a").await?, "NOTIFY, A, I");
    Ok(())
}

async fn a_capped_role_leaves_the_rest_to_the_app(scene: &Scene) -> Result<()> {
    let mut reports = Vec::new();
    for _ in 0..10 {
        reports.push(scene.connect("user\0reports\0database\0app\0").await?);
    }
    let mut app = scene.session("SELECT pg_advisory_lock(1)").await?;
    for wire in &mut reports {
        wire.send(&query("SELECT current_user FROM pg_advisory_xact_lock(1)"))
            .await?;
    }
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 8.0)
        .await?;
    assert_eq!(
        scene.session("").await?.ask("SELECT current_user").await?,
        "[app], SELECT 1, I"
    );
    app.ask("SELECT pg_advisory_unlock(1)").await?;
    for wire in &mut reports {
        assert_eq!(wire.answer().await?, "[reports], SELECT 1, I");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Docker"]
async fn two_gates_keep_one_limit_and_neither_starves_the_other() -> Result<()> {
    let scene = scene("4", "100").await?;
    let mut idle = Vec::new();
    for number in 0..10 {
        idle.push(member(scene.gate, number).await?);
    }
    assert_eq!(scene.superuser(BACKENDS)?, "4");
    let second = scene.stack.second_gate()?;
    let mut busy = Vec::new();
    for _ in 0..4 {
        let mut wire = eventually("the second gate", async || {
            Wire::connect(second, CROWD).await
        })
        .await?;
        wire.ask("BEGIN").await?;
        assert!(scene.superuser(BACKENDS)?.parse::<u8>()? <= 4);
        busy.push(wire);
    }
    // Now the first gate has none, and gets one as soon as one is free.
    idle[0].send(&query("SHOW app.tenant")).await?;
    scene
        .stack
        .metric_reaches("devral_gate_waiting_clients", 1.0)
        .await?;
    assert_eq!(
        (&*scene.superuser(BACKENDS)?, idle[0].is_silent()),
        ("4", true)
    );
    busy[0].ask("COMMIT").await?;
    assert_eq!(idle[0].answer().await?, "[t0], SHOW, I");
    assert_eq!(scene.superuser(BACKENDS)?, "4");
    Ok(())
}
