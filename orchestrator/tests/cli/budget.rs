//! `devral check` on files as Compose resolves them. The budget crate tests each kind of project.

use serde_json::json;

use crate::support::Stack;

const TUNED: &str = r#"
services:
  pg:
    image: postgres:17
    command: postgres -c config_file=/etc/pg/main.conf
    volumes: ["./pg:/etc/pg:ro"]
  api:
    image: library-api
    scale: 2
    environment: {DATABASE_URL_FILE: /run/secrets/address}
    secrets: [address]
    configs: [{source: gunicorn, target: /etc/gunicorn.py}]
    command: gunicorn -c /etc/gunicorn.py books:app
secrets:
  address: {file: ./address}
configs:
  gunicorn: {content: "workers = 3"}
"#;

#[test]
#[ignore = "needs Docker"]
fn check_reads_mounts_configs_and_secrets_and_says_what_it_could_not_read() {
    let stack = Stack::plain(TUNED);
    std::fs::create_dir(stack.path("pg")).unwrap();
    stack.write(
        "address",
        "\u{feff}postgres://api:hunter2@pg/books?pool=7\r\n",
    );
    stack.write("pg/main.conf", "\u{feff}max_connections = 45\r\n");
    let fitted = stack.run(&["check"]).ok().says("Demand is 42 of 42");
    assert!(!format!("{fitted:?}").contains("hunter2"));

    stack.write("pg/main.conf", &"#\n".repeat(3 << 20));
    stack
        .run(&["check"])
        .exits(1)
        .says("pg: /etc/pg/main.conf was not read: it is over 4 MiB")
        .says("needs 45 or more")
        .says(r#"labels: {devral.max-connections: "N"}"#);

    std::fs::remove_file(stack.path("pg/main.conf")).unwrap();
    nix::unistd::mkfifo(&stack.path("pg/main.conf"), nix::sys::stat::Mode::S_IRWXU).unwrap();
    stack.run(&["check"]).exits(1).says("no regular file");
}

#[test]
#[ignore = "needs Docker"]
fn check_shows_what_it_assumed_and_how_large_a_missing_pool_may_be() {
    let stack = Stack::plain(
        r#"
services:
  pg: {image: "postgres:17"}
  feeds: {image: miniflux/miniflux, environment: {DATABASE_URL: "postgres://pg/feeds"}}
  own: {image: own, scale: 2, depends_on: [pg]}
  site: {image: site}
"#,
    );
    stack
        .run(&["check"])
        .exits(1)
        .says("20 (assumed: Miniflux)")
        .says("own does not state its pool. Up to 38 fits.")
        .says("No sign of a database was found in: site.");
    let report = stack.run(&["check", "--json"]).json();
    assert_eq!(report["databases"][0]["clients"][0]["assumed"], true);
    assert_eq!(
        report["databases"][0]["gaps"],
        json!([{"service": "own", "label": "devral.pool-size", "bound": 38}])
    );
    assert_eq!(report["notes"][0]["kind"], "assumed");
}
