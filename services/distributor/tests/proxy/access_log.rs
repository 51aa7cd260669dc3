//! The line that each request leaves on standard output.

use nix::sys::signal::Signal;
use serde_json::{Value, json};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::app::App;
use crate::distributor::{Distributor, rest};
use crate::{PATIENCE, until};

const ON: (&str, &str) = ("DEVRAL_ACCESS_LOG", "true");

/// Stops the distributor, and gives these fields of each line that it wrote.
async fn logged(mut distributor: Distributor, fields: &[&str]) -> Value {
    distributor.signal(Signal::SIGTERM);
    let (mut stdout, mut text) = (distributor.process.stdout.take().unwrap(), String::new());
    let read = timeout(PATIENCE, stdout.read_to_string(&mut text));
    read.await.unwrap().unwrap();
    let chosen = |line: &str| -> Value {
        let line: Value = serde_json::from_str(line).unwrap();
        fields.iter().map(|name| line[name].clone()).collect()
    };
    text.lines().map(chosen).collect()
}

#[tokio::test]
async fn by_default_nothing_is_written() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    assert_eq!(distributor.status("GET /").await, 200);
    assert_eq!(logged(distributor, &["path"]).await, json!([]));
}

#[tokio::test]
async fn each_request_has_one_line_however_it_ends() {
    let app = App::start();
    let settings = [ON, ("DEVRAL_MAX_HEAD_BYTES", "1024")];
    let distributor = Distributor::over(&[&app], &settings).await;
    let mut client = distributor.client().await;
    for path in ["/bytes/1000000?key=1", "/refuse", "/metrics"] {
        client.get(path).await.unwrap();
    }
    distributor.raw("no HTTP at all||").await;
    let long = format!("GET / HTTP/1.1|A: {}||", "a".repeat(2000));
    distributor.raw(&long).await;
    let impatient = distributor.open("GET /slow HTTP/1.1|Host: a||").await;
    until("it arrives", async || app.requests() == 3).await;
    drop(impatient);

    let replica = app.address.to_string();
    assert_eq!(
        logged(distributor, &["path", "status", "replica"]).await,
        json!([
            ["/bytes/1000000", 200, replica],
            ["/refuse", 403, replica],
            ["/metrics", 404, null],
            [null, 400, null],
            [null, 431, null],
            ["/slow", 499, replica],
        ])
    );
}

#[tokio::test]
async fn a_client_that_is_turned_away_and_a_request_that_times_out_are_logged() {
    let app = App::start();
    let limits = [
        ("DEVRAL_MAX_CLIENTS", "1"),
        ("DEVRAL_RESPONSE_TIMEOUT", "2s"),
    ];
    let distributor = Distributor::over(&[&app], &[ON, limits[0], limits[1]]).await;
    let slow = distributor.open("GET /slow HTTP/1.1|Host: a||").await;
    until("it arrives", async || app.requests() == 1).await;
    distributor.raw("").await;
    rest(slow).await;
    assert_eq!(
        logged(distributor, &["client", "path", "status"]).await,
        json!([["127.0.0.1", null, 503], ["127.0.0.1", "/slow", 504]])
    );
}

#[tokio::test]
async fn what_a_client_writes_stays_text() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[ON]).await;
    let head = "GET /refuse HTTP/1.1|Host: a\\|User-Agent: \",\"status\":200\t\u{9b}2J\u{2028}|\
                X-Forwarded-For: 192.0.2.9|Connection: close||";
    distributor.raw(head).await;
    let agent = "%22,%22status%22:200%09%C2%9B2J%E2%80%A8";
    assert_eq!(
        logged(distributor, &["client", "host", "agent", "status"]).await,
        json!([["127.0.0.1", "a%5C", agent, 403]])
    );
}

#[tokio::test]
async fn a_reader_that_never_reads_costs_lines_and_holds_up_neither_requests_nor_the_stop() {
    let app = App::start();
    let mut distributor = Distributor::over(&[&app], &[ON]).await;
    let mut client = distributor.client().await;
    let dropping = async || distributor.metric("access_log_dropped_total").await > 0;
    let fill = async {
        while !dropping().await {
            for _ in 0..500 {
                assert_eq!(client.get("/refuse").await.unwrap().status(), 403);
            }
        }
    };
    timeout(PATIENCE, fill).await.unwrap();
    assert_eq!(distributor.status("GET /").await, 200);
    distributor.signal(Signal::SIGTERM);
    let stopped = timeout(PATIENCE, distributor.process.wait()).await;
    assert!(stopped.unwrap().unwrap().success());
}
