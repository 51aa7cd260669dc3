//! What a client is told when the primary changes, or cannot reach its standbys.

use crate::lifecycle::Load;
use crate::replica::Replica;
use crate::store::{Store, docker};
use crate::until;

const NODES: [&str; 3] = ["store-1", "store-2", "store-3"];
const WAITING: &str = "FROM pg_stat_activity WHERE wait_event = 'SyncRep' AND usename = 'app'";

#[tokio::test]
#[ignore = "needs Docker"]
async fn takeovers_under_load_fail_no_request_and_lend_each_book_once() {
    // With its sessions cut, so that it is the app's own retries that are tested.
    let store = Store::three_nodes(&[("DEVRAL_MOVE_SESSIONS", "false")]).await;
    let url = store.url().await;
    let replica = Replica::ready(&url, &[]).await;
    let mut load = Load::start(&replica.api, 16);
    load.goes_on().await;
    store.primary().await;
    store.exec("gate", &["devral-store", "switchover"]).await;
    load.goes_on().await;
    docker(&["kill", &store.container(&store.primary().await, 1)]).await;
    assert!(replica.readiness().await.is_ok(), "it stays in rotation");
    load.goes_on().await;
    let lent = load.finish().await;

    assert!(replica.metric("retries_total").await > 0.0);
    let (client, connection) = tokio_postgres::connect(&url, tokio_postgres::NoTls)
        .await
        .unwrap();
    tokio::spawn(connection);
    let stored = client
        .query_one("SELECT count(*)::text FROM loans", &[])
        .await;
    assert_eq!(stored.unwrap().get::<_, String>(0), lent);
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn retried_write_gets_no_success_while_no_standby_has_it() {
    // The window is long so that the primary stays one while replication is cut.
    let store = Store::three_nodes(&[("DEVRAL_HEARTBEAT_MISSES", "400")]).await;
    let url = store.url().await;
    let patient = Replica::ready(&url, &[]).await;
    let hasty = Replica::ready(&url, &[("DEVRAL_REQUEST_DEADLINE", "2s")]).await;
    let earlier = patient.api.lend(9, None).await.body["id"].clone();
    let give_back = format!("POST /loans/{earlier}/return");

    let primary = store.primary().await;
    let mut receivers = Vec::new();
    for standby in NODES.into_iter().filter(|node| *node != primary) {
        let pid = store
            .sql(standby, "SELECT pid FROM pg_stat_wal_receiver")
            .await;
        receivers.push((standby, pid));
    }
    let signal_receivers = async |signal: &str| {
        for (standby, pid) in &receivers {
            store
                .exec(standby, &["sh", "-c", &format!("kill -{signal} {pid}")])
                .await;
        }
    };
    signal_receivers("STOP").await;

    // A stock PostgreSQL would show each write once its wait was cancelled, and report a success.
    let dropped = patient.api.begin_loan(1, Some("key"));
    let dropped_return = patient.api.begin(&give_back, None, String::new());
    let cancelled = patient.api.begin_loan(2, None);
    let count = format!("SELECT count(*) {WAITING}");
    let waiting = async |number: &str| store.sql(&primary, &count).await == number;
    until("three commits wait", async || waiting("3").await).await;
    dropped.abort();
    dropped_return.abort();
    store
        .sql(
            &primary,
            &format!("SELECT pg_cancel_backend(pid) {WAITING}"),
        )
        .await;
    let open_loans = "SELECT string_agg(book_id::text, ' ' ORDER BY book_id) \
                      FROM loans WHERE returned_at IS NULL";
    assert_eq!(store.sql(&primary, open_loans).await, "9");

    assert_eq!(hasty.api.lend(1, Some("key")).await.status, 504);
    assert_eq!(hasty.api.call(&give_back).await.status, 504);
    assert!(!cancelled.is_finished(), "a cancel ended the wait");

    docker(&["kill", &store.container(&primary, 1)]).await;
    signal_receivers("CONT").await;
    for answer in [
        cancelled.await.unwrap(),
        patient.api.lend(1, Some("key")).await,
    ] {
        assert_eq!(answer.status, 201, "{answer:?}");
        let stored = patient
            .api
            .call(&format!("GET /loans/{}", answer.body["id"]))
            .await;
        assert_eq!(stored.body, answer.body);
    }
    let loans = patient.api.call("GET /loans").await.body;
    assert_eq!(loans["loans"].as_array().unwrap().len(), 3, "{loans}");
}
