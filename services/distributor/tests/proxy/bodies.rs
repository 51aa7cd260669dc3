//! Bodies of every size and framing.

use bytes::Bytes;
use tokio::io::AsyncWriteExt;
use tokio::task::JoinSet;

use crate::app::{App, canned, pattern};
use crate::distributor::{Distributor, NO_CHECKS, read_through, rest};
use crate::until;

const SIZES: [usize; 9] = [
    0,
    1,
    16_300,
    16_384,
    49_152,
    65_536,
    65_537,
    1 << 20,
    5_000_001,
];

#[tokio::test]
async fn bodies_of_every_size_arrive_intact_over_one_kept_alive_connection() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let mut client = distributor.client().await;
    for size in SIZES {
        let download = client.get(&format!("/bytes/{size}")).await.unwrap();
        assert!(download.body() == &pattern(size), "download of {size}");
        let echo = client
            .send("POST /echo", None, pattern(size))
            .await
            .unwrap();
        assert!(echo.body() == &pattern(size), "echo of {size}");
    }
    assert_eq!(app.connections(), 1);
}

#[tokio::test]
async fn downloads_at_once_get_their_own_bytes_though_others_are_abandoned() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let mut downloads = JoinSet::new();
    for size in (0..24).map(|index| 2_000_000 + index) {
        let mut quitter = distributor
            .open("GET /bytes/9000000 HTTP/1.1|Host: a||")
            .await;
        let mut client = distributor.client().await;
        downloads.spawn(async move {
            read_through(&mut quitter, "\r\n\r\n").await;
            let intact =
                client.get(&format!("/bytes/{size}")).await.unwrap().body() == &pattern(size);
            drop(quitter);
            intact && client.get("/bytes/500000").await.unwrap().body() == &pattern(500_000)
        });
    }
    assert_eq!(downloads.join_all().await, [true; 24]);
    distributor.command("drain", app.address).await.unwrap();
}

#[tokio::test]
async fn pipelined_responses_come_whole_and_in_order() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let requests = "GET /bytes/3000000 HTTP/1.1|Host: a||HEAD /bytes/70000 HTTP/1.1|Host: a||\
                    GET /bytes/200000 HTTP/1.1|Host: a|Connection: close||";
    let responses = distributor.raw(requests).await;
    let responses = responses.split("HTTP/1.1 200 OK").skip(1);
    let parts: Vec<_> = responses.flat_map(|it| it.split_once("\r\n\r\n")).collect();
    assert!(parts[1].0.contains("content-length: 70000"));
    let expected =
        [3_000_000, 0, 200_000].map(|size| String::from_utf8_lossy(&pattern(size)).into_owned());
    assert!(parts.iter().map(|(_, body)| body).eq(&expected));
}

#[tokio::test]
async fn a_chunk_is_passed_on_in_both_directions_before_the_next_is_sent() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let request =
        "POST /echo HTTP/1.1|Host: a|Connection: close|Transfer-Encoding: chunked||3|one|";
    let mut stream = distributor.open(request).await;
    read_through(&mut stream, "one").await;
    stream.write_all(b"3\r\ntwo\r\n0\r\n\r\n").await.unwrap();
    assert_eq!(rest(stream).await, "\r\n3\r\ntwo\r\n0\r\n\r\n");
}

#[tokio::test]
async fn a_client_that_expects_100_continue_gets_it() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let request = "PUT /echo HTTP/1.1|Host: a|Expect: 100-continue|Content-Length: 4||";
    let mut stream = distributor.open(request).await;
    read_through(&mut stream, "HTTP/1.1 100 Continue\r\n\r\n").await;
    stream.write_all(b"sent").await.unwrap();
    assert!(
        read_through(&mut stream, "sent")
            .await
            .starts_with("HTTP/1.1 200")
    );
}

#[tokio::test]
async fn an_app_that_refuses_an_upload_early_is_heard() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let request = "POST /refuse HTTP/1.1|Host: a|Content-Length: 9000000||some";
    assert!(distributor.raw(request).await.starts_with("HTTP/1.1 403"));
    assert_eq!(distributor.status("POST /").await, 200);
}

#[tokio::test]
async fn a_response_that_ends_with_its_connection_is_whole() {
    let app = canned([&b"HTTP/1.0 200 OK\r\n\r\n"[..], &pattern(300_000)].concat());
    let distributor = Distributor::start(&[app], &[NO_CHECKS]).await;
    let mut client = distributor.client().await;
    for _ in 0..2 {
        assert!(client.get("/").await.unwrap().body() == &pattern(300_000));
    }
}

#[tokio::test]
async fn a_response_that_is_cut_short_never_looks_whole() {
    for (framing, sent) in [
        ("Content-Length: 10\r\n\r\n", 5),
        ("Content-Length: 900000\r\n\r\n", 400_000),
        ("Transfer-Encoding: chunked\r\n\r\n5\r\n", 5),
    ] {
        let app = canned([b"HTTP/1.1 200 OK\r\n", framing.as_bytes(), &pattern(sent)].concat());
        let distributor = Distributor::start(&[app], &[NO_CHECKS]).await;
        assert!(
            distributor.client().await.get("/").await.is_err(),
            "{framing}"
        );
    }
}

#[tokio::test]
async fn a_client_that_stops_reading_is_cut_off_and_costs_little_memory() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[("DEVRAL_RESPONSE_TIMEOUT", "5s")]).await;
    let mut stream = distributor
        .open("GET /bytes/100000000 HTTP/1.1|Host: a||")
        .await;
    read_through(&mut stream, "200 OK").await;
    until("it is cut off", async || {
        distributor.metric("clients").await == 0
    })
    .await;
    assert!(distributor.peak_megabytes() < 20);
    let served = distributor
        .client()
        .await
        .send("GET /", None, Bytes::new())
        .await;
    assert_eq!(served.unwrap().status(), 200);
}
