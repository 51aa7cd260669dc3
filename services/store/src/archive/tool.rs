//! pgBackRest's far end, which reads this node's files for a base backup.

use crate::{
    brain::Brain,
    postgres::{SESSION_OPTIONS, Session},
    processes,
};
use anyhow::Context;
use devral_link::archive::Channel;
use std::{process::Stdio, time::Duration};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    process::{Child, Command},
    time::{Instant, sleep_until},
};

/// How much time a backup that had nothing to read may make up for.
const CREDIT: Duration = Duration::from_millis(100);

/// While one of these is held, the backup's checkpoint is paced.
struct Running<'a>(&'a Brain);

impl Drop for Running<'_> {
    fn drop(&mut self) {
        self.0.tell(|node| node.backup_runs(false));
    }
}

pub async fn run(
    brain: &Brain,
    command_line: &str,
    bytes_per_second: u64,
    channel: &mut Channel,
) -> anyhow::Result<()> {
    let words: Vec<String> = shlex::split(command_line).context("a quote is not closed")?;
    // The priority of a client's backend. Any lower would starve on a busy primary.
    let mut child: Child = Command::new("nice")
        .args(["-n", "5", "pgbackrest"])
        .args(words.iter().skip(1))
        .env("PGOPTIONS", SESSION_OPTIONS)
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .kill_on_drop(true)
        .spawn()
        .context("cannot run pgbackrest")?;
    let pipes = child.stdin.take().zip(child.stdout.take());
    let ((mut input, output), pid) = pipes.zip(child.id()).context("pgbackrest has ended")?;
    brain.tell(|node| node.backup_runs(true));
    let _running = Running(brain);
    channel.grant(()).await?;
    if words.iter().any(|word| word == "backup:remote") {
        name_the_timeline().await?;
    }
    let (mut from, to) = tokio::io::split(&mut channel.0);
    tokio::select! {
        ended = tokio::io::copy(&mut from, &mut input) => ended.map(drop)?,
        ended = pace(pid, bytes_per_second, output, to) => ended?,
    }
    Ok(())
}

/// pgBackRest takes the timeline from the control file, which has the old one until a promotion's own
/// checkpoint has ended. That is spread over minutes.
async fn name_the_timeline() -> anyhow::Result<()> {
    let is_behind = "SELECT 1 FROM pg_control_checkpoint()
        WHERE lpad(upper(to_hex(timeline_id)), 8, '0') <> left(pg_walfile_name(pg_current_wal_lsn()), 8)";
    let mut session = Session::default();
    if !session.rows(is_behind).await?.is_empty() {
        session.rows("CHECKPOINT").await?;
    }
    Ok(())
}

/// Passes a process's output on no faster than it may read its files.
async fn pace(
    pid: u32,
    bytes_per_second: u64,
    mut output: impl AsyncRead + Unpin,
    mut to: impl AsyncWrite + Unpin,
) -> std::io::Result<()> {
    let mut buffer: Vec<u8> = vec![0; 64 << 10];
    let (mut read, mut due): (u64, Instant) = (0, Instant::now());
    loop {
        let length: usize = output.read(&mut buffer).await?;
        if length == 0 {
            return Ok(());
        }
        to.write_all(&buffer[..length]).await?;
        to.flush().await?;
        let total: u64 = processes::io(pid, "rchar").unwrap_or(read);
        let more: u64 = total.saturating_sub(std::mem::replace(&mut read, total));
        due = due.max(Instant::now() - CREDIT)
            + Duration::from_secs_f64(more as f64 / bytes_per_second.max(1) as f64);
        sleep_until(due).await;
    }
}
