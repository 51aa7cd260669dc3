//! Steady clients of one app, and the count of what they were told.

use std::collections::{BTreeMap, HashSet};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::visitor::{App, Failure, Step, Visitor};

const CLIENTS: usize = 4;
/// Between the starts of one client's requests, unless the last takes longer.
const INTERVAL: Duration = Duration::from_millis(250);

#[derive(Default)]
pub struct Tally {
    pub requests: u32,
    pub failures: BTreeMap<Failure, u32>,
}

impl Tally {
    pub fn count(&mut self, outcome: Result<(), Failure>) {
        self.requests += 1;
        if let Err(failure) = outcome {
            *self.failures.entry(failure).or_default() += 1;
        }
    }

    pub fn failed(&self) -> u32 {
        self.failures.values().sum()
    }

    pub fn server_errors(&self) -> u32 {
        let all = self.failures.iter();
        all.filter(|(failure, _)| matches!(failure, Failure::Answer(500, _)))
            .map(|(_, count)| count)
            .sum()
    }
}

#[derive(Default)]
struct Log {
    tally: Tally,
    acknowledged: HashSet<i64>,
    /// When each client sent its last write that succeeded.
    written: [Option<Instant>; CLIENTS],
}

pub struct Load {
    pub app: App,
    log: Arc<Mutex<Log>>,
    clients: JoinSet<()>,
}

impl Load {
    pub fn start(visitor: Visitor) -> Self {
        let (log, mut clients): (Arc<Mutex<Log>>, JoinSet<()>) = Default::default();
        for client in 0..CLIENTS {
            clients.spawn(visit(client, visitor.clone(), log.clone()));
        }
        let app: App = visitor.app;
        Self { app, log, clients }
    }

    pub fn all_have_written_since(&self, moment: Instant) -> bool {
        lock(&self.log).written.iter().all(|at| *at > Some(moment))
    }

    /// The requests that have ended since the last call.
    pub fn take_tally(&self) -> Tally {
        std::mem::take(&mut lock(&self.log).tally)
    }

    /// Returns the numbers whose writes were acknowledged.
    pub async fn stop(mut self) -> HashSet<i64> {
        self.clients.shutdown().await;
        std::mem::take(&mut lock(&self.log).acknowledged)
    }
}

async fn visit(client: usize, visitor: Visitor, log: Arc<Mutex<Log>>) {
    sleep(INTERVAL * client as u32 / CLIENTS as u32).await;
    let mut ticks = interval(INTERVAL);
    ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
    // Each client starts at another step, and writes numbers that no other does.
    let steps = visitor.app.steps().iter().cycle().skip(client);
    for (&step, number) in steps.zip((client as i64..).step_by(CLIENTS)) {
        ticks.tick().await;
        let sent: Instant = Instant::now();
        let outcome: Result<(), Failure> = visitor.take(step, number).await;
        let mut log = lock(&log);
        if step == Step::Write && outcome.is_ok() {
            log.acknowledged.insert(number);
            log.written[client] = Some(sent);
        }
        log.tally.count(outcome);
    }
}

fn lock(log: &Mutex<Log>) -> MutexGuard<'_, Log> {
    log.lock().unwrap_or_else(PoisonError::into_inner)
}
