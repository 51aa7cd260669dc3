//! Warming up, refilling and stopping.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicI64, Ordering::SeqCst};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::task::JoinSet;

use crate::replica::{Api, Replica, answers, count};
use crate::store::{Store, docker};
use crate::until;

/// Clients that each lend one new book after another, with no idempotency key.
pub struct Load {
    books: Arc<AtomicI64>,
    stop: Arc<AtomicBool>,
    clients: JoinSet<()>,
}

impl Load {
    pub fn start(api: &Api, clients: usize) -> Self {
        let (books, stop) = (Arc::<AtomicI64>::default(), Arc::<AtomicBool>::default());
        let client = |_| {
            let (api, books, stop) = (api.clone(), books.clone(), stop.clone());
            async move {
                while !stop.load(SeqCst) {
                    let answer = api.lend(books.fetch_add(1, SeqCst) + 1, None).await;
                    assert_eq!(answer.status, 201, "{answer:?}");
                }
            }
        };
        let clients = (0..clients).map(client).collect();
        Self {
            books,
            stop,
            clients,
        }
    }

    pub async fn goes_on(&mut self) {
        let enough = self.books.load(SeqCst) + 100;
        tokio::select! {
            () = until("more books are lent", async || self.books.load(SeqCst) > enough) => {}
            ended = self.clients.join_next() => panic!("a client failed: {ended:?}"),
        }
    }

    /// The number of loans, all of which succeeded.
    pub async fn finish(self) -> String {
        self.stop.store(true, SeqCst);
        self.clients.join_all().await;
        self.books.load(SeqCst).to_string()
    }
}

#[tokio::test]
#[ignore = "needs Docker"]
async fn a_pool_that_is_crowded_out_refills_later_unless_told_not_to() {
    let store = Store::one_node(&[("DEVRAL_CONNECTION_LIMIT", "8")]).await;
    let url = store.url().await;
    let mut first = Replica::ready(&url, &[("DEVRAL_QUERY_DELAY", "500ms")]).await;
    let fixed = Replica::start(&url, &[("DEVRAL_POOL_REFILL", "false")]).await;
    fixed.until_metric("pool_warmed", 1).await;
    assert_eq!(fixed.metric("warmup_failures_total").await, 8.0);
    assert_eq!(fixed.api.lend(1, None).await.status, 503);
    let gate = store
        .exec("gate", &["devral-gate", "probe", "/metrics"])
        .await;
    assert!(gate.contains("devral_gate_rejections_total 8\n"), "{gate}");

    let refilling = Replica::start(&url, &[]).await;
    refilling.until_metric("pool_warmed", 1).await;
    let reason = refilling.readiness().await.unwrap_err();
    assert!(reason.contains("too many"), "{reason}");

    // The first one stops with a queue, and finishes it.
    let queued = Vec::from_iter((1..=80).map(|book| first.api.begin_loan(book, None)));
    first.until_metric("pool_in_use", 8).await;
    kill(
        Pid::from_raw(first.process.id().unwrap() as i32),
        Signal::SIGTERM,
    )
    .unwrap();
    until("it is unready", async || first.readiness().await.is_err()).await;
    let queued = answers(queued).await;
    assert_eq!(count(&queued, 201), 80);
    assert!(
        queued
            .iter()
            .any(|answer| answer.headers.contains_key("connection"))
    );
    assert!(first.process.wait().await.unwrap().success());

    refilling.until_metric("pool_open", 8).await;
    assert_eq!(refilling.api.lend(81, None).await.status, 201);
    assert_eq!(fixed.metric("pool_open").await, 0.0);
}

/// In containers, so that the distributor finds the replicas in Docker's DNS.
#[tokio::test]
#[ignore = "needs Docker"]
async fn stop_under_load_fails_no_request_and_slow_start_gets_none_early() {
    let variables = [
        ("DEVRAL_REPLICAS", "3"),
        ("DEVRAL_QUERY_DELAY", "50ms"),
        ("DEVRAL_START_DELAY", "2s"),
    ];
    let store = Store::one_node(&variables).await;
    store.start(&["distributor"]).await;
    let api = Api::at(store.published("distributor", "8080").await);
    let mut load = Load::start(&api, 16);
    let replicas = [1, 2, 3].map(|number| store.container("replica", number));
    for replica in &replicas[..2] {
        load.goes_on().await;
        docker(&["stop", "--time", "60", replica]).await;
    }
    docker(&["start", &replicas[0]]).await;
    let address = docker(&["exec", &replicas[0], "hostname", "-i"]).await;
    store
        .exec("distributor", &["devral-distributor", "await", &address])
        .await;
    docker(&["stop", "--time", "60", &replicas[2]]).await;
    load.goes_on().await;
    let lent = load.finish().await;
    assert_eq!(
        store.sql("store-1", "SELECT count(*) FROM loans").await,
        lent
    );
}
