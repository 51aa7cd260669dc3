//! What differs on other people's machines: the umask, a proxy, and the names of their images.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::{Run, Stack, docker};

#[test]
fn grafana_can_read_what_init_and_a_refresh_write_under_a_strict_umask() {
    let stack = Stack::empty();
    let dashboard = "grafana/dashboards/overview.json";
    for option in ["", "--refresh"] {
        let script = format!("umask 077; rm -rf grafana/dashboards; exec \"$0\" init {option}");
        let mut shell = stack.aim(Command::new("sh"));
        Run::of(shell.args(["-c", &script, env!("CARGO_BIN_EXE_devral")])).ok();
        for (name, mode) in [
            ("grafana/provisioning/datasources", 0o755),
            ("grafana/dashboards", 0o755),
            (dashboard, 0o644),
        ] {
            let found = stack.path(name).metadata().unwrap().permissions().mode();
            assert_eq!(found & 0o777, mode, "{name} after init {option}");
        }
    }
}

#[test]
#[ignore = "needs Docker"]
fn slow_a_drill_removes_the_images_named_after_it_and_keeps_the_users() {
    let stack = Stack::empty();
    let (own, mark) = (
        format!("{}:own", stack.name),
        format!("test={}", stack.name),
    );
    let recipe = format!("FROM devral-toolbox:0.2.0\nLABEL {mark}\nCMD [\"sleep\", \"600\"]");
    stack.write("Dockerfile", &recipe);
    let named = format!("{{build: ., image: '{own}', pull_policy: never}}");
    let services = format!("services: {{a: {{build: .}}, b: {named}}}");
    stack.write("compose.yaml", &services);
    let steps = r#"[{ check = "running", of = "a", is = 1 }]"#;
    let drill = format!("version = 1\nsteps = {steps}\nstack.files = [\"compose.yaml\"]");
    stack.write("look.toml", &drill);

    let drilled = stack.run(&["drill", "look.toml"]);
    let filter = format!("--filter=label={mark}");
    let left = docker(&["images", &filter, "--format={{.Repository}}:{{.Tag}}"]);
    docker(&["rmi", &own]);
    drilled.ok();
    assert_eq!(left.ok().stdout.trim(), own);
}

/// Compose sets these in every container when the client's configuration has `proxies`.
#[test]
#[ignore = "needs Docker"]
fn slow_the_stack_forms_beside_a_proxy_that_answers_nothing() {
    let proxy =
        "{environment: {HTTP_PROXY: 'http://127.0.0.1:9', http_proxy: 'http://127.0.0.1:9'}}";
    let services = "store-1 store-2 store-3 gate replica distributor prometheus".split(' ');
    let overrides: String = services
        .map(|name| format!("  {name}: {proxy}\n"))
        .collect();
    let stack = Stack::devral(&[], &[]);
    stack.write("compose.override.yaml", &format!("services:\n{overrides}"));
    stack.up(&[]).up(&["prometheus"]).healthy();
}
