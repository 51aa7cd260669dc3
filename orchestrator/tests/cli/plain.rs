//! Scaling a project that has none of devral's services.

use crate::probe::inspect;
use crate::support::{Run, Stack, devral, docker, eventually};

/// A real PostgreSQL with 12 usable slots, and a `web` that holds its pool open. The store's image
/// is only a source of PostgreSQL's programs. A new `web` is ready while the file `open` exists.
const SHOP: &str = r#"
services:
  db:
    image: devral-store:0.2.0
    init: true
    command:
      - sh
      - -c
      - |
        initdb --no-sync -U postgres -A trust /tmp/db
        echo 'host all all samenet trust' >> /tmp/db/pg_hba.conf
        exec postgres -D /tmp/db -h '*' -k /tmp -c max_connections=15
    healthcheck: {test: [CMD, pg_isready], interval: 500ms, start_period: 1m}
  web:
    image: ${WEB_IMAGE:-devral-store:0.2.0}
    init: true
    environment: {DB_HOST: db, DB_POOL: 4, BROKEN: "${BROKEN:-}"}
    volumes: ["./signals:/signals:ro"]
    command:
      - sh
      - -c
      - |
        test -n "$$BROKEN" && echo 'no such table' && exit 3
        for _ in $$(seq $$DB_POOL); do sleep 600 | psql -h db & done
        until test -e /signals/open; do sleep 0.1; done
        touch /tmp/ready; wait
    healthcheck: {test: test -e /tmp/ready, interval: 500ms, start_period: 1m}
    depends_on: {db: {condition: service_healthy}}
"#;

fn shop() -> Stack {
    let stack = Stack::plain(SHOP);
    std::fs::create_dir(stack.path("signals")).expect("a folder");
    stack.write("signals/open", "");
    stack.up(&[])
}

fn assert_sessions(stack: &Stack, count: u32) {
    let query = "SELECT count(*) FROM pg_stat_activity WHERE client_addr IS NOT NULL";
    eventually(&format!("the database has {count} sessions"), || {
        (docker(&["exec", &stack.container("db"), "psql", "-Atc", query])
            .stdout
            .trim()
            == count.to_string())
        .then_some(())
    });
}

fn all_containers(stack: &Stack) -> usize {
    stack
        .compose(&["ps", "--all", "--quiet", "web"])
        .ok()
        .stdout
        .lines()
        .count()
}

#[test]
#[ignore = "needs Docker"]
fn a_plain_project_scales_within_its_budget_and_compose_keeps_the_change() {
    let stack = shop();
    stack
        .run(&["scale", "web", "4"])
        .exits(1)
        .says("4 replicas x pool 4 = 16")
        .says("largest pool that fits is 3");
    stack
        .run(&["scale", "webb", "2"])
        .exits(2)
        .says("did you mean web?");
    stack.run(&["roll", "db"]).exits(1).says("db is a database");
    stack
        .run(&["switchover"])
        .exits(2)
        .says("has no devral store");
    stack
        .run(&["scale", "web", "4", "--fit", "--dry-run"])
        .ok()
        .says("would have 4 replicas, each with a pool of 3");
    assert!(!stack.path("compose.override.yaml").exists());
    assert_eq!(all_containers(&stack), 1);

    // From another folder, by name alone.
    let report = Run::of(devral().args(["-p", &stack.name, "scale", "web", "2", "--json"]))
        .ok()
        .json();
    assert!(
        report["started"][0]["ready_seconds"]
            .as_f64()
            .is_some_and(|seconds| seconds > 0.0)
    );
    stack.assert_up_keeps("web");

    let arguments = [
        "scale",
        "web",
        "4",
        "--fit",
        "--cpus=0.3",
        "--memory=64m",
        "--json",
    ];
    stack.run(&arguments).ok();
    assert_sessions(&stack, 12);
    for web in stack.running("web") {
        assert_eq!(
            inspect(&web, "{{.HostConfig.Memory}}"),
            (64 << 20).to_string()
        );
        assert!(inspect(&web, "{{.HostConfig.NanoCpus}}").starts_with("3000000"));
    }
    stack.assert_up_keeps("web");
    assert_eq!(
        stack.run(&arguments).ok().json()["steps"],
        serde_json::json!([])
    );
    assert_eq!(stack.status()["replicas"].as_array().map(Vec::len), Some(5));
}

#[test]
#[ignore = "needs Docker"]
fn exited_replica_is_replaced_and_a_roll_takes_a_new_image_or_goes_back() {
    let stack = shop();
    stack.run(&["scale", "web", "3"]).ok();
    docker(&["kill", &stack.running("web")[0]]).ok();
    stack.run(&["scale", "web", "3"]).ok();
    assert_eq!((stack.running("web").len(), all_containers(&stack)), (3, 3));

    stack.run(&["scale", "web", "1"]).ok();
    let (before, saved) = (stack.running("web"), stack.read("compose.override.yaml"));
    stack.write(".env", "BROKEN=1\n");
    stack
        .run(&["roll", "web", "--stop-first", "--cpus=1"])
        .exits(1)
        .says("exited with code 3")
        .says("no such table");
    assert_eq!(stack.running("web"), before);
    stack.write(".env", "");
    std::fs::remove_file(stack.path("signals/open")).unwrap();
    stack
        .run(&["scale", "web", "2", "--timeout=1s"])
        .exits(1)
        .says("did not get ready")
        .says("web is as it was");
    assert_eq!(
        (stack.running("web"), all_containers(&stack)),
        (before.clone(), 1)
    );
    assert_eq!(stack.read("compose.override.yaml"), saved);

    stack.write("signals/open", "");
    let tag = format!("{}:new", stack.name);
    let image = docker(&["commit", "--change=LABEL release=2", &before[0], &tag])
        .ok()
        .stdout;
    stack.write(".env", &format!("WEB_IMAGE={tag}\n"));
    let rolled = stack.run(&["roll", "web"]);
    let images: Vec<_> = stack
        .running("web")
        .iter()
        .map(|web| inspect(web, "{{.Image}}"))
        .collect();
    drop(stack);
    docker(&["rmi", &tag]);
    rolled.ok();
    assert_eq!(images, [image.trim()]);
}

#[test]
#[ignore = "needs Docker"]
fn interrupted_scale_cleans_up_and_a_killed_one_leaves_no_lock() {
    let stack = shop();
    std::fs::remove_file(stack.path("signals/open")).unwrap();
    let stuck = || {
        let scale = stack.spawn_until(&["scale", "web", "3"], "start a new replica");
        eventually("a second replica runs", || {
            (stack.running("web").len() == 2).then_some(())
        });
        scale
    };

    let scale = stuck();
    stack
        .run(&["roll", "web"])
        .exits(1)
        .says("another devral is changing");
    assert_eq!(scale.interrupt(), Some(1));
    assert_eq!(all_containers(&stack), 1);
    stack.assert_up_keeps("web");

    drop(stuck());
    stack.write("signals/open", "");
    stack.run(&["scale", "web", "3"]).ok();
    assert_eq!((stack.running("web").len(), all_containers(&stack)), (3, 3));
    assert_sessions(&stack, 12);
}

#[test]
#[ignore = "needs Docker"]
fn connections_that_no_file_states_take_room_from_a_scale_and_a_roll() {
    let stack = shop();
    let plan = |arguments: &[&str]| stack.run(&[arguments, &["--dry-run"]].concat());
    let open = |service: &str, count: u32| {
        let hold = format!("for _ in $(seq {count}); do sleep 600 | psql -h db & done; wait");
        docker(&[
            "exec",
            "--detach",
            &stack.container(service),
            "sh",
            "-c",
            &hold,
        ])
        .ok();
    };
    open("db", 1);
    assert_sessions(&stack, 5);
    plan(&["scale", "web", "3"])
        .exits(1)
        .says("3 replicas x pool 4 + 1 of other services = 13");

    open("web", 2);
    assert_sessions(&stack, 7);
    plan(&["roll", "web"])
        .exits(1)
        .says("counting 2 open connections of web to db")
        .says("(1 replica + 1 overlapping) x pool 6 + 1 of other services = 13");
    plan(&["roll", "web", "--stop-first"])
        .ok()
        .says("db: 7 of 12 connections");

    // The same two are not counted again once the files allow for them.
    stack.write("compose.yaml", &SHOP.replace("DB_POOL: 4", "DB_POOL: 6"));
    plan(&["roll", "web", "--stop-first"])
        .ok()
        .says("db: 7 of 12 connections");
}
