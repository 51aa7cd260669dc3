//! Whether a rebuild is getting anywhere, by what PostgreSQL and its tools do.

use crate::{brain::Brain, processes};
use devral_cluster::node::Node;
use std::{collections::BTreeMap, convert::Infallible, time::Duration};
use tokio::time::sleep;

const PERIOD: Duration = Duration::from_millis(500);

/// In one period, more than a server that only tries its upstream again and logs that it failed.
const BYTES: u64 = 8 << 10;
const TICKS: u64 = 5;

pub async fn report(brain: &Brain) -> Infallible {
    let mut before: BTreeMap<u32, (u64, u64)> = BTreeMap::new();
    loop {
        sleep(PERIOD).await;
        let now: BTreeMap<u32, (u64, u64)> = (processes::running(&processes::WRITERS).iter())
            .filter(|process| !trickles(process))
            .map(|process| (process.pid, (bytes(process), process.ticks)))
            .collect();
        let worked = |(pid, (bytes, ticks)): (&u32, &(u64, u64))| {
            before
                .get(pid)
                .is_some_and(|then| *bytes >= then.0 + BYTES || *ticks >= then.1 + TICKS)
        };
        if now.iter().any(worked) {
            brain.tell(Node::rebuild_moved);
        }
        before = now;
    }
}

/// These two write old pages for minutes, also while replay stands still. The checkpointer has a
/// word in its title only during a stop or a promotion, which do wait for it.
fn trickles(process: &processes::Process) -> bool {
    process.activity("background").is_some()
        || process
            .activity("checkpointer")
            .is_some_and(|word| word.is_empty())
}

/// A server that waits for WAL reads the same page again and again.
fn bytes(process: &processes::Process) -> u64 {
    let read = processes::io(process.pid, "rchar").filter(|_| process.program != "postgres");
    read.unwrap_or(0) + processes::io(process.pid, "wchar").unwrap_or(0)
}
