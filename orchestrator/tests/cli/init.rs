//! `devral init`, and apps that are not ours.

use std::collections::BTreeSet;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use devral::init::{App, Pool};
use serde_json::Value;

use crate::load::{Load, post};
use crate::support::{Run, Stack, docker, eventually, http};

fn resolved(stack: &Stack) -> Value {
    stack.compose(&["config", "--format=json"]).ok().json()["services"].take()
}

fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// Every file and folder under `root`, relative to it.
fn tree(root: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    for entry in std::fs::read_dir(root).unwrap() {
        let name = PathBuf::from(entry.unwrap().file_name());
        if root.join(&name).is_dir() {
            found.extend(tree(&root.join(&name)).iter().map(|inner| name.join(inner)));
        }
        found.insert(name);
    }
    found
}

/// The members of the workspace in `root`. It fails unless the lock file is true to their manifests.
fn members(root: &Path) -> Vec<Value> {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--locked", "--offline", "--format-version=1"]);
    cargo.arg("--filter-platform=host-tuple");
    cargo.arg("--manifest-path").arg(root.join("Cargo.toml"));
    let metadata = Run::of(&mut cargo).ok().json();
    let packages = metadata["packages"].as_array().unwrap().iter();
    packages
        .filter(|package| package["source"].is_null())
        .cloned()
        .collect()
}

#[test]
fn init_overwrites_nothing_and_keeps_what_env_holds() {
    let stack = Stack::empty();
    stack.write("docker-compose.yml", "mine");
    stack
        .run(&["init"])
        .exits(1)
        .says("docker-compose.yml exists");
    assert_eq!(std::fs::read_dir(stack.folder()).unwrap().count(), 1);

    stack.run(&["init", "a", "--image=shop/web"]).ok();
    assert_eq!(
        stack
            .path("a/.env")
            .metadata()
            .unwrap()
            .permissions()
            .mode()
            & 0o077,
        0
    );
    stack.run(&["init", "a", "--image=other"]).exits(1);

    std::fs::create_dir(stack.path("b")).unwrap();
    stack.write("b/.env", "MINE=1");
    stack.run(&["init", "b", "--image=shop/web"]).ok();
    let password = stack
        .read("b/.env")
        .strip_prefix("MINE=1\nDEVRAL_APP_PASSWORD=")
        .unwrap()
        .to_owned();
    assert!(password.trim().len() == 32 && !stack.read("a/.env").contains(&password));
}

#[test]
fn a_refresh_brings_the_new_sources_and_tags_and_keeps_what_is_the_users() {
    let stack = Stack::empty();
    stack.run(&["init", "--refresh"]).exits(1).says("no stack");
    stack.run(&["init", "--image=shop/web:0.0.1"]).ok();
    let (source, dashboard, left_over) = (
        "devral/services/gate/src/main.rs",
        "grafana/dashboards/overview.json",
        "devral/services/gate/src/gone.rs",
    );
    let mut expected = vec![
        (
            "compose.yaml",
            format!("name: shop\n{}", stack.read("compose.yaml")),
        ),
        (
            "devral/compose/swarm.yaml",
            format!("# mine\n{}", stack.read("devral/compose/swarm.yaml")),
        ),
        ("grafana/dashboards/mine.json", "{}".to_owned()),
        ("drills/first.toml", "# mine".to_owned()),
        (".env", stack.read(".env")),
    ];
    let tag = concat!(":", env!("CARGO_PKG_VERSION"));
    for (file, text) in &expected {
        stack.write(file, &text.replace(tag, ":0.0.1"));
    }
    assert!(stack.read("compose.yaml").contains("devral-store:0.0.1"));
    expected.extend([source, dashboard, "devral/Cargo.lock"].map(|file| (file, stack.read(file))));
    std::fs::remove_file(stack.path("devral/Cargo.lock")).unwrap();
    for file in [source, dashboard, left_over] {
        stack.write(file, "old");
    }

    let done = stack.run(&["init", "--refresh", "--json"]).ok().json();
    for (file, text) in &expected {
        assert_eq!(&stack.read(file), text, "{file}");
    }
    assert!(!stack.path(left_over).exists() && !stack.path("devral/compose.yaml").exists());
    for file in [source, dashboard, left_over] {
        let previous = done["previous"].as_str().unwrap();
        assert_eq!(stack.read(&format!("{previous}/{file}")), "old");
    }
    stack
        .run(&["init", "--refresh"])
        .ok()
        .says("0 file(s) written and 0 removed");
}

#[test]
fn a_refresh_leaves_nothing_of_an_earlier_layout() {
    let stack = Stack::empty();
    stack.run(&["init"]).ok();
    let sources = stack.path("devral");
    let fresh = tree(&sources);

    // As release 0.1 wrote it.
    for library in ["cluster", "link", "service"] {
        let [now, then] = ["crates", "services"].map(|folder| sources.join(folder).join(library));
        std::fs::rename(now, then).unwrap();
    }
    for folder in ["crates", "bench", "orchestrator"] {
        std::fs::remove_dir_all(sources.join(folder)).unwrap();
    }
    stack.run(&["init", "--refresh"]).ok();
    assert_eq!(tree(&sources), fresh);

    let stale = [
        "devral/crates/gone/src/lib.rs",
        "devral/crates/link/src/gone.rs",
    ];
    std::fs::create_dir_all(sources.join("crates/gone/src")).unwrap();
    for file in stale {
        stack.write(file, "old");
    }
    let done = stack.run(&["init", "--refresh", "--json"]).ok().json();
    assert_eq!(done["removed"], serde_json::json!(stale));
    assert_eq!(tree(&sources), fresh);
    assert_eq!(members(&sources).len(), members(repository()).len());
}

#[test]
fn init_refuses_text_that_would_not_stay_text() {
    let stack = Stack::empty();
    stack
        .run(&["init", "--image=web\"\n    privileged: true"])
        .exits(2)
        .says("not an image's name");
    stack
        .run(&["init", "--image=web", "--ready-path=/${HOME}"])
        .exits(2)
        .says("not a path");
    stack.run(&["init", "--port=8000"]).exits(2).says("--image");
    assert_eq!(std::fs::read_dir(stack.folder()).unwrap().count(), 0);
}

#[test]
fn the_binary_carries_every_service_of_the_workspace() {
    let stack = Stack::empty();
    stack.run(&["init"]).ok();
    let names = |folder: std::path::PathBuf| {
        let mut names: Vec<_> = std::fs::read_dir(folder)
            .unwrap()
            .map(|entry| entry.unwrap().file_name())
            .collect();
        names.sort();
        names
    };
    let services = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../services");
    assert_eq!(names(stack.path("devral/services")), names(services));
    for file in [
        "Cargo.toml",
        "Cargo.lock",
        "services/store/Cargo.toml",
        "services/store/src/main.rs",
        "compose/Dockerfile",
    ] {
        assert!(stack.path("devral").join(file).is_file(), "{file}");
    }
    assert!(stack.path("grafana/dashboards/overview.json").is_file());
}

#[test]
fn the_binary_carries_every_manifest_and_all_that_a_service_is_built_from() {
    let stack = Stack::empty();
    stack.run(&["init"]).ok();
    let (sources, workspace) = (stack.path("devral"), members(repository()));
    let folder_of = |member: &Value| {
        let manifest = Path::new(member["manifest_path"].as_str().unwrap());
        let manifest = manifest.strip_prefix(repository()).unwrap();
        manifest.parent().unwrap().to_owned()
    };
    let assert_carried = |file: &Path| {
        let [carried, own] =
            [&sources, repository()].map(|root| std::fs::read(root.join(file)).ok());
        assert!(
            carried == own,
            "orchestrator/stack lacks a link to {file:?}"
        );
    };
    for member in &workspace {
        assert_carried(&folder_of(member).join("Cargo.toml"));
    }

    let is_service = |member: &&Value| folder_of(member).starts_with("services");
    let mut built: Vec<&Value> = workspace.iter().filter(is_service).collect();
    assert!(!built.is_empty());
    while let Some(member) = built.pop() {
        let folder = folder_of(member);
        let files = tree(&repository().join(&folder));
        let is_test = |file: &Path| file.starts_with("tests") || file.starts_with("fuzz");
        for file in files.iter().filter(|file| !is_test(file)) {
            assert_carried(&folder.join(file));
        }
        for used in member["dependencies"].as_array().unwrap() {
            let library = workspace.iter().find(|one| one["name"] == used["name"]);
            built.extend(library.filter(|_| used["kind"] != "dev"));
        }
    }
    assert_eq!(members(&sources).len(), workspace.len());

    // The server module is in C, and so no member.
    let module = Path::new("services/module");
    assert_carried(&module.join("Makefile"));
    let files = tree(&repository().join(module).join("src"));
    assert!(!files.is_empty());
    for file in files {
        assert_carried(&module.join("src").join(file));
    }
}

/// `App::fit` takes the replica from the overlay, so this fails when the template falls behind either file.
#[test]
fn init_writes_the_stacks_own_file_with_the_overlays_replica() {
    let [own, overlay] = ["compose.yaml", "compose/own-app.yaml"]
        .map(|file| std::fs::read_to_string(repository().join(file)).unwrap());
    let overlay = overlay.replace("# PGSSLMODE", "PGSSLMODE");
    let body = |text: &str| text.split_once("\n\n").unwrap().1.to_owned();
    let written = |arguments: &[&str]| {
        let stack = Stack::empty();
        stack.run(&[&["init"], arguments].concat()).ok();
        body(&stack.read("compose.yaml"))
    };
    let sample = body(&own)
        .replace("  context: .\n", "  context: devral\n")
        .replace("${DEVRAL_CLIENT_LIMIT:-}", "${DEVRAL_CLIENT_LIMIT:-2000}");
    // The archive is on: its overlay's entries stand where the stack has only its name.
    let archive = std::fs::read_to_string(repository().join("compose/archive.yaml")).unwrap();
    let (_, entries) = archive.split_once("    profiles: !reset []\n").unwrap();
    let (service, volumes) = entries.split_once("\nvolumes:\n").unwrap();
    let (before, stub) = sample.split_once("  archive:\n").unwrap();
    let (_, after) = stub.split_once("    profiles: [unused]\n").unwrap();
    let sample = format!("{before}  archive:\n    image: *store-image\n{service}{after}{volumes}");
    assert_eq!(written(&[]), sample);

    let pool = |variable: Option<&str>| Pool {
        size: 5,
        variable: variable.map(str::to_owned),
    };
    for (flags, pool) in [
        (&[][..], None),
        (&["--pool=5"], Some(pool(None))),
        (&["--pool=5", "--pool-variable=no"], Some(pool(Some("no")))),
    ] {
        let app = App {
            image: "1.10".to_owned(),
            port: 8000.try_into().unwrap(),
            ready_path: "/up?a=1&b".to_owned(),
            pool,
        };
        let common = ["--image=1.10", "--port=8000", "--ready-path=/up?a=1&b"];
        assert_eq!(
            written(&[&common, flags].concat()),
            app.fit(&sample, &overlay).unwrap()
        );
    }
}

#[test]
#[ignore = "needs Docker"]
fn with_an_app_the_whole_model_is_that_of_the_stack_and_its_overlay() {
    let model = |stack: &Stack, sources: &Path| {
        let config = stack.compose(&["config", "--format=json"]);
        let model = config.ok().json().to_string();
        let model = [sources, stack.folder()]
            .iter()
            .fold(model, |model, folder| {
                model.replace(folder.to_str().unwrap(), ".")
            });
        serde_json::from_str::<Value>(&model.replace(&stack.name, "project")).unwrap()
    };
    // Unquoted, YAML would take this image for a number.
    let variables = [("DEVRAL_APP_IMAGE", "1.10"), ("DEVRAL_APP_PASSWORD", "abc")];
    let (written, overlaid) = (
        Stack::empty(),
        Stack::devral(&["own-app", "archive"], &variables),
    );
    written.write(".env", "DEVRAL_APP_PASSWORD=abc\n");
    written.run(&["init", "--image=1.10"]).ok();
    let mut expected = model(&overlaid, overlaid.folder());
    expected["x-build"]["context"] = "devral".into();
    expected["services"]["gate"]["environment"]["DEVRAL_CLIENT_LIMIT"] = "2000".into();
    expected["services"]["replica"]["environment"]["PGSSLMODE"] = "disable".into();
    assert_eq!(model(&written, &written.path("devral")), expected);
}

#[test]
#[ignore = "needs Docker"]
fn init_and_the_overlay_put_the_same_app_behind_the_gate() {
    let written = Stack::empty();
    written.write(".env", "DEVRAL_APP_PASSWORD=abc\n");
    written
        .run(&["init", "--image=shop/web:1", "--port=8000"])
        .ok();
    let variables = [
        ("DEVRAL_APP_IMAGE", "shop/web:1"),
        ("DEVRAL_APP_PASSWORD", "abc"),
        ("DEVRAL_UPSTREAM", "replica:8000"),
    ];
    let (ours, mut overlaid) = (
        resolved(&written),
        resolved(&Stack::devral(&["own-app"], &variables)),
    );
    overlaid["replica"]["environment"]["PGSSLMODE"] = "disable".into();
    assert_eq!(ours["replica"], overlaid["replica"]);
    assert_eq!(
        ours["replica"]["environment"]["DATABASE_URL"],
        "postgresql://app:abc@gate:5432/app"
    );
    assert_eq!(
        ours["distributor"]["environment"],
        overlaid["distributor"]["environment"]
    );
    written.run(&["check"]).says("unknown");
    written
        .run(&[
            "-f",
            "compose.yaml",
            "-f",
            "devral/compose/witness.yaml",
            "check",
        ])
        .says("unknown");

    let pooled = Stack::empty();
    pooled
        .run(&[
            "init",
            "--image=web",
            "--pool=5",
            "--pool-variable=CONNECTIONS",
        ])
        .ok();
    assert_eq!(
        resolved(&pooled)["replica"]["environment"]["CONNECTIONS"],
        "5"
    );
    assert_eq!(
        pooled.run(&["check", "--json"]).ok().json()["databases"][0]["demand"],
        10
    );
}

/// Graphite's web app: Django under gunicorn, from Debian's packages, with an API that stores events.
#[test]
#[ignore = "needs Docker"]
fn slow_a_third_party_app_scales_without_error_and_loses_nothing_in_a_crash() {
    const IMAGE: &str = "devral-test-graphite";
    let mut build = Command::new("docker");
    build.args([
        "build",
        "--quiet",
        "--tag",
        IMAGE,
        concat!(env!("CARGO_MANIFEST_DIR"), "/tests/graphite"),
    ]);
    build.args(std::env::var("DEVRAL_BUILD_NETWORK").map(|network| format!("--network={network}")));
    build.args(
        std::env::var("DEVRAL_BASE_IMAGE").map(|base| format!("--build-arg=BASE_IMAGE={base}")),
    );
    Run::of(&mut build).ok();

    let stack = Stack::empty();
    stack
        .run(&[
            "init",
            "--image",
            IMAGE,
            "--port=8000",
            "--ready-path=/version/",
            "--pool=2",
        ])
        .ok();
    let stack = stack.up(&["gate", "store-2", "store-3"]);
    stack
        .compose(&["run", "--rm", "replica", "graphite-manage", "migrate"])
        .ok();
    let stack = stack.up(&[]);
    let address = stack.published("distributor", 8080);
    let event = |address, n| {
        post(
            address,
            "/events/",
            &format!(r#"{{"what":"event {n}","tags":[]}}"#),
            200,
        )
    };
    eventually("the app serves", || event(address, 0).ok());

    let load = Load::start(&stack, event);
    stack
        .run(&["scale", "replica", "4"])
        .ok()
        .says("gate: 8 of 2000 connections");
    stack.run(&["roll", "replica"]).ok();
    stack.run(&["scale", "replica", "2"]).ok();
    let scaled = load.finish_without_failure();

    let load = Load::start(&stack, |address, n| {
        post(
            address,
            "/events/",
            &format!(r#"{{"what":"crash {n}","tags":[]}}"#),
            200,
        )
    });
    let old = stack.healthy();
    docker(&["kill", &stack.container(&old)]).ok();
    eventually("another node serves", || {
        stack.status()["primary"]
            .as_str()
            .filter(|new| *new != old)
            .map(drop)
    });
    let answers = load.finish();
    assert!(
        answers.iter().max_by_key(|(n, _)| n).unwrap().1.is_ok(),
        "the app did not recover"
    );

    let (_, stored) = http(address, "GET", "/events/get_data?until=%2B1h", &[], "").unwrap();
    assert_eq!(stored.matches("\"event ").count(), scaled + 1);
    let acknowledged: Vec<_> = answers
        .iter()
        .filter(|(_, answer)| answer.is_ok())
        .collect();
    let lost: Vec<_> = acknowledged
        .iter()
        .filter(|(n, _)| !stored.contains(&format!("\"crash {n}\"")))
        .collect();
    assert!(lost.is_empty(), "lost: {lost:?}");
    println!(
        "{scaled} writes while scaling; {} of {} acknowledged through the crash",
        acknowledged.len(),
        answers.len()
    );
}
