//! The real binary, between real clients and apps on loopback.
#![cfg(test)]

mod access_log;
mod affinity;
mod app;
mod bodies;
mod distributor;
mod headers;
mod overload;
mod retries;
mod rotation;

use std::time::Duration;

use devral_testkit::Patience;

const PATIENCE: Duration = Duration::from_secs(60);

async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let (limit, pause) = (PATIENCE, Duration::from_millis(10));
    Patience { limit, pause }.until(what, condition).await;
}
