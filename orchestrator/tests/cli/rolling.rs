//! A roll leaves what depended on the service working, or says first what it will break.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;

use crate::probe::inspect;
use crate::support::{Run, Stack, docker, eventually, http};

/// Anchors for the services that follow.
const PARTS: &str = r#"
x-idle: &idle
  image: devral-toolbox:0.2.0
  init: true
  command: sleep 600
x-app: &app
  <<: *idle
  command: [socat, 'TCP-LISTEN:8080,fork,reuseaddr', 'EXEC:bash /app.bash']
  volumes: ['./app.bash:/app.bash:ro']
  healthcheck: {test: [CMD, socat, /dev/null, 'TCP:127.0.0.1:8080'], interval: 300ms, start_period: 1m}
x-distributor: &distributor
  image: devral-distributor:0.2.0
  labels: {devral.part: distributor}
  healthcheck: {interval: 300ms}
  ports: ['127.0.0.1:0:8080']
services:
"#;

fn project(services: &str) -> Stack {
    let stack = Stack::plain(&[PARTS, services].concat());
    stack.write("app.bash", include_str!("../site/app.bash"));
    stack
}

#[track_caller]
fn assert_warned_first(run: Run, warning: &str) -> Run {
    let (before, _) = run.stderr.split_once("[1/").expect("a step");
    assert!(before.contains(&format!("WARNING: {warning}")), "{run:?}");
    run
}

/// Runs the last Compose command that `text` advises.
fn do_as_told(stack: &Stack, text: &str) {
    let (_, advice) = text.rsplit_once("`docker compose ").unwrap();
    let words: Vec<&str> = advice.split('`').next().unwrap().split(' ').collect();
    stack.compose(&words).ok();
}

#[test]
#[ignore = "needs Docker"]
fn a_fixed_address_is_rolled_only_by_stopping_first() {
    let stack = project(
        "  web: {<<: *app, networks: {lan: {ipv4_address: 10.231.77.10}}}
networks:
  lan: {internal: true, ipam: {config: [{subnet: 10.231.77.0/24}]}}",
    )
    .up(&[]);
    let old = stack.running("web");
    let refused = stack.run(&["roll", "web"]).exits(1);
    let refused = refused.says("fixed address 10.231.77.10");
    assert!(!refused.says("--stop-first").stderr.contains("[1/"));
    let second = stack.run(&["scale", "web", "2"]).exits(1);
    second.says("only one container");

    stack.run(&["roll", "web", "--stop-first"]).ok();
    let new = stack.running("web");
    assert_ne!(new, old);
    let address = "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}";
    assert_eq!(inspect(&new[0], address), "10.231.77.10");
}

#[test]
#[ignore = "needs Docker"]
fn a_service_with_no_container_gets_the_replicas_of_its_file() {
    let stack = project("  web: *idle\n  jobs: {<<: *app, deploy: {replicas: 2}}").up(&["web"]);
    let rolled = stack.run(&["roll", "jobs"]);
    rolled.ok().says("jobs has 2 replicas");
    assert_eq!(stack.running("jobs").len(), 2);
}

#[test]
#[ignore = "needs Docker"]
fn a_migration_that_is_not_run_is_named_first() {
    let stack = project(
        "  migrate: {<<: *idle, command: 'echo schema at ${VERSION:-1}'}
  web:
    <<: *app
    environment: {VERSION: '${VERSION:-1}'}
    depends_on: {migrate: {condition: service_completed_successfully}}",
    )
    .up(&["web"]);
    let plan = ["scale", "web", "2", "--dry-run", "--json"];
    assert!(stack.run(&plan).ok().json()["warnings"][0].is_null());
    stack.write(".env", "VERSION=2\n");
    let warning = "devral does not run migrate";
    stack.run(&plan).ok().says(warning);

    let rolled = assert_warned_first(stack.run(&["roll", "web"]).ok(), warning);
    do_as_told(&stack, &rolled.stderr);
    stack.compose(&["logs", "migrate"]).ok().says("schema at 2");
}

#[test]
#[ignore = "needs Docker"]
fn a_proxy_that_looks_up_its_upstream_once_is_named_first_with_a_cure_that_works() {
    let stack = project(
        r#"  web: *app
  edge:
    <<: *idle
    command:
      - sh
      - -c
      - set -- $$(getent hosts web); exec socat TCP-LISTEN:80,fork,reuseaddr TCP:$$1:8080,connect-timeout=1
    ports: ['127.0.0.1:0:80']
    depends_on: [web]"#,
    )
    .up(&[]);
    let served = || http(stack.published("edge", 80), "GET", "/", &[], "").ok();
    eventually("the site answers", served);

    let warning = "edge may keep the old address of web";
    let rolled = assert_warned_first(stack.run(&["roll", "web"]).ok(), warning);
    assert_eq!(served(), None);
    do_as_told(&stack, &rolled.stderr);
    assert_eq!(eventually("the site answers again", served).0, 200);
}

#[test]
#[ignore = "needs Docker"]
fn a_roll_that_would_strand_a_sidecar_is_refused_with_a_cure_that_works() {
    let stack = project("  web: *app\n  agent: {<<: *idle, network_mode: 'service:web'}").up(&[]);
    let old = stack.running("web");
    let refused = stack.run(&["roll", "web"]).exits(1);
    let refused = refused.says("agent shares the network of");
    assert_eq!(stack.running("web"), old);

    do_as_told(&stack, &refused.stderr);
    assert_ne!(stack.running("web"), old);
    let agent = stack.container("agent");
    let call = ["exec", &agent, "socat", "/dev/null", "TCP:127.0.0.1:8080"];
    eventually("the agent reaches web", || {
        (docker(&call).code == Some(0)).then_some(())
    });
}

#[test]
#[ignore = "needs Docker"]
fn a_roll_waits_for_no_event_stream_and_names_the_status_of_a_refused_check() {
    let stack = project(
        "  web: *app
  front: {<<: *distributor, environment: {DEVRAL_UPSTREAM: 'web:8080'}, depends_on: [web]}",
    )
    .up(&[]);
    let mut stream = TcpStream::connect(stack.published("front", 8080)).unwrap();
    let request = b"GET /events HTTP/1.1\r\nHost: localhost\r\nConnection: close\r\n\r\n";
    stream.write_all(request).unwrap();
    let mut events = BufReader::new(stream);
    let mut lines = (&mut events).lines();
    assert!(lines.any(|line| line.unwrap() == "data: first"));
    let rolled = stack.run(&["roll", "web"]).ok();
    for trouble in ["all the same", "WARNING"] {
        assert!(!rolled.stderr.contains(trouble), "{rolled:?}");
    }
    // The stream ends with its replica, which is what makes a browser open another.
    events.read_to_end(&mut Vec::new()).unwrap();

    let picky = r"read -r _; printf 'HTTP/1.1 400 Bad Request\r\nContent-Length: 0\r\n\r\n'; cat >/dev/null";
    std::fs::remove_file(stack.path("app.bash")).unwrap();
    stack.write("app.bash", picky);
    stack
        .run(&["roll", "web", "--timeout=5s"])
        .exits(1)
        .says("gave 400 Bad Request, asked with Host localhost")
        .says("DEVRAL_READY_HOST");
}

#[test]
#[ignore = "needs Docker"]
fn status_sees_that_every_replica_has_stopped_even_with_no_readiness_checks() {
    let stack = project(
        "  replica: *app
  front: {<<: *distributor, environment: {DEVRAL_READY_CHECKS: 'false'}, depends_on: [replica]}",
    )
    .up(&[]);
    stack.run(&["status"]).ok();
    for (action, code) in [("kill", 1), ("start", 0)] {
        stack.compose(&[action, "replica"]).ok();
        eventually(&format!("status exits with {code}"), || {
            (stack.run(&["status"]).code == Some(code)).then_some(())
        });
    }
}
