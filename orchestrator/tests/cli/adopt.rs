//! `devral adopt`, its failures and its way back.

use crate::moving::{LOOK, OwnImage, project};
use crate::probe::inspect;
use crate::support::{Stack, docker, eventually};

fn as_client(stack: &Stack, sql: &str) -> String {
    stack.psql_in("client", &[], sql).ok().stdout
}

/// What a failure must leave as it was.
fn state(stack: &Stack) -> (Vec<String>, String, usize, String) {
    let label = format!("--filter=label=com.docker.compose.project={}", stack.name);
    let listed = |what: &[&str]| docker(&[what, &["--quiet", &label]].concat()).ok().stdout;
    let files = std::fs::read_dir(stack.folder()).unwrap().count();
    let running = [stack.running("db"), stack.running("client")].concat();
    (
        running,
        listed(&["ps", "--all"]) + &listed(&["volume", "ls"]),
        files,
        as_client(stack, LOOK),
    )
}

#[test]
#[ignore = "needs Docker"]
fn the_gate_takes_the_services_place_and_the_printed_way_back_works() {
    let stack = project("plain.yaml").up(&[]);
    let _image = OwnImage::of(&stack);
    let (own_file, before) = (stack.read("compose.yaml"), state(&stack));
    stack
        .run(&["adopt"])
        .exits(1)
        .says("Stop its clients: client")
        .says("--yes");
    stack
        .run(&["adopt", "client"])
        .exits(2)
        .says("no container of client");
    assert_eq!(state(&stack), before);

    let done = stack.run(&["adopt", "--yes", "--json"]).ok().json();
    assert_eq!(stack.read("compose.yaml"), own_file);
    assert_eq!(
        inspect(
            &stack.container("db"),
            r#"{{index .Config.Labels "devral.part"}}"#
        ),
        "gate"
    );
    assert_eq!(as_client(&stack, LOOK), before.3);
    assert_eq!(
        as_client(&stack, "SHOW work_mem; SHOW timezone; SHOW lock_timeout"),
        "6MB\nEurope/Kiev\n5min\n"
    );
    for service in ["client", "db", "store-1"] {
        stack.assert_up_keeps(service);
    }
    stack
        .run(&["url"])
        .ok()
        .says(&stack.published("db", 5432).to_string());
    stack.run(&["backup", "empty.dump"]).exits(1).says("--all");
    as_client(&stack, "CREATE PUBLICATION everything FOR ALL TABLES");
    stack.run(&["switchover"]).ok();
    as_client(&stack, "INSERT INTO events VALUES (0)");
    stack.run(&["adopt"]).exits(1).says("already");

    for line in done["way_back"].as_array().unwrap() {
        stack.shell(line.as_str().unwrap()).ok();
    }
    eventually("the old server", || {
        (stack.psql_in("client", &[], LOOK).stdout == before.3).then_some(())
    });
    // The store's volumes may hold the only copy of later writes.
    stack.shell("rm -r devral").ok();
    stack
        .run(&["adopt", "--yes"])
        .exits(1)
        .says("docker volume rm");
    let label = format!("label=com.docker.compose.project={}", stack.name);
    stack.shell(&format!(
        "docker compose down --timeout=0; docker network prune --force --filter={label}
         docker volume rm $(docker volume ls --quiet --filter={label}) $(grep -Eo '[0-9a-f]{{64}}' compose.before-devral.yaml)"
    )).ok();
}

#[test]
#[ignore = "needs Docker"]
fn slow_after_any_failure_the_old_database_serves_again() {
    let stack = project("plain.yaml").up(&[]);
    let _image = OwnImage::of(&stack);
    let (before, db) = (state(&stack), stack.container("db"));
    let at_source = |sql: &str| stack.psql_in("db", &[], sql).ok();

    let rules = "/var/lib/devral/data/pg_hba.conf";
    let edit = |script: &str| docker(&["exec", &db, "sed", "-i", script, rules]).ok();
    edit("$a host all all 10.0.0.0/8 trust");
    stack
        .run(&["adopt", "--yes"])
        .exits(1)
        .says("--ignore-trust");
    edit("$d; /^local/s/trust/scram-sha-256/");
    at_source("SELECT pg_reload_conf()");
    let at_source = |sql: &str| stack.psql_in("db", &["password=pa$ss"], sql).ok();

    let control = "/usr/share/postgresql/17/extension/homemade";
    let install =
        format!("echo \"default_version = '1'\" > {control}.control; touch {control}--1.sql");
    docker(&["exec", "--user=0", &db, "sh", "-ec", &install]).ok();
    at_source("CREATE EXTENSION homemade");
    stack
        .run(&["adopt", "--yes"])
        .exits(1)
        .says("no package for homemade")
        .says("db serves as before");
    at_source("DROP EXTENSION homemade");
    assert_eq!(state(&stack), before);

    let copying = || stack.spawn_until(&["adopt", "--yes"], "copy the data");
    assert_eq!(copying().interrupt(), Some(1));
    assert_eq!(state(&stack), before);

    // A client that adopt does not know of, and that is gone again by the end.
    let adoption = copying();
    at_source("UPDATE \"Big\" SET id = id");
    adoption
        .finish()
        .exits(1)
        .says("something wrote to the old server");
    assert_eq!(state(&stack), before);

    drop(copying());
    let volume = inspect(&db, r#"{{range .Mounts}}{{.Name}}{{end}}"#);
    stack.run(&["adopt", "--yes"]).ok();
    assert_eq!(as_client(&stack, LOOK), before.3);
    docker(&["volume", "rm", &volume]).ok();
}
