//! `devral import`, from a container on another network.

use crate::moving::{LOOK, project};
use crate::support::{Stack, docker, eventually};

const CONTROL: &str = "/usr/share/postgresql/17/extension/homemade";

fn url(source: &Stack) -> String {
    format!("postgres://postgres:pa%24ss@{}", source.container("db"))
}

#[test]
#[ignore = "needs Docker"]
fn an_import_lists_what_would_fail_leaves_nothing_half_done_and_then_copies_everything() {
    let source = project("plain.yaml").up(&["db"]);
    let stack = Stack::devral(&["one-node"], &[]).up(&["gate"]);
    let (url, empty) = (url(&source), stack.contents());
    let at_source = |sql: &str| source.psql_in("db", &[], sql).ok().stdout;

    let wrong = stack
        .run(&["import", &url.replace("pa%24ss", "hidden")])
        .exits(2);
    assert!(
        !wrong
            .says("password authentication failed")
            .stderr
            .contains("hidden")
    );

    let install = format!(
        "echo \"default_version = '1'\" > {CONTROL}.control; touch {CONTROL}--1.sql
        cp /usr/lib/postgresql/17/lib/autoinc.so /usr/lib/postgresql/17/lib/homemade.so"
    );
    docker(&[
        "exec",
        "--user=0",
        &source.container("db"),
        "sh",
        "-ec",
        &install,
    ])
    .ok();
    at_source("CREATE EXTENSION homemade; CREATE DATABASE app");
    stack.as_app("CREATE TABLE notes AS SELECT 1").ok();
    stack
        .run(&["import", &url])
        .exits(1)
        .says("lacks the extensions homemade")
        .says("--replace");
    at_source(
        "DROP EXTENSION homemade; DROP DATABASE app; CREATE FUNCTION f() RETURNS trigger LANGUAGE c AS 'homemade', 'autoinc'",
    );
    stack
        .run(&["import", &url, "--dry-run"])
        .exits(1)
        .says("CREATE FUNCTION public.f()");
    assert_eq!(stack.contents(), empty);
    at_source("DROP FUNCTION f");
    stack.as_app("DROP TABLE notes").ok();

    // The store has this role too, and not as a superuser.
    at_source("CREATE ROLE app SUPERUSER; ALTER EVENT TRIGGER stamp OWNER TO app");

    // Each is held up in its dump, by a lock at the source.
    let lock = "BEGIN; LOCK pg_publication; SELECT pg_sleep(100)";
    docker(&[
        "exec",
        "--detach",
        &source.container("db"),
        "psql",
        "-c",
        lock,
    ])
    .ok();
    let sleeper = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'PgSleep'";
    eventually("the lock", || {
        (!at_source(sleeper).is_empty()).then_some(())
    });
    let held_up = || stack.spawn_until(&["import", &url], "postgres: create the tables");
    assert_eq!(held_up().interrupt(), Some(1));
    assert_eq!(stack.contents(), empty);
    drop(held_up());
    let label = format!("--filter=label=devral.import={}", stack.name);
    eventually("a killed import's container to go", || {
        docker(&["ps", "-aq", &label])
            .stdout
            .is_empty()
            .then_some(())
    });
    at_source(&format!(
        "SELECT pg_terminate_backend(pid) FROM ({sleeper}) s"
    ));

    let written = "SELECT sum(n_tup_ins + n_tup_upd + n_tup_del) FROM pg_stat_user_tables";
    let (expected, before) = (at_source(LOOK), at_source(written));
    let published = format!(
        "postgres://postgres:pa%24ss@{}",
        source.published("db", 5432)
    );
    let report = stack.run(&["import", &published, "--json"]).ok().json();
    assert_eq!(report["databases"][1]["rows"], 60006, "{report}");
    assert_eq!(at_source(written), before);
    assert!(!stack.contents().contains("devral_transfer"));
    let through_gate = |login: &str, sql: &str| {
        stack
            .psql_in(
                "gate",
                &[&format!("postgres://{login}@127.0.0.1/postgres")],
                sql,
            )
            .ok()
            .stdout
    };
    assert_eq!(through_gate("postgres:pa%24ss", LOOK), expected);
    assert_eq!(
        through_gate(
            "reader:reads",
            "SHOW timezone; SELECT count(word) FROM words"
        ),
        "Europe/Kiev\n5\n"
    );
    stack.run(&["import", &url]).exits(1).says("holds data");
}

#[test]
#[ignore = "needs Docker"]
fn slow_an_import_that_fills_the_disk_stops_in_time_and_the_store_serves_on() {
    let source = project("plain.yaml").up(&["db"]);
    let fill =
        "CREATE TABLE bulk AS SELECT n, repeat(md5(n::text), 30) FROM generate_series(1, 700000) n";
    source.psql_in("db", &[], fill).ok();
    let stack = Stack::devral(&["one-node"], &[]);
    stack.write(
        "small.yaml",
        "volumes: {store-1: {driver_opts: {type: tmpfs, device: tmpfs, o: 'size=900m,uid=10001'}}}",
    );
    stack.write(
        ".env",
        "COMPOSE_FILE=compose.yaml:compose/one-node.yaml:small.yaml\n",
    );
    let stack = stack.up(&["gate"]);
    let (url, empty) = (url(&source), stack.contents());

    stack
        .run(&["import", &url])
        .exits(1)
        .says("the disk of store-1 has");
    stack
        .run(&["import", &url, "--force"])
        .exits(1)
        .says("nothing was changed")
        .says("nearly full");
    assert_eq!(stack.contents(), empty);
    stack.as_app("CREATE TABLE notes AS SELECT 1").ok();
}
