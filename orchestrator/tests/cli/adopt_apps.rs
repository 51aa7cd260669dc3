//! Miniflux and a Django project, adopted as they are.

use std::process::Command;

use serde_json::{Value, json};

use crate::moving::{LOOK, OwnImage, fixtures, project};
use crate::support::{Run, Stack, docker, eventually, http};

/// Builds one of the fixtures' images. That of the older PostgreSQL needs micromamba.
fn build(folder: &str, target: Option<&str>, image: &str) {
    let context = tempfile::tempdir().unwrap();
    let copy = r#"cp "$0"/* "$1"; [ "$2" != older ] || cp "$(command -v micromamba)" "$1""#;
    let mut shell = Command::new("sh");
    shell
        .args(["-ec", copy])
        .arg(fixtures().join(folder))
        .arg(context.path());
    Run::of(shell.args(target)).ok();
    let variable = |name: &str, option: &str| {
        std::env::var(name)
            .ok()
            .map(|value| format!("{option}{value}"))
    };
    let mut build = devral_testkit::docker(&["build", "--force-rm", "--tag", image]);
    build.args(variable("DEVRAL_BASE_IMAGE", "--build-arg=BASE_IMAGE="));
    build.args(variable("DEVRAL_BUILD_NETWORK", "--network="));
    Run::of(
        build
            .args(target.map(|name| format!("--target={name}")))
            .arg(context.path()),
    )
    .ok();
}

fn call(stack: &Stack, service: &str, method: &str, path: &str, body: &str) -> Value {
    let login = [("Authorization", "Basic YWRtaW46dGVzdDEyMw==")];
    // Only the wait for the app's port is repeated.
    let (status, body) = eventually("the app answers", || {
        let port = stack.compose(&["port", service, "8080"]).stdout;
        http(port.trim().parse().ok()?, method, path, &login, body).ok()
    });
    assert!((200..300).contains(&status), "{status} {body}");
    serde_json::from_str(&body).unwrap_or_default()
}

/// `adopt` keeps it, and the project's files no longer name it.
fn remove_old_volume(stack: &Stack, name: &str) {
    docker(&["volume", "rm", &format!("{}_{name}", stack.name)]).ok();
}

/// The two commands that `adopt` prints. `requests` are the app's own, for the drill to make.
fn drill(stack: &Stack, requests: &str) {
    stack
        .run(&["drill", "drills/first.toml"])
        .exits(2)
        .says("devral backup --all");
    stack.write(
        "drills/first.toml",
        &(stack.read("drills/first.toml") + requests),
    );
    stack
        .shell("devral backup --all drills/start.tar && devral drill drills/first.toml")
        .ok();
}

#[test]
#[ignore = "needs Docker"]
fn slow_miniflux_moves_from_postgresql_13() {
    build("apps", None, "devral-test-apps");
    build("plain", Some("older"), "devral-test-postgres:older");
    let stack = project("miniflux.yaml").up(&[]);
    let _image = OwnImage::of(&stack);
    let api = |method, path, body: &str| call(&stack, "miniflux", method, path, body);
    for title in ["Zoo", "apple", "Éclair", "Banana"] {
        api(
            "POST",
            "/v1/categories",
            &json!({ "title": title }).to_string(),
        );
    }
    let at_source = |sql: &str| stack.psql_in("db", &["-Uminiflux"], sql).ok().stdout;
    at_source(
        "INSERT INTO feeds (user_id, category_id, title, feed_url, site_url) VALUES (1, 2, 'News', 'http://feed.invalid', '');
         INSERT INTO entries (user_id, feed_id, hash, published_at, changed_at, title, url, author, content, document_vectors)
         SELECT 1, 1, n, now(), now(), t, '', '', t, to_tsvector(t) FROM generate_series(1, 500) n,
            LATERAL (SELECT CASE n % 5 WHEN 0 THEN 'The running dogs' ELSE 'A cat' END) AS titles (t)",
    );
    let seen = || {
        [
            api("GET", "/v1/categories", ""),
            api("GET", "/v1/entries?search=run+dog&order=id&limit=3", ""),
        ]
    };
    let (before, data) = (seen(), at_source(LOOK));
    assert_eq!(before[1]["total"], 100);

    stack
        .run(&["adopt", "--yes"])
        .ok()
        .says("runs PostgreSQL 13")
        .says("stored as MD5");
    remove_old_volume(&stack, "miniflux-db");
    assert_eq!(seen(), before);
    let url = "postgres://miniflux:secret@127.0.0.1/miniflux";
    assert_eq!(stack.psql_in("db", &[url], LOOK).ok().stdout, data);
    assert_eq!(
        api("POST", "/v1/categories", r#"{"title": "later"}"#)["id"],
        6
    );
    drill(
        &stack,
        r#"
[[workloads]]
kind = "http"
on = "miniflux"
port = 8080
rate = 4
request = [{ path = "/v1/categories", headers = { authorization = "Basic YWRtaW46dGVzdDEyMw==" }, body = '{"title": "{value}"}' }]
read_back = "/v1/categories"
"#,
    );
}

#[test]
#[ignore = "needs Docker"]
fn slow_django_moves_with_its_worker_its_second_database_and_its_extensions() {
    build("apps", None, "devral-test-apps");
    build("plain", Some("current"), "devral-test-postgres:current");
    let stack = project("django.yaml");
    stack.write("reports.sql", "CREATE DATABASE reports");
    Run::of(
        Command::new("cp")
            .arg("-r")
            .arg(fixtures().join("site"))
            .arg(stack.folder()),
    )
    .ok();
    let stack = stack.up(&[]);
    let _image = OwnImage::of(&stack);
    let url = "postgres://postgres:secret@127.0.0.1/postgres";
    let sql = |script: &str| stack.psql_in("postgres", &[url], script).ok().stdout;
    let site = |method, body| call(&stack, "web", method, "/", body);
    let add = |name| {
        let listeners = "SELECT count(*) FROM pg_stat_activity WHERE query = 'LISTEN places'";
        eventually("the worker listens", || {
            (sql(listeners) == "1\n").then_some(())
        });
        site("POST", name);
        eventually("the worker's copy", || {
            site("GET", "")["reported"]
                .as_array()?
                .contains(&json!(name))
                .then_some(())
        });
    };
    ["Zoo", "apple", "Éclairs", "Banana"]
        .into_iter()
        .for_each(add);
    let before = (site("GET", ""), sql(LOOK));
    assert_eq!(
        before.0["name"],
        json!(["apple", "Banana", "Éclairs", "Zoo"])
    );

    stack
        .run(&["adopt", "--yes"])
        .ok()
        .says("Stop its clients: web, worker");
    remove_old_volume(&stack, "data");
    assert_eq!((site("GET", ""), sql(LOOK)), before);
    add("later");
    let tests = ["python3", "-m", "django", "test", "--noinput"];
    docker(&[&["exec", &stack.container("web")], &tests[..]].concat())
        .ok()
        .says("Ran 1 test");
    // The role app is no superuser, and its migrations create both extensions all the same.
    let password = stack.run(&["password", "app"]).ok().stdout;
    let as_app = [
        "exec",
        "-ePGUSER=app",
        &format!("-ePGPASSWORD={}", password.trim()),
        &stack.container("web"),
    ];
    docker(&[&as_app, &tests[..]].concat())
        .ok()
        .says("Ran 1 test");
    drill(
        &stack,
        r#"
[[workloads]]
kind = "http"
on = "web"
port = 8080
rate = 10
request = [{ path = "/", body = "{value}" }]
read_back = "/names"
"#,
    );
}
