//! Numbers and addresses in mounted files.

use devral_budget::Verdict::{Exceeds, Fits, Unknown};
use serde_json::{Value, json};

use crate::support::{Files, LOCKED, beside_pg, bind, read, read_project, said, sum, volume};

fn usable(command: &[&str], mount: Value, files: Files) -> Option<u64> {
    let pg = json!({"image": "postgres", "command": command, "volumes": [mount]});
    let app = json!({"environment": {"URL": "postgres://pg/x?pool=1"}});
    sum(&read(json!({"pg": pg, "app": app}), files)).0
}

#[test]
fn the_limit_is_read_from_the_file_that_the_server_loads() {
    for (text, expected) in [
        (
            "#max_connections = 100\nmax_connections = 250  # for the sale\n",
            Some(247),
        ),
        (
            "max_connections=10\r\nMAX_CONNECTIONS '60'\r\nreserved_connections\t=\t7\r\n",
            Some(50),
        ),
        ("shared_buffers = 1GB", Some(97)),
        ("max_connections = 10\ninclude 'more/b.conf'", Some(77)),
        (
            "include_dir = 'more'\ninclude_if_exists 'none.conf'",
            Some(77),
        ),
        ("max_connections = 10\ninclude '/in/the/image.conf'", None),
        ("include 'main.conf'\ninclude 'main.conf'", None),
        ("max_connections = many", None),
        (LOCKED, None),
    ] {
        let files = [
            ("/p/main.conf", text),
            ("/p/more/b.conf", "max_connections = 80"),
            ("/p/more/a.conf", "max_connections = 70"),
        ];
        let command = ["-c", "config_file=/etc/pg/main.conf"];
        assert_eq!(
            usable(&command, bind("/p", "/etc/pg"), &files),
            expected,
            "{text}"
        );
    }
}

#[test]
fn a_file_that_nothing_in_sight_loads_must_not_bear_on_the_limit() {
    let with = |text| {
        usable(
            &[],
            bind("/p/a.conf", "/etc/postgresql/postgresql.conf"),
            &[("/p/a.conf", text)],
        )
    };
    assert_eq!(with("work_mem = 8MB"), Some(97));
    assert_eq!(with("max_connections = 500"), None);
}

#[test]
fn a_data_folder_counts_only_if_it_is_open() {
    let data = || bind("/p/data", "/var/lib/postgresql/data");
    let files = [
        ("/p/data/postgresql.conf", "max_connections = 100"),
        ("/p/data/postgresql.auto.conf", "max_connections = '23'"),
    ];
    assert_eq!(usable(&[], data(), &files), Some(20));
    assert_eq!(usable(&[], data(), &[("/p/data", LOCKED)]), Some(97));
}

#[test]
fn an_init_script_sets_the_limit_or_puts_it_in_doubt() {
    let scripts = || bind("/p", "/docker-entrypoint-initdb.d");
    for (path, text, expected) in [
        (
            "/p/a.sql",
            "CREATE TABLE t ();\nalter system\n  set max_connections to '25';",
            Some(22),
        ),
        (
            "/p/a.sh",
            "psql -c \"ALTER SYSTEM SET max_connections=25\"",
            Some(22),
        ),
        (
            "/p/a.sql",
            "-- ALTER SYSTEM SET max_connections = 500;\nSHOW max_connections;",
            Some(97),
        ),
        (
            "/p/a.sql",
            "/* ALTER SYSTEM SET max_connections = 500; */",
            Some(97),
        ),
        (
            "/p/a.sql",
            "SELECT 1; -- ALTER SYSTEM SET max_connections = 500;",
            Some(97),
        ),
        (
            "/p/a.sql",
            "ALTER SYSTEM SET max_connections = 500;\nALTER SYSTEM RESET ALL;",
            None,
        ),
        (
            "/p/README",
            "ALTER SYSTEM SET max_connections = 5",
            Some(97),
        ),
        (
            "/p/a.sh",
            "psql -c \"ALTER SYSTEM SET max_connections = $N\"",
            None,
        ),
        ("/p/a.sh", "cat /extra >> \"$PGDATA/postgresql.conf\"", None),
        ("/p/a.sql", "CREATE ROLE app CONNECTION LIMIT 5;", None),
        ("/p/a.sql.gz", "", None),
        ("/p/a.sql", LOCKED, None),
    ] {
        assert_eq!(usable(&[], scripts(), &[(path, text)]), expected, "{text}");
    }
    let lowered = [("/p/a.sql", "ALTER SYSTEM SET max_connections = 25;")];
    assert_eq!(usable(&["-N", "53"], scripts(), &lowered), Some(50));
    assert_eq!(
        usable(&[], volume("v", "/docker-entrypoint-initdb.d"), &[]),
        None
    );
}

#[test]
fn processes_are_read_from_a_launchers_file() {
    for (command, name, text, expected) in [
        (
            "gunicorn -c /srv/g.py a:b",
            "g.py",
            "bind = ':80'\nworkers = 11",
            (110, Exceeds),
        ),
        (
            "gunicorn a:b",
            "gunicorn.conf.py",
            "workers = int(os.getenv('N', 2))",
            (40, Fits),
        ),
        ("", "gunicorn.conf.py", "workers = 6", (60, Fits)),
        (
            "gunicorn -c g.py a:b",
            "g.py",
            "workers = cpu_count() * 2 + 1",
            (10, Unknown),
        ),
        (
            "gunicorn -c g.py a:b",
            "g.py",
            "workers = int(\n  9\n)",
            (10, Unknown),
        ),
        ("gunicorn -c g.py a:b", "g.py", "timeout = 5", (10, Fits)),
        (
            "gunicorn -c g.py -w 2 a:b",
            "g.py",
            "workers = 11",
            (20, Fits),
        ),
        ("gunicorn -c /in/image.py a:b", "g.py", "", (10, Unknown)),
        (
            "puma",
            "config/puma.rb",
            "workers ENV.fetch(\"UNSET\") { 3 }",
            (30, Fits),
        ),
        ("uwsgi u.ini", "u.ini", "[uwsgi]\nprocesses = 5", (50, Fits)),
        (
            "./start.sh",
            "start.sh",
            "#!/bin/sh\r\nexec uvicorn \\\r\n  --workers ${N:-2} a:b\r\n",
            (40, Fits),
        ),
        ("./start.sh", "start.sh", LOCKED, (10, Unknown)),
    ] {
        let app = json!({
            "command": ["sh", "-c", command], "working_dir": "/srv", "volumes": [bind("/p", "/srv")],
            "environment": {"DB_HOST": "pg", "DB_POOL": "10", "N": "4"},
        });
        assert_eq!(
            beside_pg(&app, &[(&format!("/p/{name}"), text)]),
            expected,
            "{command} {text}"
        );
    }
}

#[test]
fn an_address_in_a_secret_is_followed_and_never_shown() {
    let project = json!({
        "services": {
            "pg": {"image": "postgres"},
            "app": {"scale": 3, "secrets": [{"source": "dsn"}], "environment": {"DB_URL_FILE": "/run/secrets/dsn", "DB_POOL": "33"}},
        },
        "secrets": {"dsn": {"file": "/p/dsn"}},
    });
    let reading = read_project(
        project.clone(),
        &[("/p/dsn", "postgres://u:hunter2@pg/x\n")],
    );
    assert_eq!(sum(&reading), (Some(97), 99, Exceeds));
    assert!(!format!("{reading:?}").contains("hunter2"));
    let reading = read_project(project, &[]);
    assert_eq!(sum(&reading), (Some(97), 0, Unknown));
    assert!(said(&reading).contains("/run/secrets/dsn was not read: it is not on this host"));
}

#[test]
fn an_apps_own_file_gives_its_address_and_pools() {
    for (name, text, expected) in [
        (
            "a.yml",
            "db:\n  host: pg\n  pool:\n    min: 1\n    max: 12 # enough\nredis:\n  pool: 50",
            (12, Fits),
        ),
        (
            "a.yml",
            "db: {host: pg, pool: {min: 1, max: 12}}",
            (12, Fits),
        ),
        (
            "a.toml",
            "[database]\nurl = \"postgres://pg/x\"\nmax_connections = 12\n[http]\nmax_connections = 900",
            (12, Fits),
        ),
        (
            "a.json",
            r#"{"ConnectionStrings":{"Main":"Host=pg;Database=x;Maximum Pool Size=12"}}"#,
            (12, Fits),
        ),
        (
            "a.properties",
            "spring.datasource.url=jdbc:postgresql://pg/x\nspring.datasource.hikari.maximum-pool-size=${UNSET:12}",
            (12, Fits),
        ),
        ("a.env", "export DB_HOST='pg'\nDB_POOL=\"12\"", (12, Fits)),
        (
            "database.yml",
            "default: &d\n  host: pg\n  pool: <%= ENV.fetch(\"UNSET\") { 6 } %>\ntest:\n  pool: 50\nproduction:\n  primary:\n    <<: *d\n    database: a\n  queue:\n    <<: *d\n    database: b",
            (12, Fits),
        ),
        (
            "a.py",
            "DB_HOST = 'pg'\nDB_POOL = 12\nother = create_engine(url, pool_size=90)",
            (12, Unknown),
        ),
    ] {
        let app = json!({"volumes": [bind("/p/file", &format!("/etc/{name}"))]});
        assert_eq!(beside_pg(&app, &[("/p/file", text)]), expected, "{text}");
    }
}

#[test]
fn settings_that_cannot_be_read_may_hide_a_pool_until_a_label_says() {
    for mount in [bind("/p/app.yml", "/app.yml"), volume("v", "/app/config")] {
        let mut app = json!({"volumes": [mount], "environment": {"DB_HOST": "pg", "DB_POOL": "5"}});
        assert_eq!(beside_pg(&app, &[("/p/app.yml", LOCKED)]), (5, Unknown));
        assert_eq!(
            beside_pg(&app, &[("/p/app.yml", &"host: h\n".repeat(2000))]),
            (5, Unknown)
        );
        app["labels"] = json!({"devral.pool-size": "6"});
        assert_eq!(beside_pg(&app, &[("/p/app.yml", LOCKED)]), (6, Fits));
    }
}

#[test]
fn a_poolers_file_wins_over_its_variables() {
    let services = json!({
        "pg": {"image": "postgres"},
        "bouncer": {"image": "edoburu/pgbouncer", "depends_on": {"pg": {}}, "environment": {"DEFAULT_POOL_SIZE": "1"}, "volumes": [bind("/p", "/etc/pgbouncer")]},
        "app": {"environment": {"URL": "postgres://u@bouncer/x"}},
    });
    for (text, demand, verdict) in [
        (
            "[databases]\n* = host=pg\n[pgbouncer]\ndefault_pool_size = 30\n;reserve_pool_size = 9",
            30,
            Fits,
        ),
        (
            "[databases]\nx = host=pg pool_size=99\n[pgbouncer]\nlisten_port = 5432",
            99,
            Exceeds,
        ),
        (
            "[databases]\nx = host=pg\n[pgbouncer]\nlisten_port = 5432",
            20,
            Fits,
        ),
        (LOCKED, 0, Unknown),
    ] {
        let reading = read(services.clone(), &[("/p/pgbouncer.ini", text)]);
        assert_eq!(sum(&reading), (Some(97), demand, verdict), "{text}");
    }
}
