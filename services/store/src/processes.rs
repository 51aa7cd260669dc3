//! The container's other processes.

use anyhow::{Context, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{fs, process::Stdio};
use tokio::{io::AsyncWriteExt, process::Command};

/// Everything that writes to the data directory.
pub const WRITERS: [&str; 4] = ["postgres", "initdb", "pg_basebackup", "pg_rewind"];

/// Runs a tool to its end, and returns what it printed. Dropping the future kills it.
pub async fn run(command: &mut Command, input: &str) -> anyhow::Result<String> {
    let program: String = command
        .as_std()
        .get_program()
        .to_string_lossy()
        .into_owned();
    let piped = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped());
    let mut child = piped
        .kill_on_drop(true)
        .spawn()
        .with_context(|| format!("cannot run {program}"))?;
    if let Some(mut stdin) = child.stdin.take() {
        stdin.write_all(input.as_bytes()).await?;
    }
    let output = child.wait_with_output().await?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        complaint.trim().replace('\n', " ")
    );
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

pub fn signal(pid: u32, signal: Signal) {
    let _already_gone = kill(Pid::from_raw(pid.cast_signed()), signal);
}

#[derive(Debug, PartialEq, Eq)]
pub struct Process {
    pub pid: u32,
    pub program: String,
    pub waits_for_disk: bool,
    /// The processor time that it has used, in hundredths of a second.
    pub ticks: u64,
}

impl Process {
    /// Reads `/proc/PID/stat`, which is there until the process has let go of its memory and files.
    /// Its `exe` link goes sooner, while shared memory is still attached.
    fn parse(stat: &str) -> Option<Self> {
        let (pid, rest) = stat.split_once(" (")?;
        let (program, fields) = rest.rsplit_once(") ")?;
        let fields: Vec<&str> = fields.split(' ').collect();
        let state: &str = fields.first().filter(|state| !["Z", "X"].contains(state))?;
        let user_and_system = fields.get(11..13)?.iter().map(|n| n.parse::<u64>().ok());
        Some(Self {
            pid: pid.parse().ok()?,
            program: program.to_owned(),
            waits_for_disk: state == "D",
            ticks: user_and_system.sum::<Option<u64>>()?,
        })
    }

    /// If this is PostgreSQL's process of that kind, the last word of its title.
    pub fn activity(&self, kind: &str) -> Option<String> {
        let title: String = fs::read_to_string(format!("/proc/{}/cmdline", self.pid)).ok()?;
        // With `cluster_name` set, that comes first.
        let mut words = title
            .rsplit(": ")
            .next()?
            .split(['\0', ' '])
            .filter(|w| !w.is_empty());
        (words.next()? == kind).then(|| words.next_back().unwrap_or_default().to_owned())
    }
}

/// One of the counters in `/proc/PID/io`: `rchar` or `wchar`, the bytes read or written.
pub fn io(pid: u32, counter: &str) -> Option<u64> {
    let text: String = fs::read_to_string(format!("/proc/{pid}/io")).ok()?;
    let value = text
        .lines()
        .find_map(|line| line.strip_prefix(counter)?.strip_prefix(": "));
    value?.parse().ok()
}

/// The processes of `programs` that have not wholly ended.
pub fn running(programs: &[&str]) -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse::<u32>().ok())
        .filter_map(|pid| Process::parse(&fs::read_to_string(format!("/proc/{pid}/stat")).ok()?))
        .filter(|process| programs.contains(&process.program.as_str()))
        .collect()
}

/// PostgreSQL's one process of a kind, such as `startup`.
pub fn auxiliary(kind: &str) -> Option<Process> {
    let mut all = running(&["postgres"]).into_iter();
    all.find(|process| process.activity(kind).is_some())
}

/// If the process is asleep, something that tells this sleep from its next.
pub fn current_sleep(pid: u32) -> Option<String> {
    let status: String = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
    let count: &str = status
        .lines()
        .find(|line| line.starts_with("voluntary_ctxt_switches"))?;
    status.contains("S (sleeping)").then(|| count.to_owned())
}

/// The resident memory of all processes of one program, with what they share counted once.
pub fn resident_bytes(program: &str) -> u64 {
    let (mut own, mut shared): (u64, u64) = (0, 0);
    for Process { pid, .. } in running(&[program]) {
        let status: String = fs::read_to_string(format!("/proc/{pid}/status")).unwrap_or_default();
        let field = |name: &str| -> u64 {
            let value = status
                .lines()
                .find_map(|line| line.strip_prefix(name)?.split_whitespace().next());
            value
                .and_then(|kibibytes| kibibytes.parse().ok())
                .unwrap_or(0)
        };
        own += field("RssAnon:");
        shared = shared.max(field("RssFile:") + field("RssShmem:"));
    }
    (own + shared) * 1024
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_process_counts_until_it_is_a_zombie() {
        let stat =
            |state| format!("7 (postgres) {state} 1 7 7 0 -1 4 0 0 0 0 30 12 0 0 20 0 1 0 9 0 0");
        let exiting = Process::parse(&stat("D")).unwrap();
        assert_eq!(
            (exiting.pid, exiting.waits_for_disk, exiting.ticks),
            (7, true, 42)
        );
        assert_eq!(Process::parse(&stat("Z")), None);
    }
}
