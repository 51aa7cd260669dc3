//! The bound on a missing number is exact: its label fits with that value, and not with the next.

use devral_budget::Verdict::{Exceeds, Fits};
use devral_budget::label;
use serde_json::json;

use crate::support::{read, sum};

#[test]
fn a_label_fits_up_to_its_bound() {
    let stock = json!({"image": "postgres"});
    let stated = json!({"scale": 2, "environment": {"DB_HOST": "pg", "DB_POOL": "6"}});
    let vague = json!({"scale": 3, "environment": {"DB_HOST": "pg", "WEB_CONCURRENCY": "2"}});
    let partly = json!({"environment": {"DB_HOST": "pg", "READ_DB_POOL": "9"}});
    let forking = json!({"scale": 2, "environment": {"DB_HOST": "pg", "DB_POOL": "4", "WEB_CONCURRENCY": "auto"}});
    for (mut services, name, bound, beyond) in [
        (
            json!({"pg": stock, "a": stated, "b": vague, "c": partly}),
            label::POOL_SIZE,
            12,
            13,
        ),
        (
            json!({"pg": stock, "a": stated, "b": forking}),
            label::PROCESSES,
            10,
            11,
        ),
        (
            json!({"pg": {"image": "acme/postgres"}, "a": stated}),
            label::MAX_CONNECTIONS,
            15,
            14,
        ),
    ] {
        let gaps = read(services.clone(), &[]).budget.databases[0].gaps();
        for (value, verdict) in [(bound, Fits), (beyond, Exceeds)] {
            for gap in &gaps {
                assert_eq!((gap.label, gap.bound), (name, Some(bound)));
                services[&gap.service]["labels"] = json!({name: value.to_string()});
            }
            assert_eq!(sum(&read(services.clone(), &[])).2, verdict, "{services}");
        }
    }
}
