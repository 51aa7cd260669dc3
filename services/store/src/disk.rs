//! Tells a disk that is busy from one that is stalled: the first gets writes done.

use crate::{
    brain::Brain,
    files::{self, VOLUME},
    processes::{self, Process},
};
use devral_cluster::node::Strain;
use nix::sys::stat::{major, minor};
use std::{fs, os::unix::fs::MetadataExt, time::Duration};
use tokio::{
    sync::watch,
    time::{Instant, sleep},
};

/// A disk that writes less than this is as good as stalled.
const SLOWEST_BYTES_A_SECOND: f64 = 256.0 * 1024.0;

/// What the disk did in one period, and who waited for it at the end.
#[derive(Clone, Copy)]
pub struct Reading {
    pub since: Instant,
    pub works: bool,
    /// Others may share the device, so its work is a strain only while PostgreSQL waits for it.
    pub strain: Strain,
    /// Under strain: a backend is starting up for the superuser, so the postmaster is not hung.
    pub login_has_begun: bool,
}

impl Default for Reading {
    fn default() -> Self {
        Self {
            since: Instant::now(),
            works: false,
            strain: Strain::None,
            login_has_begun: false,
        }
    }
}

/// Reads the volume's space and its disk each period.
pub async fn watch(brain: &Brain, period: Duration, readings: &watch::Sender<Reading>) {
    let counters: Option<String> = counters();
    let written = || bytes_written(counters.as_ref()?);
    let mut is_full: bool = false;
    loop {
        is_full = files::volume_space().map_or(is_full, |space| space.is_full(is_full));
        brain.tell(|node| {
            node.measured_strain(readings.borrow().strain);
            node.measured_volume(is_full);
        });
        let (since, before): (Instant, Option<u64>) = (Instant::now(), written());
        sleep(period).await;
        let enough: f64 = since.elapsed().as_secs_f64() * SLOWEST_BYTES_A_SECOND;
        let works: bool = (written().zip(before))
            .is_some_and(|(now, then)| now.saturating_sub(then) as f64 >= enough);
        let all: Vec<Process> = if works {
            processes::running(&processes::WRITERS)
        } else {
            Vec::new()
        };
        let strain: Strain = strain(&all);
        readings.send_replace(Reading {
            since,
            works,
            strain,
            login_has_begun: strain != Strain::None && all.iter().any(is_logging_in),
        });
    }
}

/// The kernel's counters for the volume's device. A filesystem with no one device, such as ZFS or
/// NFS, has none, and its disk is never taken for busy.
fn counters() -> Option<String> {
    let device: u64 = fs::metadata(VOLUME).ok()?.dev();
    Some(format!(
        "/sys/dev/block/{}:{}/stat",
        major(device),
        minor(device)
    ))
}

fn bytes_written(counters: &str) -> Option<u64> {
    let counters: String = fs::read_to_string(counters).ok()?;
    let sectors: u64 = counters.split_whitespace().nth(6)?.parse().ok()?;
    Some(sectors * 512)
}

fn strain(all: &[Process]) -> Strain {
    let waiting = || all.iter().filter(|process| process.waits_for_disk);
    if waiting().any(|process| process.activity("walreceiver").is_some()) {
        Strain::Wal
    } else if waiting().next().is_some() {
        Strain::Data
    } else {
        Strain::None
    }
}

/// A backend's title starts with its user.
fn is_logging_in(process: &Process) -> bool {
    (process.activity("postgres"))
        .is_some_and(|stage| stage == "startup" || stage == "authentication")
}
