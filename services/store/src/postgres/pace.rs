//! Holds a checkpoint to the disk's speed.
//!
//! PostgreSQL writes a requested checkpoint as fast as the kernel takes it, and every commit then
//! queues behind all of that. Its only other speed is minutes long, whatever there is to write. So
//! the checkpointer is paused whenever a small write of our own has to wait.

use crate::{brain::Brain, files::VOLUME, processes};
use devral_cluster::node::Node;
use nix::sys::signal::Signal;
use std::{fs::File, io, os::unix::fs::FileExt, time::Duration};
use tokio::{
    task::spawn_blocking,
    time::{sleep, timeout},
};

/// How long the checkpointer runs unwatched, and how long a write may take before the disk is behind.
const SLICE: Duration = Duration::from_millis(10);
/// What the checkpointer may write before the disk is tried.
const BURST: u64 = 2 << 20;
/// It may hold a lock while it is paused.
const LONGEST_PAUSE: Duration = Duration::from_secs(5);

pub async fn pace_checkpoints(brain: &Brain) {
    loop {
        brain.when(Node::paces_checkpoints).await;
        tokio::select! {
            () = brain.when(|node| !node.paces_checkpoints()) => {}
            _it_has_ended = pace() => sleep(SLICE * 10).await,
        }
    }
}

async fn pace() -> Option<()> {
    sleep(SLICE).await;
    let checkpointer: processes::Process = processes::auxiliary("checkpointer")?;
    let mut drained: u64 = processes::io(checkpointer.pid, "wchar")?;
    let mut scratch: Option<File> = None;
    loop {
        sleep(SLICE).await;
        let written: u64 = processes::io(checkpointer.pid, "wchar")?;
        if written < drained + BURST {
            continue;
        }
        let file: Option<File> = scratch.take();
        let mut trial = spawn_blocking(move || write_through(file));
        let done = loop {
            if let Ok(done) = timeout(SLICE, &mut trial).await {
                break done;
            }
            let _paused = Pause::of(checkpointer.pid);
            if let Ok(done) = timeout(LONGEST_PAUSE, &mut trial).await {
                break done;
            }
        };
        (scratch, drained) = (Some(done.ok()?.ok()?), written);
    }
}

/// Syncs one block of a file that has no name. Written again, it needs nothing of the journal.
fn write_through(file: Option<File>) -> io::Result<File> {
    let file: File = match file {
        Some(file) => file,
        None => tempfile::tempfile_in(VOLUME)?,
    };
    file.write_all_at(&[0; 4096], 0)?;
    file.sync_data()?;
    Ok(file)
}

/// A process that is stopped until this is dropped.
struct Pause(u32);

impl Pause {
    fn of(pid: u32) -> Self {
        processes::signal(pid, Signal::SIGSTOP);
        Self(pid)
    }
}

impl Drop for Pause {
    fn drop(&mut self) {
        processes::signal(self.0, Signal::SIGCONT);
    }
}
