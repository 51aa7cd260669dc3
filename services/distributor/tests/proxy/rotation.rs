//! Which apps get requests, and how they come and go.

use std::sync::atomic::Ordering::SeqCst;

use devral_service::admin;
use hyper::Method;
use nix::sys::signal::Signal;
use tokio::io::AsyncWriteExt;

use crate::app::{App, reserve_port};
use crate::distributor::{Distributor, NO_CHECKS, ROUND_ROBIN, read_through, rest};
use crate::{PATIENCE, until};

async fn post(distributor: &Distributor, times: usize) {
    for _ in 0..times {
        assert_eq!(distributor.status("POST /").await, 200);
    }
}

async fn until_ready(distributor: &Distributor, count: usize) {
    let ready = async || distributor.metric("upstreams{state=\"ready\"}").await == count;
    until("the checks have noticed", ready).await;
}

#[tokio::test]
async fn round_robin_is_exact_under_concurrency() {
    let apps = [(); 4].map(|()| App::start());
    let distributor = Distributor::over(&apps.each_ref(), &[ROUND_ROBIN, NO_CHECKS]).await;
    apps[0].release();
    let mut requests = Vec::new();
    for _ in 0..60 {
        requests.push(distributor.begin("POST /slow", None).await);
    }
    let counts = || apps.each_ref().map(App::requests);
    until("all arrive", async || counts().iter().sum::<usize>() == 60).await;
    assert_eq!(counts(), [15; 4]);
}

#[tokio::test]
async fn least_requests_avoids_a_busy_app() {
    let apps = [App::start(), App::start()];
    let distributor = Distributor::over(&apps.each_ref(), &[]).await;
    let _slow = distributor.begin("GET /slow", None).await;
    let counts = || apps.each_ref().map(App::requests);
    until("it arrives", async || counts().contains(&1)).await;
    post(&distributor, 6).await;
    assert!(matches!(counts(), [1, 6] | [6, 1]), "{:?}", counts());
}

#[tokio::test]
async fn slow_start_gets_no_request_before_it_listens_and_is_ready() {
    let (old, port) = (App::start(), reserve_port());
    let upstreams = [old.address, port.local_addr().unwrap()];
    let distributor = Distributor::start(&upstreams, &[("DEVRAL_RETRIES", "0")]).await;
    let awaited = distributor.command("await", upstreams[1]);
    post(&distributor, 10).await;

    let new = App::on(port);
    new.state.unready.store(true, SeqCst);
    post(&distributor, 10).await;
    assert_eq!((new.requests(), awaited.is_finished()), (0, false));

    new.state.unready.store(false, SeqCst);
    awaited.await.unwrap();
    post(&distributor, 10).await;
    assert_eq!(new.requests(), 5);
}

#[tokio::test]
async fn with_every_app_unready_it_says_so_and_keeps_trying_them() {
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    app.state.unready.store(true, SeqCst);
    until_ready(&distributor, 0).await;
    let readiness = admin::call(distributor.admin, Method::GET, "/readyz", PATIENCE).await;
    let reason = readiness.unwrap_err().to_string();
    assert!(
        reason.starts_with("none of 1 replicas is ready"),
        "{reason}"
    );
    post(&distributor, 2).await;
    assert_eq!(
        app.connections(),
        2,
        "an unready app may be about to close them"
    );
}

#[tokio::test]
async fn an_app_that_validates_its_host_is_ready_only_under_that_name() {
    let app = App::start();
    for (host, ready) in [("", 0), ("app.test", 1)] {
        let distributor = Distributor::start(&[app.address], &[("DEVRAL_READY_HOST", host)]).await;
        // No request is served before the first check has ended.
        post(&distributor, 1).await;
        assert_eq!(
            distributor.metric("upstreams{state=\"ready\"}").await,
            ready
        );
        let status = admin::call(distributor.admin, Method::GET, "/status", PATIENCE).await;
        let status: serde_json::Value = status.unwrap().parse().unwrap();
        let why = (ready == 0).then_some("/readyz gave 400 Bad Request, asked with Host localhost");
        assert_eq!(status["replicas"][0]["why"].as_str(), why);
    }
}

#[tokio::test]
async fn stop_under_load_a_drained_app_can_be_killed_with_no_error() {
    let (mut leaving, staying) = (App::start(), App::start());
    staying.release();
    let distributor = Distributor::over(&[&leaving, &staying], &[ROUND_ROBIN]).await;
    let first = distributor.begin("POST /slow", None).await;
    let second = distributor.begin("POST /slow", None).await;
    until("one arrives", async || leaving.requests() == 1).await;

    let drained = distributor.command("drain", leaving.address);
    until_ready(&distributor, 1).await;
    post(&distributor, 10).await;
    assert_eq!((leaving.requests(), drained.is_finished()), (1, false));

    leaving.release();
    drained.await.unwrap();
    leaving.kill().await;
    assert_eq!([first.await.unwrap(), second.await.unwrap()], [200; 2]);
    post(&distributor, 10).await;
    assert_eq!(distributor.metric("retries_total").await, 0);
}

#[tokio::test]
async fn a_drain_waits_for_events_that_answer_a_post_but_not_for_a_subscription() {
    let listener = reserve_port().listen(2).unwrap();
    let app = listener.local_addr().unwrap();
    let distributor = Distributor::start(&[app], &[NO_CHECKS]).await;
    let stream = async |method: &str| {
        let request = format!("{method} / HTTP/1.1|Host: a|Content-Length: 0||");
        let mut client = distributor.open(&request).await;
        let (mut server, _) = listener.accept().await.unwrap();
        read_through(&mut server, "\r\n\r\n").await;
        let head = "HTTP/1.1 200 OK\r\nContent-Type: Text/Event-Stream; charset=utf-8\r\n\r\n";
        server.write_all(head.as_bytes()).await.unwrap();
        server.write_all(b"data: 1\n\n").await.unwrap();
        read_through(&mut client, "data: 1").await;
        (client, server)
    };
    let (mut subscriber, mut publisher) = stream("GET").await;
    let (_asker, answerer) = stream("POST").await;

    let drained = distributor.command("drain", app);
    until_ready(&distributor, 0).await;
    assert!(!drained.is_finished());
    drop(answerer);
    drained.await.unwrap();
    publisher.write_all(b"data: 2\n\n").await.unwrap();
    read_through(&mut subscriber, "data: 2").await;
}

#[tokio::test]
async fn on_sigterm_it_finishes_its_requests_and_waits_for_no_idle_client() {
    let app = App::start();
    let mut distributor = Distributor::over(&[&app], &[]).await;
    let idle = distributor.open("").await;
    let slow = distributor.begin("POST /slow", None).await;
    until("it arrives", async || app.requests() == 1).await;
    distributor.signal(Signal::SIGTERM);
    assert_eq!(rest(idle).await, "");
    app.release();
    assert_eq!(slow.await.unwrap(), 200);
    assert!(distributor.process.wait().await.unwrap().success());
}

#[tokio::test]
async fn on_sigterm_it_also_answers_the_requests_that_wait_for_their_turn() {
    devral_service::http::raise_file_limit().unwrap();
    let app = App::start();
    let distributor = Distributor::over(&[&app], &[]).await;
    let mut clients = Vec::new();
    for _ in 0..400 {
        let mut client = distributor.open("HEAD / HTTP/1.1|Host: a||").await;
        read_through(&mut client, "\r\n\r\n").await;
        clients.push(client);
    }
    // It wakes to all the requests and the signal at once.
    distributor.signal(Signal::SIGSTOP);
    for client in &mut clients {
        let request = b"HEAD / HTTP/1.1\r\nHost: a\r\n\r\n";
        client.write_all(request).await.unwrap();
    }
    distributor.signal(Signal::SIGTERM);
    distributor.signal(Signal::SIGCONT);
    for client in clients {
        let response = rest(client).await;
        assert!(response.starts_with("HTTP/1.1 200"), "{response:?}");
    }
}
