//! Keeps one connection open, and runs the queue's jobs on it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use tokio::time::{sleep, timeout};

use super::health::Slot;
use super::{Pool, PoolError};
use crate::database::{ConnectError, Connection, Failure};
use crate::metrics::METRICS;

/// A connection that lasted this long was sound, and its loss is no reason to slow down.
const SOUND_AFTER: Duration = Duration::from_secs(1);
/// Keeps a cause that persists from becoming a busy loop.
const DOUBT_PAUSE: Duration = Duration::from_millis(10);
/// A login that hangs holds the others up this long.
const LOGIN_TURN: Duration = Duration::from_secs(1);

pub async fn work(pool: Arc<Pool>, slot: usize) {
    let (mut warming, mut setbacks) = (true, 0);
    loop {
        let opened = match warming {
            true => Connection::open(&pool.config.database).await,
            false => reopen(&pool).await,
        };
        let refused = match opened {
            Ok(connection) => {
                let opened = Instant::now();
                pool.update(|health, now| health.set(slot, Slot::Idle, now));
                serve(&pool, slot, connection).await;
                pool.update(|health, now| health.set(slot, Slot::Empty, now));
                if opened.elapsed() >= SOUND_AFTER {
                    setbacks = 0;
                }
                false
            }
            Err(error) => {
                METRICS.warmup_failures.inc_by(warming.into());
                let refused = error.refused;
                pool.update(|health, _| health.could_not_connect(slot, error));
                refused
            }
        };
        if !pool.config.refill {
            return;
        }
        if let Some(pause) = pause(setbacks, refused) {
            sleep(pause).await;
        }
        (warming, setbacks) = (false, setbacks.saturating_add(1));
    }
}

/// One at a time. A takeover cuts them all, and logins side by side would all end late.
async fn reopen(pool: &Pool) -> Result<Connection, ConnectError> {
    let _turn = timeout(LOGIN_TURN, pool.login.lock()).await;
    Connection::open(&pool.config.database).await
}

/// Returns when the connection is of no more use.
async fn serve(pool: &Pool, slot: usize, mut connection: Connection) {
    loop {
        let job = tokio::select! {
            biased;
            () = connection.closed() => return,
            job = pool.take(slot) => job,
        };
        if !pool.config.query_delay.is_zero() {
            sleep(pool.config.query_delay).await;
        }
        let result = match connection.run(&job.operation).await {
            Ok(outcome) => Ok(outcome),
            Err(Failure::Refused) => Err(PoolError::Failed),
            Err(Failure::Lost) => return pool.put_back(job),
            Err(Failure::Doubtful) => {
                sleep(DOUBT_PAUSE).await;
                pool.put_back(job);
                continue;
            }
        };
        let _client_gone = job.reply.send(result);
    }
}

/// The first attempts follow at once: in a takeover the gate holds them until there is a primary.
fn pause(setbacks: u32, refused: bool) -> Option<Duration> {
    let longest = Duration::from_millis(if refused { 1000 } else { 100 });
    let doublings = setbacks.checked_sub(2)?.min(10);
    Some(Duration::from_millis(5 << doublings).min(longest))
}
