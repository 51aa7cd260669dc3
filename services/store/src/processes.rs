//! The container's other processes.

use anyhow::{Context, ensure};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use std::{fs, process::Stdio};
use tokio::{io::AsyncWriteExt, process::Command};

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

/// The live processes that run one of `programs`.
pub fn running(programs: &[&str]) -> Vec<u32> {
    let runs = |pid: &u32| {
        fs::read_link(format!("/proc/{pid}/exe"))
            .is_ok_and(|exe| programs.iter().any(|p| exe.ends_with(p)))
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(runs)
        .collect()
}

/// PostgreSQL's startup process, and the WAL segment that it is at.
pub fn startup() -> Option<(u32, String)> {
    running(&["postgres"]).into_iter().find_map(|pid| {
        let title: String = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let (_, activity) = title.trim_end_matches(['\0', ' ']).split_once("startup ")?;
        Some((pid, activity.rsplit(' ').next()?.to_owned()))
    })
}

/// The processor time that a process has used.
pub fn cpu_ticks(pid: u32) -> Option<u64> {
    let stat: String = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let user_and_system = stat.rsplit_once(") ")?.1.split(' ').skip(11).take(2);
    user_and_system.map(|ticks| ticks.parse::<u64>().ok()).sum()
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
    for pid in running(&[program]) {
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
