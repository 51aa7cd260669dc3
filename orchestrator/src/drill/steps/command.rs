//! Steps that run `devral` itself, so that a drill tests the very commands that users type.

use std::process::Stdio;

use anyhow::{Context, Result, ensure};
use nix::unistd::Pid;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::Notify;

use super::queries::json_field;
use crate::docker::engine::Part;
use crate::drill::file::{Command, Interrupt, Text};
use crate::drill::session::Session;
use crate::drill::stage::own_command;

impl Session<'_> {
    /// Yields all that the command printed. It is an error unless it exits with 0 or was interrupted.
    pub(super) async fn command(&self, command: &Command) -> Result<String> {
        let texts = |texts: &[Text]| {
            texts
                .iter()
                .map(|t| self.text(t))
                .collect::<Result<Vec<_>>>()
        };
        let mut interrupt = None;
        let mut pointer: Option<String> = None;
        let arguments = match command {
            Command::Scale { scale, to, flags } => {
                let count = to.resolve(&self.values())?.to_string();
                [
                    vec!["scale".into(), self.text(scale)?, count],
                    texts(flags)?,
                ]
                .concat()
            }
            Command::Roll { roll, flags } => {
                [vec!["roll".into(), self.text(roll)?], texts(flags)?].concat()
            }
            Command::Switchover { switchover }
                if switchover.resolve(&self.values())? == ["any"] =>
            {
                vec!["switchover".into()]
            }
            Command::Switchover { switchover } => {
                vec![
                    "switchover".into(),
                    self.one(Some(switchover), Part::Store).await?.0,
                ]
            }
            Command::Devral {
                devral,
                interrupt: wanted,
                field,
            } => {
                interrupt = wanted.as_ref();
                pointer = field.as_ref().map(|field| self.text(field)).transpose()?;
                texts(devral)?
            }
        };
        // The command takes the project's lock for itself.
        let in_place = self.lock.take().is_some();
        let start = self.recorder.now();
        let output = self
            .spawn(&arguments, interrupt, pointer.as_deref(), in_place)
            .await;
        if !matches!(
            arguments.first().map(String::as_str),
            Some("status" | "check" | "url")
        ) {
            self.mark(arguments.join(" "), start);
        }
        self.lookout.relay.forget().await;
        if in_place {
            self.lock.replace(Some(self.project.lock().await?));
        }
        output
    }

    async fn spawn(
        &self,
        arguments: &[String],
        interrupt: Option<&Interrupt>,
        pointer: Option<&str>,
        in_place: bool,
    ) -> Result<String> {
        let mut command = own_command(self.project)?;
        command
            .args(arguments)
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        // On a project that stays, a command is left to finish or undo its change.
        let mut child = command.kill_on_drop(!in_place).spawn()?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (mut stdout, stderr) = pipes.context("the command has no output")?;
        let cue = interrupt.and_then(|interrupt| interrupt.on_output.as_ref());
        let (cue, cued) = (cue.map(|text| self.text(text)).transpose()?, Notify::new());
        let listen = async {
            let (mut lines, mut progress) = (BufReader::new(stderr).lines(), String::new());
            while let Some(line) = lines.next_line().await? {
                if cue.as_ref().is_some_and(|cue| line.contains(cue)) {
                    cued.notify_one();
                }
                progress += &(line + "\n");
            }
            Ok(progress)
        };
        let mut result = String::new();
        let mut signalled = false;
        let strike = async {
            if let (Some(interrupt), Some(pid)) = (interrupt, child.id()) {
                if cue.is_some() {
                    cued.notified().await;
                }
                if let Some(after) = &interrupt.after {
                    tokio::time::sleep(self.time(after)?).await;
                }
                let signal = interrupt.signal.resolve(&self.values())?;
                nix::sys::signal::kill(Pid::from_raw(pid.try_into()?), signal.0)?;
                signalled = true;
            }
            std::future::pending::<Result<(String, usize)>>().await
        };
        let (progress, _) = tokio::select! {
            failed = strike => failed?,
            ended = async { tokio::try_join!(listen, stdout.read_to_string(&mut result)) } => ended?,
        };
        let status = child.wait().await?;
        let output = (progress + &result).trim().to_owned();
        ensure!(
            signalled || interrupt.is_none(),
            "it ended before it could be interrupted: {output}"
        );
        ensure!(signalled || status.success(), "{output}");
        pointer.map_or(Ok(output), |pointer| json_field(&result, pointer))
    }
}
