//! The pool: one queue of operations, and a worker for each connection.
//!
//! Requests do not borrow connections. So after a takeover the first connection to open serves
//! the oldest request, and a client that hangs up cannot interrupt a commit.

mod health;
mod worker;

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Instant;

use tokio::sync::{Notify, oneshot};
use tokio::task::JoinSet;

use crate::config::PoolConfig;
use crate::loan::{Operation, Outcome};
use crate::metrics::METRICS;
use health::{Health, Slot};

#[derive(Debug, thiserror::Error)]
pub enum PoolError {
    #[error("the queue of {0} requests is full; nothing was changed, try again")]
    QueueFull(usize),
    #[error("this replica has no database connection; nothing was changed, try again")]
    Empty,
    #[error("the database was not available in time; nothing was changed, try again")]
    Deadline,
    #[error("the database did not confirm the write; repeat it, with the same Idempotency-Key")]
    Unknown,
    #[error("the database refused the statement; the replica's log says why")]
    Failed,
}

pub struct Pool {
    config: PoolConfig,
    started: Instant,
    state: Mutex<State>,
    work: Notify,
    login: tokio::sync::Mutex<()>,
}

struct State {
    queue: VecDeque<Job>,
    health: Health,
    was_ready: bool,
}

struct Job {
    operation: Operation,
    /// It has been sent to the database at least once.
    attempted: Arc<AtomicBool>,
    reply: oneshot::Sender<Result<Outcome, PoolError>>,
}

impl Pool {
    /// Begins to open every connection at once. They close when the tasks are dropped.
    pub fn open(config: PoolConfig, started: Instant) -> (Arc<Self>, JoinSet<()>) {
        let pool = Arc::new(Self {
            state: Mutex::new(State {
                queue: VecDeque::new(),
                health: Health::new(config.size, config.refill),
                was_ready: false,
            }),
            config,
            started,
            work: Notify::new(),
            login: tokio::sync::Mutex::default(),
        });
        let workers = (0..pool.config.size).map(|slot| worker::work(pool.clone(), slot));
        let workers = workers.collect();
        (pool, workers)
    }

    /// Runs `operation`, through any number of lost connections, until the deadline.
    pub async fn run(&self, operation: Operation) -> Result<Outcome, PoolError> {
        let (reply, mut replied) = oneshot::channel();
        let (writes, attempted) = (operation.writes(), Arc::new(AtomicBool::new(false)));
        self.enqueue(Job {
            operation,
            attempted: attempted.clone(),
            reply,
        })?;
        let error = match tokio::time::timeout(self.config.deadline, &mut replied).await {
            Ok(Ok(result)) => return result,
            Ok(Err(_dropped)) => PoolError::Empty,
            Err(_late) => PoolError::Deadline,
        };
        // Under the lock, so that no worker can start the job after this has called it unsent.
        let _state = self.state();
        replied.close();
        Err(match writes && attempted.load(SeqCst) {
            true => PoolError::Unknown,
            false => error,
        })
    }

    pub fn ready(&self) -> Result<(), String> {
        let health = &self.state().health;
        health.ready(Instant::now(), self.config.deadline)
    }

    pub fn refresh_metrics(&self) {
        let State { queue, health, .. } = &mut *self.state();
        queue.retain(|job| !job.reply.is_closed());
        METRICS.pool_size.set(self.config.size as i64);
        METRICS.pool_open.set(health.open() as i64);
        METRICS.pool_in_use.set(health.in_use() as i64);
        METRICS.pool_waiting.set(queue.len() as i64);
        METRICS.pool_warmed.set(health.is_warmed().into());
    }

    fn enqueue(&self, job: Job) -> Result<(), PoolError> {
        let State { queue, health, .. } = &mut *self.state();
        if health.is_hopeless() {
            return Err(PoolError::Empty);
        }
        if queue.len() >= self.config.queue_limit {
            queue.retain(|job| !job.reply.is_closed());
        }
        // A job that an idle worker is about to take is not waiting.
        if queue.len() >= self.config.queue_limit + health.open() - health.in_use() {
            return Err(PoolError::QueueFull(self.config.queue_limit));
        }
        queue.push_back(job);
        self.work.notify_one();
        Ok(())
    }

    /// The oldest job that someone still waits for.
    async fn take(&self, slot: usize) -> Job {
        loop {
            let mut more = std::pin::pin!(self.work.notified());
            more.as_mut().enable();
            if let Some(job) = self.try_take(slot) {
                return job;
            }
            more.await;
        }
    }

    fn try_take(&self, slot: usize) -> Option<Job> {
        let State { queue, health, .. } = &mut *self.state();
        let job = std::iter::from_fn(|| queue.pop_front()).find(|job| !job.reply.is_closed());
        let now = Instant::now();
        let activity = job.as_ref().map_or(Slot::Idle, |_| Slot::Busy(now));
        health.set(slot, activity, now);
        job.inspect(|job| job.attempted.store(true, SeqCst))
    }

    fn put_back(&self, job: Job) {
        METRICS.retries.inc();
        self.state().queue.push_front(job);
        self.work.notify_one();
    }

    /// Records that a connection opened, closed or could not be opened.
    fn update(&self, change: impl FnOnce(&mut Health, Instant)) {
        let (mut state, now) = (self.state(), Instant::now());
        change(&mut state.health, now);
        if state.health.is_hopeless() {
            state.queue.clear();
        }
        if !state.was_ready && state.health.ready(now, self.config.deadline).is_ok() {
            state.was_ready = true;
            let (took, open) = (now - self.started, state.health.open());
            METRICS.ready_seconds.set(took.as_secs_f64());
            tracing::info!("ready in {took:.1?}, with {open} connections");
        }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
