//! Too many, too slow, too large and plain wrong. Each is refused, and service goes on.

use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;

use crate::app::{App, pattern};
use crate::distributor::{Distributor, rest};
use crate::until;

const CROWD: usize = 5000;
const MAX_CLIENTS: usize = 2048;
/// The figure that the manual gives.
const MEMORY_CAP_MB: usize = 128;

/// In turn, so that the file limit needs to hold only one crowd.
#[tokio::test]
async fn overload_by_5000_idle_or_slow_clients_keeps_nobody_out() {
    devral_service::http::raise_file_limit().unwrap();
    let app = App::start();
    let unfinished_head = format!("GET / HTTP/1.1|Host: a|X: {}", "x".repeat(16_000));
    let unfinished_body = "POST / HTTP/1.1|Host: a|Content-Length: 65000||";
    let unfinished_body = format!("{unfinished_body}{}", "x".repeat(20_000));
    for opening in ["", &unfinished_head, &unfinished_body] {
        let distributor = Distributor::over(&[&app], &[]).await;
        let mut crowd = Vec::new();
        for _ in 0..CROWD {
            crowd.push(distributor.open(opening).await);
        }
        let served = async || {
            let response = distributor.raw("GET / HTTP/1.0||").await;
            response.starts_with("HTTP/1.0 200")
        };
        until("a real client is served", served).await;
        assert!(distributor.metric("clients").await <= MAX_CLIENTS);
        let refused = distributor.metric("requests_total{code=\"5xx\"}").await;
        assert!(refused >= CROWD - MAX_CLIENTS, "{refused}");
        let peak = distributor.peak_megabytes();
        println!("peak: {peak} MB");
        assert!(peak < MEMORY_CAP_MB, "{peak} MB");
        drop(crowd);
        until("they are gone", async || {
            distributor.metric("clients").await == 0
        })
        .await;
        assert_eq!(distributor.status("POST /").await, 200);
    }
}

#[tokio::test]
async fn the_oldest_silent_client_makes_room_and_is_told_why() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_MAX_CLIENTS", "2")]).await;
    let (oldest, _newer) = (distributor.open("").await, distributor.open("").await);
    assert_eq!(distributor.status("GET /").await, 200);
    let refusal = rest(oldest).await;
    assert!(
        refusal.starts_with("HTTP/1.1 503") && refusal.ends_with("too many clients; try again\n")
    );
}

#[tokio::test]
async fn overload_by_ten_times_the_limit_is_refused_while_the_admitted_are_served() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_MAX_CLIENTS", "20")]).await;
    let mut admitted = Vec::new();
    for _ in 0..20 {
        admitted.push(distributor.begin("POST /slow", None).await);
    }
    until("all arrive", async || app.requests() == 20).await;
    for _ in 0..180 {
        let refusal = distributor.raw("GET / HTTP/1.1|Host: a||").await;
        assert!(refusal.starts_with("HTTP/1.1 503"), "{refusal}");
        assert!(refusal.contains("retry-after: 1"), "{refusal}");
    }
    app.release();
    for request in admitted {
        assert_eq!(request.await.unwrap(), 200);
    }
    until("they are gone", async || {
        distributor.metric("clients").await == 0
    })
    .await;
    assert_eq!(distributor.status("POST /").await, 200);
}

#[tokio::test]
async fn a_slow_client_gets_408_and_never_reaches_the_app() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_CLIENT_TIMEOUT", "300ms")]).await;
    for opening in [
        "",
        "GET / HT",
        "POST / HTTP/1.1|Host: a|Content-Length: 9||abc",
    ] {
        let refusal = distributor.raw(opening).await;
        assert!(refusal.starts_with("HTTP/1.1 408"), "{opening}: {refusal}");
    }
    assert_eq!(app.requests(), 0);
}

#[tokio::test]
async fn an_idle_connection_is_closed_without_a_word() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_IDLE_TIMEOUT", "300ms")]).await;
    for size in [1, 1_000_000] {
        let request = format!("GET /bytes/{size} HTTP/1.1|Host: a||");
        let response = distributor.raw(&request).await;
        assert!(response.ends_with(&*String::from_utf8_lossy(&pattern(size))));
    }
}

#[tokio::test]
async fn huge_headers_and_bodies_are_refused() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_MAX_BODY_BYTES", "100000")]).await;
    let (post, megabyte) = ("POST / HTTP/1.1|Host: a|", "x".repeat(1 << 20));
    for (request, status, cause) in [
        (format!("{post}X: {}||", &megabyte[..17_000]), "431", ""),
        (format!("{post}X: {megabyte}||"), "431", ""),
        (format!("{post}{}|", "X: x|".repeat(200)), "431", ""),
        (
            format!("{post}Content-Length: 99999999999||{megabyte}"),
            "413",
            "100000 bytes\n",
        ),
        (
            format!("{post}Transfer-Encoding: chunked||100000|{megabyte}|"),
            "413",
            "100000 bytes\n",
        ),
    ] {
        let refusal = distributor.raw(&request).await;
        assert!(
            &refusal[9..12] == status && refusal.ends_with(cause),
            "{refusal}"
        );
    }
    assert_eq!(distributor.status("POST /").await, 200);
}

#[tokio::test]
async fn garbage_on_either_port_gets_400() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let tls_hello = b"\x16\x03\x01\x02\x00\x01";
    for address in [distributor.address, distributor.admin] {
        for garbage in [&tls_hello[..], &pattern(4000), b"GET / FTP/9\r\n\r\n"] {
            let mut stream = TcpStream::connect(address).await.unwrap();
            stream.write_all(garbage).await.unwrap();
            assert!(rest(stream).await.starts_with("HTTP/1.1 400"));
        }
    }
    assert_eq!(distributor.status("POST /").await, 200);
}
