//! The store as Compose starts it: its sizes, its settings and its walls.

use crate::support::{Stack, docker, eventually};

const ONE_NODE: &str = "COMPOSE_FILE=compose.yaml:compose/one-node.yaml\n";

#[test]
#[ignore = "needs Docker"]
fn a_wrong_parameter_stops_a_node_by_name() {
    let stack = Stack::devral(&["one-node"], &[]).up(&["store-1"]);
    stack.compose(&["kill"]).ok();
    for (setting, named) in [
        (
            "DEVRAL_POSTGRES_PARAMETERS=fsync=off",
            "fsync cannot be set",
        ),
        ("DEVRAL_POSTGRES_PARAMETERS=work_men=8MB", "work_men"),
        (
            "DEVRAL_HEARTBEAT_MISES=3",
            "did you mean DEVRAL_HEARTBEAT_MISSES",
        ),
    ] {
        stack
            .compose(&["run", "--rm", "-e", setting, "store-1"])
            .exits(1)
            .says(named);
    }
}

#[test]
#[ignore = "needs Docker"]
fn one_node_grows_to_three_and_a_pause_holds_off_the_takeover() {
    let password = "p@ss'w/rd:%41";
    let stack = Stack::devral(&[], &[]);
    stack.write(
        ".env",
        &format!("{ONE_NODE}DEVRAL_APP_PASSWORD=\"{password}\"\n"),
    );
    let stack = stack.up(&["store-1", "gate"]);
    stack
        .as_app("CREATE TABLE notes AS SELECT 'kept' AS note")
        .ok();
    stack
        .as_app("CREATE ROLE intruder")
        .exits(1)
        .says("permission denied");

    let old_url = stack.run(&["url", "--internal"]).ok().stdout;
    stack.write(
        ".env",
        "DEVRAL_APP_PASSWORD=second\nDEVRAL_CONNECTION_LIMIT=70\n",
    );
    stack
        .compose(&["up", "--wait", "store-1", "store-2", "store-3", "gate"])
        .ok();
    assert_eq!(stack.healthy(), "store-1");
    assert_eq!(stack.run(&["status", "--json"]).json()["copies"], 2);
    let limit = "SELECT rolconnlimit FROM pg_roles WHERE rolname = 'app'";
    assert_eq!(stack.as_app(limit).ok().stdout.trim(), "70");
    docker(&[
        "exec",
        &stack.container("gate"),
        "psql",
        old_url.trim(),
        "-c",
        "",
    ])
    .exits(2)
    .says("password authentication failed");
    let verifiers = "SELECT rolpassword FROM pg_authid WHERE rolcanlogin ORDER BY rolname";
    let before_takeover = stack.sql("store-1", verifiers);

    let call =
        r"exec 3<>/dev/tcp/store-2/7400; printf 'POST /control HTTP/1.0\r\n\r\n' >&3; head -1 <&3";
    docker(&["exec", &stack.container("gate"), "bash", "-c", call])
        .ok()
        .says("401");

    stack.run(&["pause"]).ok();
    stack.compose(&["kill", "store-1"]).ok();
    eventually("status to blame the pause", || {
        let status = stack.run(&["status", "--json"]).json();
        status["no_primary"]["why"]
            .as_str()?
            .contains("paused")
            .then_some(())
    });
    stack.run(&["resume"]).ok();
    stack.as_app("SELECT note FROM notes").ok().says("kept");
    assert_eq!(stack.sql("store-2", verifiers), before_takeover);
}
