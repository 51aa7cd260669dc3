//! The dashboards and alerts, against their provisioning and a real Prometheus.
#![cfg(test)]

use std::collections::BTreeSet;
use std::net::SocketAddr;
use std::time::{SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::support::{Stack, docker, eventually, http};

const DASHBOARDS: [&str; 3] = ["overview", "scaling", "failover"];
/// These come with Grafana, and the stack installs no plugin.
const PANEL_TYPES: [&str; 4] = ["bargauge", "stat", "state-timeline", "timeseries"];

fn dashboard(stack: &Stack, name: &str) -> Value {
    serde_json::from_str(&stack.read(&format!("grafana/dashboards/{name}.json"))).unwrap()
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().unwrap().iter()
}

/// Every target of every panel, and every annotation.
fn queries(dashboard: &Value) -> impl Iterator<Item = &Value> {
    let targets = items(&dashboard["panels"]).flat_map(|panel| items(&panel["targets"]));
    targets.chain(items(&dashboard["annotations"]["list"]))
}

/// The values that follow `key` in a YAML file.
fn stated<'a>(yaml: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    yaml.lines()
        .filter_map(move |line| line.trim().strip_prefix(key))
}

#[test]
fn dashboards_match_the_provisioning() {
    let stack = Stack::devral(&[], &[]);
    let source = stack.read("grafana/provisioning/datasources/prometheus.yaml");
    let source =
        json!({"type": stated(&source, "type: ").next(), "uid": stated(&source, "uid: ").next()});
    let provider = stack.read("grafana/provisioning/dashboards/devral.yaml");
    let folder = stated(&provider, "path: ").next().unwrap();
    assert!(
        stack
            .read("compose.yaml")
            .contains(&format!("./grafana/dashboards:{folder}:ro"))
    );
    assert!(
        stack
            .read("compose.yaml")
            .contains(&format!("{folder}/overview.json"))
    );

    for name in DASHBOARDS {
        let dashboard = dashboard(&stack, name);
        assert_eq!(dashboard["schemaVersion"], 42);
        assert_eq!(dashboard["uid"], format!("devral-{name}"));
        let mut ids = BTreeSet::new();
        for panel in items(&dashboard["panels"]) {
            assert!(
                PANEL_TYPES.contains(&panel["type"].as_str().unwrap()),
                "{panel}"
            );
            assert_eq!(
                panel["description"].as_str().unwrap().lines().count(),
                1,
                "{panel}"
            );
            assert!(
                panel["fieldConfig"]["defaults"]["unit"].is_string(),
                "{panel}"
            );
            assert!(ids.insert(panel["id"].as_u64()), "{panel}");
        }
        for part in items(&dashboard["panels"]).chain(queries(&dashboard)) {
            assert_eq!(part["datasource"], source);
        }
    }
}

#[test]
fn every_alert_has_a_test_and_a_runbook_entry() {
    let stack = Stack::devral(&[], &[]);
    let rules = stack.read("compose/prometheus/alerts.yml");
    let tests = stack.read("compose/prometheus/alerts.test.yml");
    let runbook =
        std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/runbook.md"))
            .unwrap();
    let links: Vec<_> = stated(&rules, "runbook_url: ").collect();
    assert!(!links.is_empty());
    for (index, alert) in stated(&rules, "- alert: ").enumerate() {
        assert_eq!(
            links[index],
            format!("docs/runbook.md#{}", alert.to_lowercase())
        );
        assert!(
            stated(&runbook, "### ").any(|heading| heading == alert),
            "{alert}"
        );
        assert!(
            stated(&tests, "- alertname: ").any(|name| name == alert),
            "{alert}"
        );
    }
}

/// The series of a query that hold a number, as Grafana would ask for them.
pub fn series(prometheus: SocketAddr, expression: &str, instant: bool) -> Vec<Value> {
    let expression = expression
        .replace("$__rate_interval", "8s")
        .replace("$__interval", "2s")
        .replace("$__range", "15m");
    let now = SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs();
    let mut form = url::form_urlencoded::Serializer::new(String::new());
    form.extend_pairs([
        ("query", expression),
        ("start", (now - 900).to_string()),
        ("end", now.to_string()),
        ("step", "2".to_owned()),
    ]);
    let path = if instant { "query" } else { "query_range" };
    let (status, body) = http(
        prometheus,
        "GET",
        &format!("/api/v1/{path}?{}", form.finish()),
        &[],
        "",
    )
    .unwrap();
    assert_eq!(status, 200, "{body}");
    let answer: Value = serde_json::from_str(&body).unwrap();
    let has_number = |series: &&Value| match instant {
        true => series["value"][1] != "NaN",
        false => items(&series["values"]).any(|point| point[1] != "NaN"),
    };
    items(&answer["data"]["result"])
        .filter(has_number)
        .cloned()
        .collect()
}

#[test]
#[ignore = "needs Docker"]
fn every_panel_has_data_after_a_scale_and_a_takeover() {
    let services = ["distributor", "store-2", "store-3", "archive", "prometheus"];
    let stack = Stack::devral(&["archive"], &[]).up(&services);
    let (web, prometheus) = (
        stack.published("distributor", 8080),
        stack.published("prometheus", 9090),
    );
    let mut book = 0;
    let mut wait_for = |expression: &str, instant| {
        eventually(expression, || {
            book += 1;
            let loan = json!({"book_id": book, "member_id": 1, "branch_id": 1}).to_string();
            http(
                web,
                "POST",
                "/loans",
                &[("Content-Type", "application/json")],
                &loan,
            )
            .unwrap();
            series(prometheus, expression, instant).pop()
        })
    };

    stack.run(&["scale", "replica", "3"]).ok();
    wait_for("sum(up) == 8 and sum(devral_replica_pool_size) == 24", true);
    wait_for("absent(up == 0)", true);
    wait_for("devral_gate_connections == 24", true);
    let budget = stack.run(&["check", "--live", "--json"]).ok().json();
    assert_eq!(budget["databases"][0]["open"], json!({"replica": 24}));
    let primary = wait_for(r#"devral_store_role{role="primary"} == 1"#, true);
    wait_for(r#"absent(ALERTS{alertstate="firing"})"#, true);
    let primary = primary["metric"]["instance"].as_str().unwrap();
    docker(&["kill", &stack.container(primary)]).ok();
    wait_for(
        &format!(r#"devral_store_role{{role="primary", instance!="{primary}"}} == 1"#),
        true,
    );
    wait_for("increase(devral_gate_outage_seconds_sum[15m]) > 0", true);
    wait_for(
        r#"sum(devral_gate_takeover_sessions_total{outcome="moved"}) > 0"#,
        true,
    );
    wait_for(r#"ALERTS{alertname="NoSpareVoter"}"#, true);

    stack.await_archive();
    stack.run(&["archive", "verify"]).ok();

    for name in DASHBOARDS {
        for query in queries(&dashboard(&stack, name)) {
            wait_for(query["expr"].as_str().unwrap(), query["instant"] == true);
        }
    }
    // A rule over a misspelt metric would never fire.
    let rules = stack.read("compose/prometheus/alerts.yml");
    let words = stated(&rules, "expr: ")
        .flat_map(|rule| rule.split(|c: char| !c.is_alphanumeric() && c != '_'));
    for metric in words.filter(|word| word.starts_with("devral_")) {
        wait_for(metric, true);
    }
}

#[test]
#[ignore = "needs Docker"]
fn the_alert_rules_pass_their_tests() {
    let promtool = |arguments: &[&str]| {
        let container = [
            "run",
            "--rm",
            "--network=none",
            "--workdir=/etc/prometheus",
            "--entrypoint=promtool",
        ];
        docker(&[&container[..], &["devral-prometheus:0.2.0"], arguments].concat())
            .ok()
            .says("SUCCESS");
    };
    promtool(&["check", "config", "prometheus.yml"]);
    promtool(&["test", "rules", "alerts.test.yml"]);
}
