//! The commands that steer the store.

use crate::load::Load;
use crate::probe::inspect;
use crate::support::{Stack, docker, eventually};

const NODES: [&str; 3] = ["store-1", "store-2", "store-3"];

fn others(primary: &str) -> Vec<&'static str> {
    NODES.into_iter().filter(|node| *node != primary).collect()
}

#[test]
#[ignore = "needs Docker"]
fn slow_switchover_reinit_and_a_rolling_restart_fail_no_request() {
    let stack = Stack::devral(&[], &[]).up(&[]);
    let first = stack.healthy();
    let target = others(&first)[1];
    let load = Load::loans(&stack);

    stack
        .run(&["switchover", "store-9"])
        .exits(2)
        .says("no node store-9");
    assert_eq!(
        stack.run(&["switchover", target, "--json"]).ok().json()["primary"],
        target
    );
    assert_eq!(stack.run(&["pause", "--json"]).ok().json()["paused"], true);
    assert_eq!(
        stack.run(&["resume", "--json"]).ok().json()["paused"],
        false
    );
    stack.healthy();
    stack.run(&["reinit", target]).exits(1);
    stack.run(&["reinit", &first]).ok();
    stack
        .run(&["recover", &first, "--yes"])
        .exits(1)
        .says("nothing to recover");

    stack.healthy();
    stack.write(".env", "DEVRAL_POSTGRES_PARAMETERS=work_mem=7MB\n");
    stack.run(&["roll", "store"]).ok();
    let written = load.finish_without_failure();
    for node in NODES {
        assert_eq!(stack.sql(node, "SHOW work_mem"), "7MB");
    }
    let primary = stack.healthy();
    assert_ne!(primary, target);
    assert_eq!(
        stack.sql(&primary, "SELECT count(*) FROM loans"),
        written.to_string()
    );
}

#[test]
#[ignore = "needs Docker"]
fn a_roll_that_broke_a_node_is_mended_by_the_next_and_a_lost_slot_is_named_first() {
    let stack = Stack::devral(&[], &[]);
    let set = |stack: &Stack, library: &str| {
        let parameters = format!("wal_level=logical;shared_preload_libraries={library}");
        stack.write(
            ".env",
            &format!("DEVRAL_POSTGRES_PARAMETERS='{parameters}'\n"),
        );
    };
    set(&stack, "auto_explain");
    let stack = stack.up(&["gate", "store-2", "store-3"]);
    let add_slot = |node: &str| {
        stack.sql(
            node,
            "SELECT pg_create_logical_replication_slot('feed', 'pgoutput')",
        );
        format!("slot feed on {node} will be lost")
    };
    let warning = add_slot(&stack.healthy());
    stack.run(&["switchover"]).ok().says(&warning);
    let primary = stack.healthy();
    let warning = add_slot(&primary);
    let plan = stack
        .run(&["roll", "store", "--dry-run", "--json"])
        .ok()
        .json();
    assert_eq!(plan["warnings"].as_array().unwrap().len(), 1, "{plan}");
    assert!(plan["warnings"][0].as_str().unwrap().contains(&warning));

    // Neither the bad roll nor its repetition touches a node that works.
    let working = || [primary.as_str(), others(&primary)[1]].map(|node| stack.running(node));
    let before = working();
    set(&stack, "pg_stat_statments");
    for _ in 0..2 {
        stack
            .run(&["roll", "store", "--timeout=3s"])
            .exits(1)
            .says("roll again");
        assert_eq!(working(), before);
    }
    stack
        .as_app("CREATE TABLE kept AS SELECT 42 AS answer")
        .ok();

    set(&stack, "pg_stat_statements");
    let said = stack.run(&["roll", "store"]).ok().stderr;
    assert!(said.lines().next().unwrap().contains(&warning), "{said}");
    let applied = "SELECT answer, current_setting('shared_preload_libraries') FROM kept";
    for node in NODES {
        assert_eq!(stack.sql(node, applied), "42|devral,pg_stat_statements");
    }
}

#[test]
#[ignore = "needs Docker"]
fn slow_a_frozen_deposed_primary_is_fenced_and_a_lone_survivor_is_recovered() {
    let stack =
        Stack::devral(&[], &[("DEVRAL_HEARTBEAT_MISSES", "4")]).up(&["gate", "store-2", "store-3"]);
    let frozen = stack.healthy();
    let is_off = |node: &str| inspect(&stack.container(node), "{{.State.Status}}") == "exited";
    stack.sql(&frozen, "CREATE TABLE kept AS SELECT 42 AS answer");

    let watcher = stack.spawn_until(&["fence", "--auto"], "watching");
    docker(&["pause", &stack.container(&frozen)]).ok();
    eventually("the old primary is fenced", || {
        is_off(&frozen).then_some(())
    });
    assert_eq!(watcher.interrupt(), Some(0));
    stack.run(&["roll", "store"]).exits(1).says("not healthy");

    let second = stack.status()["primary"].as_str().unwrap().to_owned();
    let survivor = others(&frozen)
        .into_iter()
        .find(|node| *node != second)
        .unwrap();
    stack.run(&["fence", &second]).ok().says("is fenced");
    stack
        .run(&["status"])
        .exits(1)
        .says("No primary")
        .says("What would end it");
    stack
        .run(&["recover", survivor])
        .exits(1)
        .says("is lost, even if it was acknowledged")
        .says("--yes");
    assert!(
        is_off(&frozen) && is_off(&second),
        "the restart policy revived a fenced node"
    );

    docker(&["rm", &stack.container(&frozen)]).ok();
    stack
        .run(&["recover", survivor, "--yes", "--timeout=90s"])
        .ok();
    for node in NODES {
        assert_eq!(stack.sql(node, "SELECT answer FROM kept"), "42");
    }
}
