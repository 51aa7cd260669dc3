//! Bad input and overload, refused with no help from a database.

use std::net::SocketAddr;

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};

use crate::replica::{Replica, answers, binary, count};
use crate::until;

/// A replica whose logins wait for ever, as they do at a gate with no primary.
async fn without_a_database(settings: &[(&str, &str)]) -> (Replica, TcpListener) {
    let silent = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("postgres://app@{}/app", silent.local_addr().unwrap());
    (Replica::start(&url, settings).await, silent)
}

async fn status_line(address: SocketAddr, request: &[u8]) -> String {
    let mut stream = TcpStream::connect(address).await.unwrap();
    let _refused_early = stream.write_all(request).await;
    let mut line = [0; 12];
    stream.read_exact(&mut line).await.unwrap();
    String::from_utf8_lossy(&line).into_owned()
}

#[tokio::test]
async fn bad_input_gets_a_4xx_that_names_the_cause() {
    let (replica, _silent) = without_a_database(&[]).await;
    let good = r#"{"book_id": 1, "member_id": 1, "branch_id": 1}"#;
    let (long_key, padded) = ("k".repeat(256), good.to_owned() + &" ".repeat(17_000));
    for (line, key, body, status, cause) in [
        ("POST /loans", None, "", 400, "not JSON"),
        (
            "POST /loans",
            None,
            "{'book_id': 1}",
            400,
            "line 1 column 2",
        ),
        ("POST /loans", None, "[1, 2, 3]", 400, "not a JSON object"),
        (
            "POST /loans",
            None,
            r#"{"book_id": 1}"#,
            400,
            "member_id is missing",
        ),
        (
            "POST /loans",
            None,
            r#"{"book_id": "1"}"#,
            400,
            "book_id must be an integer",
        ),
        ("POST /loans", None, &padded, 413, "16384 bytes"),
        (
            "POST /loans",
            Some(&*long_key),
            good,
            400,
            "Idempotency-Key",
        ),
        ("GET /loans/one", None, "", 400, "id must be an integer"),
        ("GET /loans?limit=5000", None, "", 400, "from 1 to 1000"),
        ("GET /loans/1/return", None, "", 405, "POST"),
        ("GET /metrics", None, "", 404, "/loans"),
    ] {
        let answer = replica.api.begin(line, key, body.into()).await.unwrap();
        let error = answer.body["error"].as_str().unwrap();
        assert!(
            answer.status == status && error.contains(cause),
            "{line}: {answer:?}"
        );
    }
    let refused = r#"requests_total{code="400",route="lend"}"#;
    assert_eq!(replica.metric(refused).await, 6.0);
}

#[tokio::test]
async fn overload_by_ten_times_the_queue_gets_503_with_retry_after() {
    let (replica, _silent) = without_a_database(&[("DEVRAL_QUEUE_LIMIT", "10")]).await;
    let queued = Vec::from_iter((1..=10).map(|book| replica.api.begin_loan(book, None)));
    replica.until_metric("pool_waiting", 10).await;
    let refused = answers((11..=100).map(|book| replica.api.begin_loan(book, None))).await;
    assert_eq!(count(&refused, 503), 90);
    assert_eq!(refused[0].headers["retry-after"], "1");
    assert!(queued.iter().all(|request| !request.is_finished()));

    queued.iter().for_each(|request| request.abort());
    replica.until_metric("pool_waiting", 0).await;
}

#[tokio::test]
async fn a_request_that_never_got_a_connection_says_that_nothing_was_changed() {
    let (replica, _silent) = without_a_database(&[("DEVRAL_REQUEST_DEADLINE", "50ms")]).await;
    let answer = replica.api.lend(1, None).await;
    assert_eq!(answer.status, 503);
    assert!(answer.body.to_string().contains("nothing was changed"));
    assert!(
        replica
            .readiness()
            .await
            .unwrap_err()
            .starts_with("warming")
    );
}

#[tokio::test]
async fn overload_by_5000_slow_clients_huge_headers_and_garbage_leaves_it_answering() {
    devral_service::http::raise_file_limit().unwrap();
    let (replica, _silent) = without_a_database(&[]).await;
    let address = replica.api.address;
    let mut crowd = Vec::new();
    for _ in 0..5000 {
        let mut stream = TcpStream::connect(address).await.unwrap();
        let _displaced = stream.write_all(b"POST /loans HTTP/1.1\r\nhost").await;
        crowd.push(stream);
    }
    let huge = format!("GET /loans HTTP/1.1\r\nx: {}", "x".repeat(100_000));
    for port in [address, replica.admin] {
        assert_eq!(status_line(port, b"\x16\x03\x01\0").await, "HTTP/1.1 400");
        assert_eq!(status_line(port, huge.as_bytes()).await, "HTTP/1.1 431");
        let alive = status_line(port, b"GET /healthz HTTP/1.1\r\n\r\n").await;
        assert_eq!(alive, "HTTP/1.1 200");
    }
    let resident = devral_service::memory::resident_bytes(replica.process.id().unwrap());
    assert!(resident.unwrap() < 96 << 20, "{resident:?}");
}

#[tokio::test]
async fn a_body_that_never_ends_gets_408() {
    let (replica, _silent) = without_a_database(&[]).await;
    let request = b"POST /loans HTTP/1.1\r\ncontent-length: 50\r\n\r\n{";
    assert_eq!(
        status_line(replica.api.address, request).await,
        "HTTP/1.1 408"
    );
}

#[tokio::test]
async fn with_nothing_at_its_url_it_is_unready_and_says_why() {
    let closed = tokio::net::TcpSocket::new_v4().unwrap();
    closed.bind(([127, 0, 0, 1], 0).into()).unwrap();
    let url = format!("postgres://app@{}/app", closed.local_addr().unwrap());
    let replica = Replica::start(&url, &[]).await;
    let says_why = async || replica.readiness().await.unwrap_err().contains("refused");
    until("the warm-up has failed", says_why).await;
    assert_eq!(replica.metric("warmup_failures_total").await, 8.0);
    assert_eq!(replica.api.lend(1, None).await.status, 503);
}

#[tokio::test]
async fn a_bad_setting_stops_it_at_once_by_name() {
    let url = ("DATABASE_URL", "postgres://app@127.0.0.1/app");
    for (settings, cause) in [
        (&[][..], "set DATABASE_URL"),
        (&[("DATABASE_URL_FILE", "/nowhere")], "/nowhere"),
        (&[url, ("DEVRAL_POOL_SIZE", "0")], "from 1 to 1000"),
        (
            &[url, ("DEVRAL_POOLSIZE", "4")],
            "did you mean DEVRAL_POOL_SIZE?",
        ),
    ] {
        let output = binary()
            .envs(settings.iter().copied())
            .output()
            .await
            .unwrap();
        let error = String::from_utf8(output.stderr).unwrap();
        assert!(!output.status.success() && error.contains(cause), "{error}");
    }
}
