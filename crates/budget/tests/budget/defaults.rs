//! What is assumed of a known image or framework.

use devral_budget::Verdict::{Exceeds, Fits, Unknown};
use devral_budget::{Budget, Change};
use serde_json::json;

use crate::support::{beside_pg, read, said, sum};

#[test]
fn an_images_default_holds_until_its_own_setting_changes_it() {
    for (image, command, setting, expected) in [
        ("ghcr.io/miniflux/miniflux:2", "", ("A", "1"), (20, Fits)),
        (
            "miniflux/miniflux",
            "",
            ("DATABASE_MAX_CONNS", "4"),
            (4, Fits),
        ),
        (
            "miniflux/miniflux",
            "",
            ("DATABASE_MAX_CONNS", "0"),
            (0, Unknown),
        ),
        ("miniflux/miniflux", "", ("DB_POOL", "4"), (20, Fits)),
        ("acme/miniflux", "", ("A", "1"), (0, Unknown)),
        ("postgrest/postgrest", "", ("PGRST_DB_POOL", "4"), (5, Fits)),
        (
            "ghcr.io/mastodon/mastodon",
            "puma",
            ("WEB_CONCURRENCY", "3"),
            (15, Fits),
        ),
        (
            "ghcr.io/mastodon/mastodon",
            "sidekiq -c 25",
            ("WEB_CONCURRENCY", "3"),
            (25, Fits),
        ),
        ("sonarqube:community", "", ("A", "1"), (120, Exceeds)),
        ("gitea/gitea", "", ("A", "1"), (0, Unknown)),
        ("metabase/metabase", "", ("A", "1"), (15, Unknown)),
    ] {
        let app = json!({"image": image, "command": [command], "environment": {"DB_HOST": "pg", setting.0: setting.1}});
        assert_eq!(beside_pg(&app, &[]), expected, "{app}");
    }
}

#[test]
fn a_frameworks_default_can_exceed_but_never_fits() {
    let dotnet = json!({"environment": {"ConnectionStrings__Main": "Host=pg;Database=x"}});
    assert_eq!(beside_pg(&dotnet, &[]), (100, Exceeds));
    let spring = json!({"environment": {"SPRING_DATASOURCE_URL": "jdbc:postgresql://pg/x"}});
    assert_eq!(beside_pg(&spring, &[]), (10, Unknown));
}

#[test]
fn a_default_is_shown_as_assumed_with_its_source_and_can_be_left_out() {
    let app = json!({"image": "keycloak/keycloak", "depends_on": {"pg": {}}});
    let reading = read(json!({"pg": {"image": "postgres"}, "sso": app}), &[]);
    let size = &reading.budget.databases[0].clients[0]
        .pool
        .as_ref()
        .unwrap()
        .size;
    assert_eq!(size.source.to_string(), "assumed: Keycloak");
    assert!(said(&reading).contains("from https://github.com/keycloak/"));
    let admits = |budget: &Budget| {
        budget
            .admit(Change {
                service: "sso",
                replicas: 1,
                overlap: 0,
            })
            .ok()
    };
    assert_eq!(admits(&reading.budget), None);
    assert_eq!(admits(&reading.budget.without_assumptions()), Some(Unknown));
}

#[test]
fn a_pooler_has_its_default_for_each_login_that_may_differ() {
    let mut services = json!({
        "pg": {"image": "postgres"},
        "bouncer": {"image": "edoburu/pgbouncer", "environment": {"DB_HOST": "pg"}},
    });
    assert_eq!(sum(&read(services.clone(), &[])).2, Unknown);
    for (name, environment, demand) in [
        ("web", json!({"URL": "postgres://u@bouncer/x"}), 20),
        (
            "same",
            json!({"DB_HOST": "bouncer", "DB_USER": "u", "DB_NAME": "x"}),
            20,
        ),
        ("vague", json!({"DB_HOST": "bouncer"}), 40),
    ] {
        services[name] = json!({"scale": 9, "environment": environment});
        assert_eq!(sum(&read(services.clone(), &[])), (Some(97), demand, Fits));
    }
}
