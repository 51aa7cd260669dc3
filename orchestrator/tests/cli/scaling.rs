//! Scaling devral's own stack under load.

use crate::load::Load;
use crate::support::{Run, Stack, eventually};

#[test]
#[ignore = "needs Docker"]
fn scale_roll_and_overlap_fail_no_request_and_never_pass_the_limit() {
    let stack = Stack::devral(
        &["one-node"],
        &[("DEVRAL_CONNECTION_LIMIT", "28"), ("DEVRAL_POOL_SIZE", "4")],
    )
    .up(&[]);
    let load = Load::loans(&stack);
    stack
        .run(&["scale", "replica", "6"])
        .ok()
        .says("gate: 24 of 28 connections");
    assert!(stack.read(".env").contains("DEVRAL_REPLICAS=6\n"));
    let old = stack.running("replica");
    stack.run(&["roll", "replica"]).ok();
    let new = stack.running("replica");
    assert!(
        new.len() == 6 && new.iter().all(|id| !old.contains(id)),
        "{old:?} became {new:?}"
    );
    stack.assert_up_keeps("replica");
    stack.run(&["scale", "replica", "2"]).ok();

    // Two pools of 14 fit, and a third does not.
    stack.run(&["scale", "replica", "2", "--pool=14"]).ok();
    stack
        .run(&["roll", "replica"])
        .exits(1)
        .says("(2 replicas + 1 overlapping) x pool 14 = 42");
    stack.run(&["roll", "replica", "--stop-first"]).ok();
    stack.run(&["scale", "replica", "3", "--fit"]).ok();
    assert!(stack.read(".env").contains("DEVRAL_POOL_SIZE=9\n"));
    stack.assert_up_keeps("replica");

    let written = load.finish_without_failure();
    assert_eq!(
        stack.sql("store-1", "SELECT count(*) FROM loans"),
        written.to_string()
    );
    assert_eq!(
        (
            stack.gate_metric("connections_peak"),
            stack.gate_metric("rejections_total")
        ),
        (28, 0)
    );
}

#[test]
#[ignore = "needs Docker"]
fn with_shared_backends_pools_pass_the_limit_and_status_shows_who_pins_one() {
    let limits = [
        ("DEVRAL_CONNECTION_LIMIT", "4"),
        ("DEVRAL_CLIENT_LIMIT", "39"),
        ("DEVRAL_APP_PASSWORD", "abc"),
    ];
    let stack = Stack::devral(&["one-node"], &limits).up(&[]);
    let load = Load::loans(&stack);
    stack
        .run(&["scale", "replica", "4"])
        .ok()
        .says("gate: 32 of 39 connections");
    stack
        .run(&["scale", "replica", "5"])
        .exits(1)
        .says("With DEVRAL_CLIENT_LIMIT at 40 or more");

    let listen = "(echo 'LISTEN a;'; sleep 300) | psql postgres://app:abc@gate/app";
    stack
        .compose(&["exec", "--detach", "store-1", "sh", "-c", listen])
        .ok();
    let pinned = eventually("a pinned session", || {
        let gate = stack.run(&["status", "--json"]).ok().json()["gates"][0].take();
        let holder = gate["holders"]
            .as_array()?
            .iter()
            .find(|one| one["reason"] == "listen")?;
        assert_eq!([&gate["clients"], &gate["backend_limit"]], [33, 4]);
        Some(holder["address"].as_str()?.to_owned())
    });
    let row = format!("{pinned}  {}", stack.container("store-1"));
    stack
        .run(&["status"])
        .ok()
        .says("33 of 39 clients")
        .says(&row);
    stack
        .run(&["check", "--live"])
        .says("of 39 usable")
        .says(&row);
    load.finish_without_failure();
}

#[test]
#[ignore = "needs Docker"]
fn locked_out_service_scales_down() {
    let stack = Stack::devral(&["one-node"], &[("DEVRAL_CONNECTION_LIMIT", "16")]).up(&[]);
    let served = stack.running("replica");
    stack
        .compose(&[
            "up",
            "--detach",
            "--no-deps",
            "--no-recreate",
            "--scale=replica=4",
            "replica",
        ])
        .ok();
    eventually("the gate rejects", || {
        (stack.gate_metric("rejections_total") > 0).then_some(())
    });

    // The limit that counts is the one that the gate runs with.
    stack.write(".env", &stack.read(".env").replace("'16'", "'64'"));
    stack
        .run(&["scale", "replica", "5"])
        .exits(1)
        .says("gate admits 16")
        .says("With DEVRAL_CLIENT_LIMIT at 40 or more");

    stack.run(&["scale", "replica", "2"]).ok();
    assert_eq!(stack.running("replica"), served);
    let mut exported = stack.aim(crate::support::devral());
    Run::of(
        exported
            .env("DEVRAL_REPLICAS", "2")
            .args(["scale", "replica", "1"]),
    )
    .ok()
    .says("your shell sets DEVRAL_REPLICAS=2");
    eventually("one pool is left", || {
        (stack.gate_metric("connections") == 8).then_some(())
    });
}

#[test]
#[ignore = "needs Docker"]
fn slow_thirty_two_replicas_serve_within_the_limit() {
    let stack = Stack::devral(&["one-node"], &[]).up(&[]);
    let load = Load::loans(&stack);
    stack
        .run(&["scale", "replica", "32", "--fit"])
        .ok()
        .says("each with a pool of 2");
    let status = stack.status();
    let replicas = status["replicas"].as_array().unwrap();
    assert_eq!(
        replicas
            .iter()
            .filter(|replica| replica["ready"] == true)
            .count(),
        32
    );
    stack.run(&["scale", "replica", "2"]).ok();
    load.finish_without_failure();
    assert_eq!(
        (
            stack.gate_metric("connections_peak"),
            stack.gate_metric("rejections_total")
        ),
        (64, 0)
    );
}
