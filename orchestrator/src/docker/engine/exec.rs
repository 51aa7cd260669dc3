//! Commands run inside a container.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use bollard::container::LogOutput;
use bollard::exec::StartExecResults;
use bollard::models::ExecConfig;
use futures_util::TryStreamExt;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};

use super::{Container, Engine};

#[derive(Debug, Clone)]
pub struct ExecOutput {
    pub code: i64,
    pub stdout: String,
    pub stderr: String,
}

impl ExecOutput {
    pub fn succeeded(&self) -> bool {
        self.code == 0
    }

    /// What the command said for itself. The engine reports a missing program on stdout.
    pub fn complaint(&self) -> String {
        match [self.stderr.trim(), self.stdout.trim()]
            .into_iter()
            .find(|text| !text.is_empty())
        {
            Some(text) => text.to_owned(),
            None => format!("exit code {}", self.code),
        }
    }

    /// The standard output of a command that succeeded.
    pub fn checked(self) -> Result<String> {
        if !self.succeeded() {
            bail!(self.complaint());
        }
        Ok(self.stdout)
    }
}

impl Engine {
    /// Runs `command`, with no shell, and waits for its end. Any exit code is `Ok`.
    pub async fn exec(&self, container: &Container, command: &[&str]) -> Result<ExecOutput> {
        self.exec_reading(container, command, None).await
    }

    /// [`Engine::exec`] with an input, which no list of processes shows.
    pub(crate) async fn exec_reading(
        &self,
        container: &Container,
        command: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Send + Unpin)>,
    ) -> Result<ExecOutput> {
        let mut stdout = Vec::new();
        let output = self
            .exec_streams(container, command, stdin, &mut stdout)
            .await?;
        Ok(ExecOutput {
            stdout: String::from_utf8_lossy(&stdout).into_owned(),
            ..output
        })
    }

    /// [`Engine::exec`], for a command or a container that may hang.
    pub async fn exec_within(
        &self,
        container: &Container,
        command: &[&str],
        limit: Duration,
    ) -> Result<ExecOutput> {
        tokio::time::timeout(limit, self.exec(container, command))
            .await
            .with_context(|| {
                format!(
                    "{container} did not answer in {}",
                    humantime::format_duration(limit)
                )
            })?
    }

    /// Runs `command` with its input and output streamed, so neither needs to fit in memory.
    pub async fn exec_streams(
        &self,
        container: &Container,
        command: &[&str],
        stdin: Option<&mut (dyn AsyncRead + Send + Unpin)>,
        stdout: &mut (dyn AsyncWrite + Send + Unpin),
    ) -> Result<ExecOutput> {
        let config = ExecConfig {
            cmd: Some(command.iter().map(|word| (*word).to_owned()).collect()),
            attach_stdin: Some(stdin.is_some()),
            attach_stdout: Some(true),
            attach_stderr: Some(true),
            ..Default::default()
        };
        let context = || {
            format!(
                "cannot run {} in {container}",
                command.first().unwrap_or(&"a command")
            )
        };
        let id = self
            .docker
            .create_exec(&container.id, config)
            .await
            .with_context(context)?
            .id;
        let started = self
            .docker
            .start_exec(&id, None)
            .await
            .with_context(context)?;
        let StartExecResults::Attached {
            mut output,
            mut input,
        } = started
        else {
            bail!(context());
        };
        let feed = async {
            if let Some(stdin) = stdin {
                match tokio::io::copy(stdin, &mut input).await {
                    Ok(_) => drop(input.shutdown().await),
                    // The command has stopped reading. Its exit code will say whether that is bad.
                    Err(error) if error.kind() == std::io::ErrorKind::BrokenPipe => {}
                    Err(error) => return error,
                }
            }
            std::future::pending().await
        };
        let collect = async {
            let mut stderr = Vec::new();
            while let Some(chunk) = output.try_next().await? {
                match chunk {
                    LogOutput::StdErr { message } => stderr.extend_from_slice(&message),
                    other => stdout.write_all(&other.into_bytes()).await?,
                }
            }
            stdout.flush().await?;
            anyhow::Ok(String::from_utf8_lossy(&stderr).into_owned())
        };
        let stderr = tokio::select! {
            error = feed => return Err(error).with_context(context),
            stderr = collect => stderr.with_context(context)?,
        };
        let code = self.exit_code(&id).await.with_context(context)?;
        Ok(ExecOutput {
            code,
            stdout: String::new(),
            stderr,
        })
    }

    /// The streams close a moment before the engine records the exit.
    async fn exit_code(&self, exec: &str) -> Result<i64> {
        for _ in 0..1000 {
            let details = self.docker.inspect_exec(exec).await?;
            if let (Some(false), Some(code)) = (details.running, details.exit_code) {
                return Ok(code);
            }
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        bail!("its output ended while it was still running")
    }
}
