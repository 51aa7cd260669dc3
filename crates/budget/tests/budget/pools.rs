//! Pools by the shape of their names, wherever they are stated.

use devral_budget::Verdict::{Exceeds, Fits, Unknown};
use serde_json::{Value, json};

use crate::support::beside_pg;

fn with_host(mut environment: Value) -> Value {
    environment["DB_HOST"] = json!("pg");
    json!({"environment": environment})
}

#[test]
fn a_pool_is_known_by_the_shape_of_its_name() {
    for name in [
        "DB_MAX_POOL_SIZE",
        "DB_MAX_CONNECTIONS",
        "MAX_POOL_SIZE",
        "SHOP_db__max_open",
        "ADMIN_PG_POOL_MAX",
        "MM_SQLSETTINGS_MAXOPENCONNS",
        "Database__MaxPoolSize",
        "POSTGRES_CONNECTION_LIMIT",
    ] {
        let app = with_host(json!({
            name: "14", "DB_MIN_POOL_SIZE": "90", "DB_MAX_IDLE_CONNS": "90", "DB_POOL_TIMEOUT": "90",
            "REDIS_POOL_SIZE": "90", "UV_THREADPOOL_SIZE": "90", "UPLOAD_MAX_SIZE": "90", "USE_DB_POOL": "true",
        }));
        assert_eq!(beside_pg(&app, &[]), (14, Fits), "{name}");
    }
}

#[test]
fn several_pools_of_one_service_add_up() {
    for (environment, expected) in [
        (
            json!({"DB_POOL_SIZE": "50", "READ_DB_POOL_SIZE": "50"}),
            (100, Exceeds),
        ),
        (
            json!({"DB_POOL": "5", "JOBS_DB_POOL": "7", "JOBS_DB_MAX_OVERFLOW": "2"}),
            (14, Fits),
        ),
        (json!({"DB_POOL": "5", "DB_REPLICA_HOST": "pg"}), (10, Fits)),
        (
            json!({"DB_POOL": "5", "REPLICA_URL": "postgres://pg/x", "READ_POOL_SIZE": "8"}),
            (13, Fits),
        ),
        (json!({"DB_POOL": "5", "DB_MAX_CONNS": "8"}), (8, Fits)),
        (json!({"READ_DB_POOL": "5"}), (5, Unknown)),
        (
            json!({"DB_POOL": "5", "REPORT_POOL_SIZE": "8"}),
            (5, Unknown),
        ),
        (json!({"DB_POOL": "5", "JOBS_DB_POOL": "0"}), (5, Unknown)),
    ] {
        assert_eq!(
            beside_pg(&with_host(environment.clone()), &[]),
            expected,
            "{environment}"
        );
    }
}

#[test]
fn a_pool_may_be_a_flag_a_property_or_part_of_a_variable() {
    for app in [
        json!({"image": "quay.io/keycloak/keycloak", "command": ["start", "--db-url-host=pg", "--db-pool-max-size=35"], "environment": {"KC_DB_POOL_MAX_SIZE": "2"}}),
        json!({"command": ["serve", "--database-url", "postgres://pg/x", "--db-max-conns", "35"]}),
        json!({"command": ["sh", "-c", "DB_POOL=35 exec serve -h pg"], "environment": {"DB_POOL": "2"}}),
        json!({"environment": {"JAVA_OPTS": "-Xmx1g -Dspring.datasource.url=jdbc:postgresql://pg/x -Dspring.datasource.hikari.maximumPoolSize=35"}}),
        json!({"environment": {"SPRING_APPLICATION_JSON": r#"{"db": {"host": "pg", "pool-size": 35}}"#}}),
        json!({"environment": {"CONFIG": "db:\n  host: pg\n  pool: 35\n"}}),
        json!({"environment": {"POSTGRESQL_HOST": "pg", "POSTGRESQL_OPTIONS": "?pool=35"}}),
        json!({"environment": {"PGHOST": "pg", "URL": "postgres:///x?pool=35"}}),
    ] {
        assert_eq!(beside_pg(&app, &[]), (35, Fits), "{app}");
    }
}

#[test]
fn processes_that_the_command_leaves_open_are_no_number() {
    for (command, expected) in [
        ("celery -A shop worker", (5, Unknown)),
        ("celery -A shop worker -c 3", (15, Fits)),
        ("celery -A shop worker --autoscale=4,1", (20, Fits)),
        ("celery -A shop worker --pool=solo", (5, Fits)),
        ("celery -A shop beat", (5, Fits)),
        ("pm2-runtime -i 0 app.js", (5, Unknown)),
        ("NUM_WORKERS=4 serve", (5, Unknown)),
        ("celery worker -c 1 & gunicorn -w 2 a:b", (5, Unknown)),
        ("supervisord -n", (5, Unknown)),
    ] {
        let mut app = with_host(json!({"DB_POOL": "5"}));
        app["command"] = json!(["sh", "-c", command]);
        assert_eq!(beside_pg(&app, &[]), expected, "{command}");
    }
}
