//! What works on the official image works here.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::PermissionsExt;

use crate::support::{Stack, docker, eventually};

const SETTINGS: &str = "SELECT json_object_agg(lower(name), setting) FROM pg_settings";

#[test]
#[ignore = "needs Docker"]
fn a_new_cluster_is_a_stock_one_but_for_the_documented_settings_and_runs_init_scripts_once() {
    let stack = Stack::devral(&["one-node"], &[("DEVRAL_INIT_SCRIPTS", "./init")]);
    std::fs::create_dir(stack.path("init")).unwrap();
    stack.write(
        "init/1.sql",
        "\u{feff}CREATE EXTENSION dblink;\r\nCREATE TABLE runs AS SELECT 1 AS n;\r\n",
    );
    stack.write(
        "init/2.sh",
        "psql -U \"$POSTGRES_USER\" -d \"$POSTGRES_DB\" -c 'CREATE DATABASE second'\r\nexit 0\r\n",
    );
    stack.write("init/3.sql", "INSERT INTO runs VALUES (3); SELECT 1 / 0;");
    stack.write("init/notes.txt", "");
    let stack = stack.create(&["store-1"]);
    stack.compose(&["start", "store-1"]).ok();
    eventually("status to name the script", || {
        stack
            .run(&["status"])
            .stdout
            .contains("3.sql failed")
            .then_some(())
    });
    std::fs::remove_file(stack.path("init/3.sql")).unwrap();
    stack
        .shell("echo 'INSERT INTO runs VALUES (4)' | gzip > 4.sql.gz; mv 4.sql.gz init/")
        .ok();
    let stack = stack.up(&["gate"]);
    stack.compose(&["restart", "store-1"]).ok();
    let as_app = |sql: &str| stack.as_app(sql).ok().stdout.trim().to_owned();
    stack.healthy();
    assert_eq!(
        as_app("SELECT array_agg(n), current_setting('is_superuser') FROM runs"),
        "{1,4}|off"
    );
    stack
        .run(&["url", "--database=second", "--user=a b"])
        .ok()
        .says("://a%20b@127.0.0.1:")
        .says("/second?sslmode=disable");

    assert_eq!(
        as_app(
            "SELECT to_tsvector('english', 'The running dogs') @@ plainto_tsquery('running dogs')"
        ),
        "t"
    );
    let sorted =
        "SELECT array_agg(w ORDER BY w) FROM unnest('{Zoo,Éclair,apple,Banana}'::text[]) w";
    assert_eq!(as_app(sorted), "{apple,Banana,Éclair,Zoo}");
    as_app(
        "SET timezone = 'Asia/Calcutta'; SET timezone = 'US/Eastern'; SET timezone = 'Europe/Kiev'",
    );
    as_app(
        "CREATE EXTENSION vector; CREATE EXTENSION pg_stat_statements; CREATE EXTENSION pg_trgm",
    );
    stack
        .as_app("CREATE EXTENSION file_fdw")
        .exits(1)
        .says("permission denied");
    as_app("CREATE DATABASE test_app");
    as_app(r"\connect postgres");
    let denied = stack.run(&[
        "psql",
        "-d",
        "postgres",
        "-U",
        "app",
        "--",
        "-c",
        "TABLE devral.reign",
    ]);
    denied.exits(1).says("permission denied");

    let stock = format!(
        "export LANG=en_US.UTF-8 PGDATA=/tmp/stock; initdb -N -U postgres >&2; pg_ctl start -o '-k /tmp' -l /tmp/stock.log >&2
         psql -XAtc \"{SETTINGS}\"; pg_ctl stop -m immediate >&2"
    );
    let image = concat!("devral-store:", env!("CARGO_PKG_VERSION"));
    let stock = docker(&[
        "run",
        "--rm",
        "--network=none",
        image,
        "bash",
        "-ec",
        &stock,
    ])
    .ok()
    .stdout;
    let [stock, ours]: [BTreeMap<String, String>; 2] =
        [stock, stack.psql("app", SETTINGS)].map(|json| serde_json::from_str(&json).unwrap());
    let differing = ours
        .keys()
        .filter(|name| stock.get(*name) != ours.get(*name));
    let differing: BTreeSet<&str> = differing.map(String::as_str).collect();
    let page = include_str!("../../../docs/postgres.md");
    let table = page
        .split("## Settings that differ")
        .nth(1)
        .unwrap()
        .split("\n## ")
        .next()
        .unwrap();
    let first_cells = table
        .lines()
        .filter_map(|line| line.strip_prefix("| `")?.split(" | ").next());
    let explained = first_cells
        .flat_map(|cell| cell.split("`, `"))
        .map(|entry| entry.split(['=', '`']).next().unwrap());
    let explained: BTreeSet<&str> = explained.collect();
    assert!(differing.contains("jit"));
    assert_eq!(&differing - &explained, BTreeSet::new());
}

#[test]
#[ignore = "needs Docker"]
fn a_node_names_the_cure_for_a_wrong_locale_and_for_a_folder_that_is_not_its_own() {
    let stack = Stack::devral(&["one-node"], &[]).create(&["store-1"]);
    let start = |option: &str| stack.compose(&["run", "--rm", option, "store-1"]).exits(1);
    start("--env=DEVRAL_LOCALE=english").says("such as en_US.UTF-8");
    std::fs::create_dir(stack.path("data")).unwrap();
    std::fs::set_permissions(stack.path("data"), PermissionsExt::from_mode(0o755)).unwrap();
    start(&format!(
        "--volume={}:/var/lib/devral",
        stack.path("data").display()
    ))
    .says("chown -R 10001:10001");
}
