//! Finding the servers, and who connects to them.

use devral_budget::Verdict::{Exceeds, Fits, Unknown};
use serde_json::json;

use crate::support::{beside_pg, bind, read, said, sum, volume};

#[test]
fn on_the_host_network_localhost_is_the_server_with_that_port() {
    let app = |environment| json!({"network_mode": "host", "environment": environment});
    let reading = read(
        json!({
            "a": {"image": "postgres", "network_mode": "host", "command": ["-N", "40"]},
            "b": {"image": "postgres", "network_mode": "host", "command": ["-c", "port=5433"]},
            "one": app(json!({"URL": "postgres://localhost/x?pool=25"})),
            "two": app(json!({"DB_HOST": "127.0.0.1", "DB_POOL": "25"})),
            "three": app(json!({"DB_HOST": "localhost", "DB_PORT": "5433", "DB_POOL": "6"})),
            "bridged": {"environment": {"URL": "postgres://host.docker.internal:5433/x?pool=1"}},
            "site": app(json!({"HOST": "localhost", "SITE_URL": "http://localhost"})),
        }),
        &[],
    );
    let sums = reading
        .budget
        .databases
        .iter()
        .map(|one| (one.demand(), one.verdict()));
    assert_eq!(Vec::from_iter(sums), [(50, Exceeds), (7, Fits)]);
}

#[test]
fn services_that_share_a_network_share_its_localhost() {
    let reading = read(
        json!({
            "vpn": {"image": "vpn"},
            "pg": {"image": "postgres", "network_mode": "service:vpn"},
            "inside": {"network_mode": "service:vpn", "environment": {"URL": "postgres://localhost/x?pool=3"}},
            "outside": {"environment": {"URL": "postgres://vpn/x?pool=4"}},
        }),
        &[],
    );
    assert_eq!(sum(&reading), (Some(97), 7, Fits));
}

#[test]
fn a_socket_in_a_shared_mount_leads_to_its_server() {
    for (target, environment) in [
        (
            "/run/postgresql",
            json!({"URL": "postgresql:///x?host=/var/run/postgresql&pool=55"}),
        ),
        (
            "/sockets",
            json!({"URL": "postgresql://u@%2Fsockets/x?pool=55"}),
        ),
        ("/sockets", json!({"DB_HOST": "/sockets", "DB_POOL": "55"})),
        (
            "/var/run/postgresql",
            json!({"URL": "postgres:///x?pool=55"}),
        ),
        ("/var/run/postgresql", json!({"DB_POOL": "55"})),
    ] {
        let reading = read(
            json!({
                "pg": {"image": "postgres", "volumes": [volume("run", "/var/run/postgresql")]},
                "app": {"scale": 2, "volumes": [volume("run", target)], "environment": environment},
            }),
            &[],
        );
        assert_eq!(sum(&reading), (Some(97), 110, Exceeds), "{environment}");
    }
}

#[test]
fn an_env_file_that_is_shared_makes_no_clients_of_a_cache_or_a_proxy() {
    let shared = json!({"POSTGRES_HOST": "pg", "POSTGRES_PASSWORD": "x", "APP_HOST": "web", "RAILS_MAX_THREADS": "30"});
    let service = |image| json!({"image": image, "environment": shared});
    let mut services = json!({
        "pg": service("postgres:17"), "web": service("shop"), "jobs": service("shop"),
        "cache": service("docker.io/library/redis:8"), "proxy": service("nginx:1"),
    });
    assert_eq!(sum(&read(services.clone(), &[])), (Some(97), 60, Fits));
    // An image that is built here may be anything, whatever its name.
    services["proxy"]["build"] = json!({"context": "."});
    assert_eq!(sum(&read(services, &[])), (Some(97), 90, Fits));
}

#[test]
fn a_server_of_ones_own_is_found_and_its_limit_is_unknown() {
    let password = json!({"POSTGRES_PASSWORD": "x"});
    for server in [
        json!({"image": "acme/books-postgres:17", "environment": password}),
        json!({"image": "acme/storage", "environment": password}),
        json!({"image": "acme/postgres:17"}),
        json!({"image": "timescale/timescaledb"}),
        json!({"image": "postgres", "build": {"context": "db"}}),
    ] {
        let app = json!({"environment": {"DB_HOST": "pg", "DB_POOL": "12"}});
        let reading = read(json!({"pg": server, "app": app}), &[]);
        assert_eq!(sum(&reading), (None, 12, Unknown), "{server}");
    }
    let backup = json!({"image": "acme/postgres-backup", "environment": {"POSTGRES_HOST": "pg", "POSTGRES_PASSWORD": "x"}});
    assert_eq!(beside_pg(&backup, &[]), (0, Unknown));
}

#[test]
fn a_database_with_no_client_in_sight_never_fits() {
    assert_eq!(beside_pg(&json!({"image": "shop"}), &[]), (0, Unknown));
}

#[test]
fn a_service_that_may_be_a_client_keeps_the_rest_from_fitting() {
    let project = |other| {
        json!({
            "pg": {"image": "postgres"},
            "proxy": {"image": "haproxy"},
            "web": {"image": "shop", "environment": {"DB_HOST": "pg", "DB_POOL": "5"}},
            "other": other,
        })
    };
    for (other, clue) in [
        (json!({"environment": {"DB_POOL": "40"}}), "it has DB_POOL"),
        (
            json!({"environment": {"DB_PASSWORD": "x"}}),
            "it has DB_PASSWORD",
        ),
        (json!({"image": "shop"}), "the image of web"),
        (
            json!({"image": "plausible/analytics"}),
            "known to use PostgreSQL",
        ),
        (
            json!({"environment": {"DB_HOST": "proxy"}}),
            "leads to proxy",
        ),
        (
            json!({"environment": {"DATABASE_URL_FILE": "/s/url"}, "volumes": [volume("s", "/s")]}),
            "/s/url was not read",
        ),
    ] {
        let reading = read(project(other.clone()), &[]);
        assert_eq!(sum(&reading), (Some(97), 5, Unknown), "{other}");
        assert!(said(&reading).contains(clue), "{}", said(&reading));
    }
    for other in [
        json!({"image": "shop", "labels": {"devral.database": "none"}}),
        json!({"environment": {"DB_TYPE": "sqlite", "DB_POOL": "3"}}),
        json!({"image": "site", "volumes": [bind("/p/site", "/srv")]}),
    ] {
        assert_eq!(sum(&read(project(other.clone()), &[])).2, Fits, "{other}");
    }
}
