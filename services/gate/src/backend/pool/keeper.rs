//! The pool's deadlines, and its part of the limit among several gates.

use std::{
    convert::Infallible,
    net::SocketAddr,
    sync::Arc,
    time::{Duration, Instant},
};

use devral_cluster::{
    api::CONTROL_PORT,
    sharing::{Allotment, Claim},
};
use devral_link::{Link, control::Client};
use tokio::time::sleep;

use super::Pool;
use crate::{
    backend::patience::with_primary,
    metrics::METRICS,
    routing::{Signpost, Target},
};

const TICK: Duration = Duration::from_millis(50);
const CLAIM_CALL: Duration = Duration::from_secs(2);
const CLAIM_PAUSE: Duration = Duration::from_millis(200);
/// For the only gate, which has all that there is.
const LONE_CLAIM_PAUSE: Duration = Duration::from_secs(1);

pub async fn keep(pool: &Arc<Pool>, link: &Link, signpost: &Signpost) -> Infallible {
    tokio::select! {
        never = keep_time(pool, signpost) => never,
        never = keep_claiming(pool, link, signpost) => never,
    }
}

async fn keep_time(pool: &Arc<Pool>, signpost: &Signpost) -> Infallible {
    let start = Instant::now();
    let mut serves_since: Instant = start;
    loop {
        sleep(TICK).await;
        let (mut book, now) = (pool.book(), Instant::now());
        book.drop_spares(now);
        book.dispatch(now);
        // An outage has a deadline of its own, and is not counted against the queue's.
        let refused: usize = if signpost.current().is_ok() {
            book.refuse_overdue(pool.queue_timeout, serves_since, now)
        } else {
            serves_since = now;
            book.refuse_overdue(pool.hold_timeout, start, now)
        };
        METRICS.queue_refusals.inc_by(refused as u64);
        for backend in book.take_unwanted() {
            let pool: Arc<Pool> = pool.clone();
            tokio::spawn(async move {
                backend.close().await;
                pool.book().closed(Instant::now());
            });
        }
    }
}

async fn keep_claiming(pool: &Pool, link: &Link, signpost: &Signpost) -> Infallible {
    let gate: u64 = rand::random();
    loop {
        let ask = |target: Target| async move {
            let node = Client::new(link, SocketAddr::new(target.address, CONTROL_PORT));
            let (claims, mut gates): (Vec<Claim>, usize) = (pool.book().claims(gate), 1);
            for claim in claims {
                // A primary of release 0.1 leaves the limit to PostgreSQL.
                let whole = Allotment {
                    backends: claim.limit,
                    gates,
                };
                let allotment: Allotment = node.claim(&claim, CLAIM_CALL).await?.unwrap_or(whole);
                pool.book()
                    .allow(&claim, allotment.backends, Instant::now());
                gates = allotment.gates;
            }
            Ok(gates == 1 && pool.book().backends().1 == pool.limit)
        };
        let is_alone: bool = with_primary(signpost, &mut String::new(), ask).await;
        sleep(if is_alone {
            LONE_CLAIM_PAUSE
        } else {
            CLAIM_PAUSE
        })
        .await;
    }
}
