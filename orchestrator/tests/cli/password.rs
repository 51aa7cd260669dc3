//! Changing a password under clients that never retry.

use std::process::Stdio;

use crate::support::{Run, Stack, docker, eventually};

#[test]
#[ignore = "needs Docker"]
fn a_password_changes_with_no_failed_request_and_outlasts_a_switchover() {
    let variables = [
        ("DEVRAL_APP_PASSWORD", "old"),
        ("DEVRAL_CONNECTION_LIMIT", "4"),
        ("DEVRAL_CLIENT_LIMIT", "100"),
    ];
    let stack = Stack::devral(&[], &variables).up(&["gate", "store-2", "store-3"]);
    let gate = stack.container("gate");
    let url = |login: &str| format!("postgres://{login}@127.0.0.1/app");
    let log_in = |login: &str| docker(&["exec", &gate, "psql", &url(login), "-c", "SELECT"]);
    stack.healthy();
    stack.as_app("CREATE TABLE notes (client int)").ok();

    // Some stay connected, and take turns on the backends. The others log in for each request.
    let script = r#"echo 'INSERT INTO notes VALUES (:client_id)' | pgbench "$0" -n -f - -c 6 -R 60 -T 10 $1"#;
    let clients = ["", "--connect"].map(|mode| {
        let mut command =
            devral_testkit::docker(&["exec", &gate, "sh", "-c", script, &url("app:old"), mode]);
        command
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .spawn()
            .unwrap()
    });
    eventually("the clients write", || {
        (stack.psql("app", "SELECT count(*) > 20 FROM notes") == "t\n").then_some(())
    });
    stack
        .run_fed(&["password", "--stdin"], "\u{feff}new\r\n")
        .ok()
        .says("DEVRAL_APP_PASSWORD");
    let generated = stack.run(&["password", "postgres", "--json"]).ok().json()["password"].take();
    let superuser = format!("postgres:{}", generated.as_str().unwrap());
    stack.run(&["switchover"]).ok();
    for client in clients {
        Run::from(client.wait_with_output().unwrap())
            .ok()
            .says("failed transactions: 0 ");
    }
    for login in ["app:old", "app:new", &superuser] {
        log_in(login).ok();
    }
    log_in("app:other")
        .exits(2)
        .says("password authentication failed");

    // The deposed primary has rejoined, though `postgres` no longer has the manager's password.
    stack.healthy();
    stack
        .run_fed(&["password", "--stdin", "--keep-old=0s"], "new")
        .ok();
    log_in("app:old")
        .exits(2)
        .says("password authentication failed");
    stack.run(&["password", "nobody"]).exits(1).says("no role");
    stack
        .run(&["password", "replicator"])
        .exits(1)
        .says("devral's own");

    stack.write(".env", "DEVRAL_APP_PASSWORD=third\n");
    stack
        .run(&["roll", "store", "--dry-run"])
        .ok()
        .says("WARNING: DEVRAL_APP_PASSWORD has changed");
    stack.write(".env", "DEVRAL_APP_PASSWORD=new\n");
    assert!(
        !stack
            .run(&["roll", "store", "--dry-run"])
            .ok()
            .stderr
            .contains("WARNING")
    );
}
