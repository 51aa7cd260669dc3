//! What is passed on, what is added and what is kept back.

use tokio::io::AsyncWriteExt;

use crate::app::{App, canned};
use crate::distributor::{Distributor, NO_CHECKS, read_through};

const CLAIMS: &str = "GET /a?b=%20 HTTP/1.1|Host: shop.test|Connection: close, X-Hop|X-Hop: 1|\
    Keep-Alive: timeout=1|TE: trailers|Upgrade: h2c|Cookie: a=1|X-Forwarded-For: 192.0.2.1|\
    X-Forwarded-Proto: https|X_Forwarded_Host: other.test||";

fn body(response: &str) -> Vec<&str> {
    response.split_once("\r\n\r\n").unwrap().1.lines().collect()
}

#[tokio::test]
async fn hop_by_hop_headers_and_a_clients_claims_of_origin_are_dropped() {
    let app = App::start();
    let response = Distributor::over(&[&app], &[]).await.raw(CLAIMS).await;
    let expected = [
        "GET /a?b=%20",
        "host: shop.test",
        "cookie: a=1",
        "x-forwarded-for: 127.0.0.1",
        "x-forwarded-host: shop.test",
        "x-forwarded-proto: http",
    ];
    assert_eq!(body(&response), expected);
}

#[tokio::test]
async fn a_trusted_proxys_forwarded_headers_are_extended() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_TRUST_FORWARDED", "true")]).await;
    let response = distributor.raw(CLAIMS).await;
    assert!(body(&response).contains(&"x-forwarded-for: 192.0.2.1, 127.0.0.1"));
    assert!(body(&response).contains(&"x-forwarded-proto: https"));
    assert!(!body(&response).contains(&"x-forwarded-proto: http"));
}

#[tokio::test]
async fn a_responses_hop_by_hop_headers_are_dropped_and_its_cookies_kept_apart() {
    let app = canned(
        "HTTP/1.1 200 OK\r\nConnection: close, x-hop\r\nX-Hop: 1\r\nKeep-Alive: timeout=2\r\n\
         Set-Cookie: a=1\r\nSet-Cookie: b=2\r\nContent-Length: 0\r\n\r\n",
    );
    let distributor = Distributor::start(&[app], &[NO_CHECKS]).await;
    let response = distributor.client().await.get("/").await.unwrap();
    let names: Vec<_> = response.headers().iter().map(|(name, _)| name).collect();
    assert_eq!(
        names,
        ["set-cookie", "set-cookie", "content-length", "date"]
    );
}

#[tokio::test]
async fn a_request_that_could_be_read_two_ways_reaches_the_app_in_one_or_not_at_all() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    for (request, status) in [
        ("GET / HTTP/1.1||", "400"),
        ("GET / HTTP/1.1|Host: a|Host: b||", "400"),
        (
            "POST / HTTP/1.1|Host: a|Content-Length: 1|Content-Length: 2||ab",
            "400",
        ),
        (
            "POST / HTTP/1.1|Host: a|Transfer-Encoding: gzip, chunked||0||",
            "501",
        ),
        ("CONNECT app.test:80 HTTP/1.1|Host: app.test:80||", "501"),
    ] {
        assert_eq!(&distributor.raw(request).await[9..12], status, "{request}");
    }
    assert_eq!(app.requests(), 0);
    let unlisted =
        "POST / HTTP/1.1|Host: a|Connection: close, content-length|Content-Length: 2||ab";
    assert!(
        distributor
            .raw(unlisted)
            .await
            .ends_with("content-length: 2\nab")
    );
}

#[tokio::test]
async fn the_admin_paths_are_not_reachable_through_the_public_port() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    for line in [
        "GET /healthz",
        "GET /readyz?a",
        "GET //metrics",
        "GET http://a/metrics",
    ] {
        assert_eq!(distributor.status(line).await, 404, "{line}");
    }
    assert_eq!(app.requests(), 0);
    let not_found = distributor.metric("requests_total{code=\"4xx\"}").await;
    assert_eq!(not_found, 4);
}

#[tokio::test]
async fn a_websocket_carries_bytes_both_ways_and_holds_up_no_drain() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let upgrade = "GET /socket HTTP/1.1|Host: a|Connection: keep-alive, Upgrade|\
                   Upgrade: WebSocket||early";
    let mut socket = distributor.open(upgrade).await;
    let head = read_through(&mut socket, "\r\n\r\n").await;
    for part in [
        "HTTP/1.1 101",
        "upgrade: websocket",
        "sec-websocket-accept: yes",
    ] {
        assert!(head.contains(part), "{head}");
    }
    assert_eq!(read_through(&mut socket, "early").await, "hello early");
    distributor.command("drain", app.address).await.unwrap();
    socket.write_all(b"later").await.unwrap();
    assert_eq!(read_through(&mut socket, "later").await, "later");
}
