use devral_budget::Verdict::{self, Exceeds, Fits, Unknown};
use devral_budget::{Budget, Error, Uncounted};
use serde_json::{Value, json};

fn read(services: Value) -> Result<Budget, Error> {
    Budget::from_compose(&json!({"services": services}).to_string())
}

fn only(services: Value) -> (u64, Verdict) {
    let budget = read(services).unwrap();
    assert_eq!(budget.databases.len(), 1, "{budget:?}");
    (budget.databases[0].demand(), budget.databases[0].verdict())
}

fn beside_postgres(app: Value) -> (u64, Verdict) {
    only(json!({"app": app, "pg": {
        "image": "postgres:17",
        "container_name": "shop-pg",
        "networks": {"default": {"aliases": ["sql"]}, "other": null},
        "ports": [{"target": 5432, "published": "15432"}],
    }}))
}

#[test]
fn pools_are_found_under_each_spelling() {
    for (environment, demand) in [
        (json!({"URL": "ecto://u:p@pg/shop", "POOL_SIZE": "12"}), 12),
        (
            json!({"PGHOST": "pg", "RAILS_MAX_THREADS": "5", "WEB_CONCURRENCY": "4"}),
            20,
        ),
        (
            json!({"PGHOST": "pg", "RAILS_MAX_THREADS": "5", "DB_POOL": "7", "WEB_CONCURRENCY": "0"}),
            7,
        ),
        (
            json!({"URL": "jdbc:postgresql://pg:5432/shop", "spring.datasource.hikari.maximumPoolSize": "9"}),
            9,
        ),
        (
            json!({"URL": "postgresql+psycopg://pg/shop", "SQLALCHEMY_POOL_SIZE": "5", "SQLALCHEMY_MAX_OVERFLOW": "2"}),
            7,
        ),
        (
            json!({"URL": "postgresql://pg/shop", "SQLALCHEMY_POOL_SIZE": "5"}),
            15,
        ),
        (
            json!({"PGRST_DB_URI": "postgres://pg/shop", "PGRST_DB_POOL": " 6 ", "UNSET": null}),
            6,
        ),
        (
            json!({"PG__HOST": "shop-pg", "PG__POOL__MAX_SIZE": "16"}),
            16,
        ),
        (
            json!({"URL": "postgres://u:p@ss/w?rd@sql/shop?sslmode=disable&pool_max_conns=11", "POOL_SIZE": "3"}),
            11,
        ),
        (
            json!({"URL": "postgres://elsewhere:5432,pg:5432/shop?pool=4"}),
            4,
        ),
        (json!({"URL": "postgres:///shop?host=pg&pool_size=4"}), 4),
        (
            json!({"URL": "postgres://host.docker.internal:15432/shop?connection_limit=8"}),
            8,
        ),
        (
            json!({"DSN": "host=pg password='a;b' pool_max_conns=13"}),
            13,
        ),
        (
            json!({"Main": "Server=pg; Port=5432; User Id=u; Minimum Pool Size=2; Maximum Pool Size=40;"}),
            40,
        ),
        (
            json!({"A": "Host=pg;Database=a;MaxPoolSize=10", "B": "Host=pg;Database=b;maxpoolsize=20"}),
            30,
        ),
        (
            json!({"A": "postgres://pg/shop?pool=6", "SAME": "postgres://pg/shop?pool=6", "DB_HOST": "pg"}),
            6,
        ),
        (
            json!({"MAIN": "postgres://pg/shop", "QUEUE": "postgres://pg/queue", "DB_POOL": "5"}),
            10,
        ),
    ] {
        assert_eq!(
            beside_postgres(json!({"environment": environment})),
            (demand, Fits),
            "{environment}"
        );
    }
}

#[test]
fn processes_are_found_in_the_command() {
    for command in [
        json!(["gunicorn", "-w", "3", "shop.wsgi"]),
        json!(["/venv/bin/uvicorn", "--workers=3"]),
        json!([
            "sh",
            "-c",
            "migrate && exec gunicorn --worker-class sync --workers $${COUNT} shop.wsgi"
        ]),
    ] {
        let environment =
            json!({"DB_HOST": "pg", "DB_POOL": "10", "WEB_CONCURRENCY": "9", "COUNT": "3"});
        assert_eq!(
            beside_postgres(json!({"command": command, "environment": environment})),
            (30, Fits),
            "{command}"
        );
    }
}

#[test]
fn a_number_that_is_not_stated_never_fits() {
    for app in [
        json!({"environment": {"DATABASE_URL": "postgres://pg/shop", "MAX_CONNECTIONS": "5"}}),
        json!({"environment": {"DB_HOST": "pg", "POOL_SIZE": ""}}),
        json!({"environment": {"DB_HOST": "pg", "SQLALCHEMY_POOL_SIZE": "0"}}),
        json!({"environment": {"DB_HOST": "pg", "SQLALCHEMY_POOL_SIZE": "5", "SQLALCHEMY_MAX_OVERFLOW": "-1"}}),
        json!({"environment": {"DB_HOST": "pg", "DB_POOL": "5", "WEB_CONCURRENCY": "auto"}}),
        json!({"depends_on": {"pg": {"condition": "service_started"}}}),
        json!({"links": ["pg:database"], "environment": {"DB_HOST": "database"}}),
        json!({"image": "postgres:17", "command": ["pg_dump", "-h", "pg", "-U", "postgres"]}),
    ] {
        assert_eq!(beside_postgres(app.clone()).1, Unknown, "{app}");
    }
}

#[test]
fn what_is_stated_can_exceed_by_itself() {
    let services = json!({
        "pg": {"image": "postgres"},
        "vague": {"environment": {"DB_HOST": "pg"}},
        "web": {"deploy": {"replicas": 7}, "environment": {"DB_HOST": "pg", "DB_POOL": "14"}},
    });
    assert_eq!(only(services), (98, Exceeds));
}

#[test]
fn limits_are_found_in_each_form() {
    for (server, usable) in [
        (
            json!({"image": "localhost:5000/postgis/postgis:17-3.5"}),
            Some(97),
        ),
        (
            json!({"image": "postgres", "command": ["-c", "max_connections=20", "-c", "max_connections=50"]}),
            Some(47),
        ),
        (
            json!({"image": "postgres", "command": ["postgres", "--max-connections=50", "-creserved_connections=5"]}),
            Some(42),
        ),
        (
            json!({"image": "postgres", "command": ["sh", "-c", "exec postgres -N 50 -c superuser_reserved_connections=0"]}),
            Some(50),
        ),
        (
            json!({"image": "postgres", "environment": {"POSTGRES_INITDB_ARGS": "--set max_connections=60"}}),
            Some(57),
        ),
        (
            json!({"image": "postgres", "environment": {"POSTGRES_MAX_CONNECTIONS": "500"}}),
            Some(97),
        ),
        (
            json!({"image": "bitnami/postgresql", "environment": {"POSTGRESQL_MAX_CONNECTIONS": "500"}}),
            Some(497),
        ),
        (
            json!({"image": "postgres", "command": ["-c", "config_file=/etc/pg.conf"]}),
            None,
        ),
        (
            json!({"image": "postgres", "volumes": [{"target": "/var/lib/postgresql/data/postgresql.conf"}]}),
            None,
        ),
        (
            json!({"command": ["sh", "-c", "initdb -N /data && postgres -c max_connections=15"]}),
            Some(12),
        ),
        (json!({"build": {"context": "."}}), None),
        (
            json!({"build": {"context": "."}, "labels": {"devral.max-connections": "30"}}),
            Some(27),
        ),
    ] {
        let budget = read(
            json!({"pg": server, "app": {"environment": {"URL": "postgres://pg/shop?pool=1"}}}),
        )
        .unwrap();
        assert_eq!(budget.databases[0].usable(), usable, "{server}");
        assert_eq!(
            budget.databases[0].verdict(),
            if usable.is_some() { Fits } else { Unknown }
        );
    }
}

#[test]
fn a_pooler_counts_in_place_of_its_clients() {
    let project = |settings: Value| {
        json!({
            "pg": {"image": "postgres"},
            "bouncer": {"image": "edoburu/pgbouncer", "environment": settings},
            "web": {"scale": 50, "depends_on": {"pg": {}}, "environment": {"URL": "postgres://web@bouncer/shop?pool=9"}},
            "jobs": {"environment": {"URL": "postgres://jobs@bouncer/shop"}},
        })
    };
    let pooled =
        project(json!({"DB_HOST": "pg", "DEFAULT_POOL_SIZE": "10", "RESERVE_POOL_SIZE": "2"}));
    assert_eq!(only(pooled.clone()), (24, Fits));
    assert!(
        read(pooled)
            .unwrap()
            .uncounted
            .contains(&Uncounted::BehindPooler {
                service: "web".into(),
                pooler: "bouncer".into()
            })
    );
    assert_eq!(
        only(project(
            json!({"DB_HOST": "pg", "DEFAULT_POOL_SIZE": "10", "MAX_DB_CONNECTIONS": "15"})
        )),
        (15, Fits)
    );
    assert_eq!(only(project(json!({"DB_HOST": "pg"}))), (40, Fits));
}

#[test]
fn other_servers_are_left_out() {
    let services = json!({
        "pg": {"image": "postgres"},
        "mysql": {"image": "mysql", "command": ["--max_connections=5"]},
        "cache": {"image": "redis"},
        "app": {"environment": {"DB_HOST": "mysql", "CACHE": "redis://cache?pool_size=50", "DB_POOL": "9"}},
        "far": {"environment": {"URL": "postgres://pg:secret@elsewhere/shop", "POSTGRES_USER": "pg", "POOL_SIZE": "5"}},
        "near": {"environment": {"DB_HOST": "pg", "DB_POOL": "4"}},
    });
    assert_eq!(only(services), (4, Fits));
}

#[test]
fn all_gates_share_one_limit() {
    let gate = json!({"scale": 3, "labels": {"devral.part": "gate"}, "environment": {"DEVRAL_CONNECTION_LIMIT": "64"}});
    let app = |gate| json!({"scale": 5, "labels": {"devral.database": gate}, "environment": {"DEVRAL_POOL_SIZE": "8"}});
    let prometheus = json!({"labels": {"devral.part": "prometheus"}, "depends_on": {"gate": {}}});
    let services = json!({"gate": gate, "gate-b": gate, "a": app("gate"), "b": app("gate-b"), "prometheus": prometheus});
    assert_eq!(only(services), (80, Exceeds));
}

#[test]
fn with_a_client_limit_pools_are_held_to_that() {
    for (client_limit, verdict) in [
        ("", Exceeds),
        ("79", Exceeds),
        ("80", Fits),
        ("many", Unknown),
    ] {
        let limits = json!({"DEVRAL_CONNECTION_LIMIT": "16", "DEVRAL_CLIENT_LIMIT": client_limit});
        let gate = json!({"labels": {"devral.part": "gate"}, "environment": limits});
        let app = json!({"scale": 10, "labels": {"devral.database": "gate"}, "environment": {"DEVRAL_POOL_SIZE": "8"}});
        assert_eq!(
            only(json!({"gate": gate, "app": app})),
            (80, verdict),
            "{client_limit}"
        );
    }
}

#[test]
fn labels_override_and_are_checked() {
    let labelled =
        |labels| json!({"labels": labels, "environment": {"URL": "postgres://pg/shop?pool=99"}});
    assert_eq!(
        beside_postgres(labelled(
            json!({"devral.pool-size": "6", "devral.processes": "2"})
        )),
        (12, Fits)
    );
    assert_eq!(
        beside_postgres(labelled(json!({"devral.database": "none"}))),
        (0, Unknown)
    );
    let refusal =
        |labels| read(json!({"pg": {"image": "postgres"}, "app": labelled(labels)})).unwrap_err();
    assert!(matches!(
        refusal(json!({"devral.pool-size": "ten"})),
        Error::NotANumber { .. }
    ));
    assert!(matches!(
        refusal(json!({"devral.database": "db"})),
        Error::NoSuchDatabase { .. }
    ));
}

#[test]
fn no_result_holds_a_password() {
    let budget = read(json!({
        "pg": {"image": "postgres", "environment": {"POSTGRES_PASSWORD": "hunter2"}},
        "near": {"environment": {"URL": "postgres://u:hunter2@pg/shop?pool=hunter2"}},
        "far": {"environment": {"URL": "postgres://u:a@hunter2/shop"}},
    }))
    .unwrap();
    assert_eq!(
        budget.uncounted,
        [Uncounted::Elsewhere {
            service: "far".into(),
            variable: "URL".into()
        }]
    );
    assert!(!format!("{budget:?}").contains("hunter2"));
}
