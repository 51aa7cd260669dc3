use std::time::Duration;

use bollard::models::{ContainerInspectResponse, ContainerSummary};
use devral_budget::Budget;
use serde_json::json;

use super::*;
use crate::docker::engine::label;
use crate::ops::scale::Condition;

/// `web-1`, whose id is `abc`, and one other container.
struct Scene {
    web: Value,
    other: Value,
    /// As Docker inspects the other.
    details: Value,
    steps: Vec<Step>,
    renews: bool,
    force: bool,
}

fn roll() -> Scene {
    let old = || "web-1".to_owned();
    Scene {
        web: json!({}),
        other: json!({}),
        details: json!({}),
        steps: vec![Step::Start, Step::Stop(old()), Step::Remove(old())],
        renews: true,
        force: false,
    }
}

fn container(service: &str, id: &str, state: &str, part: &Value) -> Container {
    let mut listed = json!({
        "Id": id,
        "Names": [format!("/{service}-1")],
        "State": state,
        "Labels": { label::SERVICE: service },
        "Mounts": [{ "Destination": "/static", "Name": "f".repeat(64) }],
        "NetworkSettings": { "Networks": { "default": { "IPAddress": "192.0.2.1" } } },
    });
    if part.is_string() {
        listed["Labels"][label::PART] = part.clone();
    }
    Container::from(serde_json::from_value::<ContainerSummary>(listed).unwrap())
}

impl Scene {
    fn foresee(&self) -> Result<String, String> {
        let state: &str = self.details["State"]["Status"]
            .as_str()
            .unwrap_or("running");
        let survey = Survey {
            members: vec![Member {
                container: container("web", "abc", "running", &Value::Null),
                details: ContainerInspectResponse::default(),
                condition: Condition::Ready,
                budget: Budget::default(),
            }],
            neighbours: vec![Neighbour {
                container: container("other", "def", state, &self.other["labels"][label::PART]),
                details: serde_json::from_value(self.details.clone()).unwrap(),
            }],
            budget: Budget::default(),
        };
        let request = Request {
            service: "web".into(),
            count: None,
            pool: None,
            cpus: None,
            memory: None,
            fit: false,
            force: self.force,
            stop_first: false,
            dry_run: false,
            timeout: Duration::ZERO,
        };
        let fallout = Fallout {
            request: &request,
            config: &Config(json!({ "services": { "web": self.web, "other": self.other } })),
            survey: &survey,
            steps: &self.steps,
            renews: self.renews,
            behind_distributor: false,
        };
        fallout.foresee().map(|warnings| warnings.join("\n"))
    }

    #[track_caller]
    fn warns(&self, text: &str) {
        let said: String = self.foresee().unwrap();
        assert!(said.contains(text), "{said:?}");
    }

    #[track_caller]
    fn is_quiet(&self) {
        assert_eq!(self.foresee().unwrap(), "");
    }
}

#[test]
fn a_guest_in_any_namespace_stops_a_roll_but_not_a_forced_one_or_a_scaling_down() {
    for (key, host) in [
        ("NetworkMode", "abc"),
        ("PidMode", "web-1"),
        ("IpcMode", "abc"),
    ] {
        let mut scene = roll();
        scene.details = json!({ "HostConfig": { key: format!("container:{host}") } });
        assert!(scene.foresee().unwrap_err().starts_with("other shares the"));
        scene.force = true;
        scene.warns("--force-recreate --no-deps other");
        (scene.force, scene.steps) = (false, roll().steps.split_off(1));
        scene.warns("would be cut off");
        scene.steps = vec![Step::Start];
        scene.is_quiet();
    }
}

#[test]
fn a_guest_that_has_stopped_or_has_another_host_is_no_obstacle() {
    let mut scene = roll();
    scene.details = json!({ "HostConfig": { "NetworkMode": "container:xyz" } });
    scene.is_quiet();
    scene.details["HostConfig"]["NetworkMode"] = json!("container:abc");
    scene.details["State"]["Status"] = json!("exited");
    scene.is_quiet();
}

#[test]
fn a_borrower_of_anonymous_volumes_is_named() {
    let mut scene = roll();
    scene.details = json!({ "HostConfig": { "VolumesFrom": ["abc:ro"] } });
    scene.warns("other will keep the anonymous volumes of web-1");
}

#[test]
fn dependents_and_static_proxies_may_keep_an_address_unless_it_is_fixed_or_they_are_devrals() {
    let warning = "other may keep the old address of web";
    let mut scene = roll();
    scene.is_quiet();
    for settings in [
        json!({ "Image": "haproxy:3" }),
        json!({ "Cmd": ["/sbin/nginx"] }),
    ] {
        scene.details = json!({ "Config": settings });
        scene.warns(warning);
    }
    (scene.details, scene.other) = (json!({}), json!({ "depends_on": { "web": {} } }));
    scene.warns(warning);
    scene.web = json!({ "networks": { "default": { "ipv4_address": "192.0.2.1" } } });
    scene.is_quiet();
    scene.web = json!({});
    scene.other["labels"] = json!({ label::PART: "distributor" });
    scene.is_quiet();
}

#[test]
fn a_job_is_named_unless_it_has_succeeded_and_the_replicas_stay_alike() {
    let mut scene = roll();
    let need = json!({ "condition": "service_completed_successfully" });
    scene.web = json!({ "depends_on": { "other": need } });
    scene.details = json!({ "State": { "Status": "exited", "ExitCode": 0 } });
    scene.warns("devral does not run other");
    (scene.renews, scene.steps) = (false, vec![Step::Start]);
    scene.is_quiet();
    scene.details["State"]["ExitCode"] = json!(1);
    scene.warns("devral does not run other");
}

#[test]
fn a_dependency_that_is_down_is_named_unless_it_is_optional() {
    let mut scene = roll();
    scene.web = json!({ "depends_on": { "other": { "condition": "service_started" } } });
    scene.is_quiet();
    scene.details = json!({ "State": { "Status": "exited" } });
    scene.warns("web depends on other, which is not running");
    scene.web["depends_on"]["other"]["required"] = json!(false);
    scene.is_quiet();
}

#[test]
fn hooks_and_a_shared_network_are_named() {
    let mut scene = roll();
    for (key, value, warning) in [
        ("post_start", json!([{}]), "post_start hooks"),
        ("pre_stop", json!([{}]), "pre_stop hooks"),
        ("network_mode", json!("host"), "--stop-first"),
        ("network_mode", json!("service:other"), "--stop-first"),
    ] {
        scene.web = json!({ key: value });
        scene.warns(warning);
    }
    scene.web = json!({ "network_mode": "bridge" });
    scene.is_quiet();
}
