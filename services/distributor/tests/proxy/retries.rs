//! A request is sent again only when that is safe.

use std::sync::atomic::Ordering::SeqCst;

use crate::app::{App, canned, pattern, reserve_port};
use crate::distributor::{Distributor, NO_CHECKS, ROUND_ROBIN};
use crate::until;

#[tokio::test]
async fn closed_on_reuse_repeats_only_what_is_repeatable() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    for (line, key, size, status, deliveries) in [
        ("GET /", None, 0, 200, 2),
        ("PUT /", None, 65_536, 200, 2),
        ("POST /", Some("key"), 10, 200, 2),
        ("POST /", None, 10, 502, 1),
        ("PATCH /", None, 10, 502, 1),
        ("PUT /", None, 65_537, 502, 1),
    ] {
        let mut client = distributor.client().await;
        client.get("/").await.unwrap();
        let (requests, connections) = (app.requests(), app.connections());
        app.state.to_drop.store(1, SeqCst);
        let response = client.send(line, key, pattern(size)).await.unwrap();
        let case = format!("{line} {key:?} {size}");
        assert_eq!(response.status(), status, "{case}");
        assert_eq!(app.requests() - requests, deliveries, "{case}");
        assert_eq!(app.connections() - connections, deliveries - 1, "{case}");
        assert!(status != 200 || response.body().ends_with(&pattern(size)));
    }
    assert_eq!(distributor.metric("retries_total").await, 3);
}

#[tokio::test]
async fn a_refused_connection_sends_any_request_elsewhere_unless_retries_are_off() {
    let (app, closed) = (App::start(), reserve_port());
    let upstreams = [app.address, closed.local_addr().unwrap()];
    for (retries, expected) in [("1", [200; 4]), ("0", [200, 200, 503, 503])] {
        let settings = [NO_CHECKS, ROUND_ROBIN, ("DEVRAL_RETRIES", retries)];
        let distributor = Distributor::start(&upstreams, &settings).await;
        let mut statuses = [0; 4];
        for status in &mut statuses {
            let mut client = distributor.client().await;
            let response = client.send("POST /", None, pattern(100_000)).await;
            *status = response.unwrap().status().as_u16();
        }
        statuses.sort();
        assert_eq!(statuses, expected);
    }
}

#[tokio::test]
async fn stop_under_load_a_kill_fails_only_the_unrepeatable_requests_in_flight() {
    let (mut doomed, other) = (App::start(), App::start());
    other.release();
    let distributor = Distributor::over(&[&doomed, &other], &[]).await;
    distributor.command("drain", other.address).await.unwrap();
    let get = distributor.begin("GET /slow", None).await;
    let keyed = distributor.begin("POST /slow", Some("key")).await;
    let plain = distributor.begin("POST /slow", None).await;
    until("all have arrived", async || doomed.requests() == 3).await;
    distributor.command("undrain", other.address).await.unwrap();
    doomed.kill().await;
    let statuses = [get.await, keyed.await, plain.await].map(Result::unwrap);
    assert_eq!(statuses, [200, 200, 502]);
    for _ in 0..4 {
        assert_eq!(distributor.status("POST /").await, 200);
    }
}

#[tokio::test]
async fn a_request_that_fails_everywhere_is_tried_a_bounded_number_of_times() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    app.state.to_drop.store(100, SeqCst);
    assert_eq!(distributor.status("GET /").await, 502);
    assert_eq!(app.requests(), 4);
}

#[tokio::test]
async fn a_silent_app_gives_504_and_is_not_asked_twice() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_RESPONSE_TIMEOUT", "500ms")]).await;
    assert_eq!(distributor.status("GET /slow").await, 504);
    assert_eq!(distributor.metric("retries_total").await, 0);
    assert_eq!(distributor.metric("requests_total{code=\"5xx\"}").await, 1);
}

#[tokio::test]
async fn an_app_that_does_not_speak_http_gives_502() {
    let endless_head = format!("HTTP/1.1 200 OK\r\nx: {}", "x".repeat(200_000));
    for nonsense in ["220 mail ready\r\n".to_owned(), endless_head] {
        let distributor = Distributor::start(&[canned(nonsense)], &[NO_CHECKS]).await;
        let response = distributor.raw("GET / HTTP/1.1|Host: a||").await;
        assert!(response.starts_with("HTTP/1.1 502"), "{response}");
        assert!(response.ends_with("not valid HTTP/1.1\n"), "{response}");
    }
}
