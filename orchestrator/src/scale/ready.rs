//! Whether a container can do work, by its own health check.
//!
//! The engine runs that check seldom, so devral runs it too: a replica's time to ready is then its
//! own, not the check's interval.

use std::time::Duration;

use anyhow::{Result, bail};
use bollard::models::{ContainerInspectResponse, HealthStatusEnum};

use crate::engine::{Container, Engine};

/// How long a container with no health check must stay up to count as ready.
pub const SETTLE: Duration = Duration::from_secs(2);
const CHECK_LIMIT: Duration = Duration::from_secs(5);
const LONGEST_PAUSE: Duration = Duration::from_millis(500);

#[derive(Debug, Clone)]
pub struct HealthCheck {
    command: Vec<String>,
    limit: Duration,
}

impl HealthCheck {
    pub fn of(details: &ContainerInspectResponse) -> Option<Self> {
        let config = details.config.as_ref()?;
        let check = config.healthcheck.as_ref()?;
        let (kind, words) = check.test.as_ref()?.split_first()?;
        let shell = match kind.as_str() {
            "CMD" => Vec::new(),
            "CMD-SHELL" => config
                .shell
                .clone()
                .unwrap_or_else(|| vec!["/bin/sh".into(), "-c".into()]),
            _ => return None,
        };
        let stated = check
            .timeout
            .filter(|nanos| *nanos > 0)
            .map(|nanos| Duration::from_nanos(nanos.unsigned_abs()));
        Some(Self {
            command: [shell, words.to_vec()].concat(),
            limit: stated.unwrap_or(CHECK_LIMIT),
        })
    }

    /// Runs the check once. The error is what it said.
    pub async fn run(&self, engine: &Engine, container: &Container) -> Result<()> {
        let command: Vec<_> = self.command.iter().map(String::as_str).collect();
        engine
            .exec_within(container, &command, self.limit)
            .await?
            .checked()
            .map(drop)
    }
}

/// Returns once the check passes, and fails if the container exits first. The caller sets the
/// deadline, and finds the check's last words in `complaint`.
pub async fn wait(engine: &Engine, container: &Container, complaint: &mut String) -> Result<()> {
    let first = engine.inspect(container).await?;
    let check = HealthCheck::of(&first);
    let began = tokio::time::Instant::now();
    loop {
        let passed = match &check {
            Some(check) => check
                .run(engine, container)
                .await
                .map_err(|error| *complaint = format!("{error:#}"))
                .is_ok(),
            None => began.elapsed() >= SETTLE,
        };
        let now = engine.inspect(container).await?;
        let state = now.state.unwrap_or_default();
        if state.running != Some(true)
            || state.restarting == Some(true)
            || now.restart_count != first.restart_count
        {
            match (state.oom_killed, state.exit_code) {
                (Some(true), _) => bail!("it ran out of memory"),
                (_, Some(code)) if code != 0 => bail!("it exited with code {code}"),
                _ => bail!("it exited"),
            }
        }
        if passed {
            return Ok(());
        }
        tokio::time::sleep((began.elapsed() / 10).clamp(Duration::from_millis(20), LONGEST_PAUSE))
            .await;
    }
}

/// Waits for the engine's own verdict, which is what proxies that follow Docker route by.
pub async fn wait_for_engine(engine: &Engine, container: &Container) -> Result<()> {
    loop {
        let health = engine
            .inspect(container)
            .await?
            .state
            .and_then(|state| state.health);
        match health.and_then(|health| health.status) {
            Some(HealthStatusEnum::STARTING | HealthStatusEnum::UNHEALTHY) => {}
            _ => return Ok(()),
        }
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}
