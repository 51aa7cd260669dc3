//! Other programs, which end with all their children when they are dropped.

use anyhow::Context;
use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use std::process::{Output, Stdio};
use tokio::{
    io::{AsyncRead, AsyncWrite, AsyncWriteExt},
    process::{Child, Command},
};

#[derive(Clone, Copy)]
pub enum Pace {
    /// Someone waits for it.
    Full,
    /// At the priority of a client's backend, below that of the store's heartbeat. Any lower would starve.
    Gentle,
}

impl Pace {
    pub fn command(self, program: &str) -> Command {
        let mut command = Command::new("nice");
        let niceness: &str = match self {
            Self::Full => "0",
            Self::Gentle => "5",
        };
        command.args(["-n", niceness, program]);
        command
    }
}

/// Signals a process group when it is dropped.
pub struct Group(Option<Pid>, Signal);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(group) = self.0 {
            let _already_gone = killpg(group, self.1);
        }
    }
}

pub fn start(command: &mut Command, ending: Signal) -> anyhow::Result<(Child, Group)> {
    let name: String = command.as_std().get_program().to_string_lossy().into();
    let child: Child =
        (command.process_group(0).spawn()).with_context(|| format!("cannot run {name}"))?;
    let group = Group(
        child.id().map(|pid| Pid::from_raw(pid.cast_signed())),
        ending,
    );
    Ok((child, group))
}

/// Any exit code is `Ok`.
pub async fn run(command: &mut Command, input: &[u8]) -> anyhow::Result<Output> {
    (command.stdin(Stdio::piped()).stdout(Stdio::piped())).stderr(Stdio::piped());
    let (mut child, mut group) = start(command, Signal::SIGKILL)?;
    let mut stdin = child.stdin.take().context("it has no input")?;
    let feed = async move { stdin.write_all(input).await };
    let (_its_exit_code_says_why, output) = tokio::join!(feed, child.wait_with_output());
    group.0 = None;
    Ok(output?)
}

/// Joins the program that runs this one to a stream, until either ends.
pub async fn join_stdio(stream: impl AsyncRead + AsyncWrite) -> anyhow::Result<()> {
    let (mut from, mut to) = tokio::io::split(stream);
    let (mut input, mut output) = (tokio::io::stdin(), tokio::io::stdout());
    tokio::select! {
        ended = tokio::io::copy(&mut input, &mut to) => ended?,
        ended = tokio::io::copy(&mut from, &mut output) => ended?,
    };
    Ok(output.flush().await?)
}
