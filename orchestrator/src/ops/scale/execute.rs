//! Takes a plan's steps, and undoes the one that fails.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow};
use futures_util::future::try_join_all;
use serde::Serialize;

use super::create::Creator;
use super::plan::Step;
use super::ready::{self, HealthCheck};
use super::rotation::{Order, Rotation};
use crate::docker::engine::Container;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::{self, Progress};

const LOG_LINES: usize = 10;
const INQUIRY_PAUSE: Duration = Duration::from_secs(1);

#[derive(Debug, Clone, Serialize)]
pub struct Started {
    pub name: String,
    /// From the start of its process until its health check passed, or else the distributor's.
    pub ready_seconds: f64,
}

pub struct Execution<'a> {
    pub project: &'a Project,
    pub service: &'a str,
    pub creator: Creator,
    pub rotation: Rotation,
    pub timeout: Duration,
    pub progress: &'a Progress,
    pub interrupt: &'a Interrupt,
    pub started: Vec<Started>,
    /// Stopped and not yet removed.
    pub resting: Vec<Container>,
}

impl Execution<'_> {
    pub async fn run(&mut self, steps: &[Step]) -> Result<()> {
        let Err(error) = self.take(steps).await else {
            return Ok(());
        };
        for old in std::mem::take(&mut self.resting) {
            self.progress.step(format!("roll back: start {old} again"));
            if let Err(trouble) = self.revive(&old).await {
                self.progress
                    .line(format!("{old} did not come back: {trouble:#}"));
            }
        }
        Err(error)
    }

    async fn take(&mut self, steps: &[Step]) -> Result<()> {
        let engine = &self.project.engine;
        // A run that was killed may have left a replica drained.
        let existing = self.project.service(self.service).await?;
        try_join_all(
            existing
                .iter()
                .map(|one| self.rotation.tell(engine, Order::Undrain, one)),
        )
        .await?;
        for (index, step) in steps.iter().enumerate() {
            // A replica that has been stopped for good is removed even then.
            if self.interrupt.is_set() && !matches!(step, Step::Remove(_)) {
                return Err(failure("interrupted"));
            }
            self.progress
                .step(format!("[{}/{}] {step}", index + 1, steps.len()));
            match step {
                Step::Start => {
                    self.start(
                        steps[index..]
                            .iter()
                            .any(|later| matches!(later, Step::Stop(_))),
                    )
                    .await?
                }
                Step::Stop(name) => self.stop(self.named(name).await?).await?,
                Step::Remove(name) => {
                    self.resting.retain(|old| old.name != *name);
                    engine.remove(&self.named(name).await?).await?;
                }
                Step::Await(name) => drop(self.ready(&self.named(name).await?, false).await?),
            }
        }
        Ok(())
    }

    async fn start(&mut self, before_a_stop: bool) -> Result<()> {
        let new = self.creator.create(self.project, self.service).await?;
        let attempt = async {
            self.project.engine.start(&new).await.map_err(failure)?;
            self.ready(&new, before_a_stop).await
        };
        match attempt.await {
            Ok(time) => {
                self.progress
                    .line(format!("{new} is ready after {}", output::seconds(time)));
                self.started.push(Started {
                    name: new.name,
                    ready_seconds: time.as_secs_f64(),
                });
                Ok(())
            }
            Err(error) => {
                self.progress.step(format!("roll back: remove {new}"));
                // It may have been given requests a moment before the wait ended.
                if let Ok(new) = self.named(&new.name).await {
                    let drain = self.rotation.tell(&self.project.engine, Order::Drain, &new);
                    drop(tokio::time::timeout(Duration::from_secs(10), drain).await);
                    self.project.engine.remove(&new).await?;
                    drop(
                        self.rotation
                            .tell(&self.project.engine, Order::Undrain, &new)
                            .await,
                    );
                }
                Err(error)
            }
        }
    }

    /// Waits until a replica is ready and gets requests. Returns the time until it was ready.
    async fn ready(&self, replica: &Container, before_a_stop: bool) -> Result<Duration> {
        let engine = &self.project.engine;
        let details = engine.inspect(replica).await?;
        let mut complaint = String::new();
        let joins = self.joins(
            replica,
            HealthCheck::of(&details),
            before_a_stop,
            &mut complaint,
        );
        let reason = tokio::select! {
            time = joins => return time,
            () = self.interrupt.wait() => return Err(failure("interrupted")),
            exit = ready::exits(engine, replica, details.restart_count) => exit,
            () = tokio::time::sleep(self.timeout) => {
                anyhow!("{complaint} (waited {}; --timeout sets that)", humantime::format_duration(self.timeout))
            }
        };
        let log = engine
            .logs(replica, Some(LOG_LINES))
            .await
            .unwrap_or_default();
        if !log.trim().is_empty() {
            self.progress
                .line(format!("the log of {replica} ends:\n{}", log.trim_end()));
        }
        Err(failure(format!("{replica} did not get ready: {reason:#}")))
    }

    async fn joins(
        &self,
        replica: &Container,
        check: Option<HealthCheck>,
        before_a_stop: bool,
        complaint: &mut String,
    ) -> Result<Duration> {
        let engine = &self.project.engine;
        let began = Instant::now();
        *complaint = "its health check has not answered".to_owned();
        match &check {
            Some(check) => ready::passes(check, engine, replica, complaint).await,
            None if self.rotation.exists() => {}
            None => tokio::time::sleep(ready::SETTLE).await,
        }
        let checked = began.elapsed();
        if self.rotation.exists() {
            self.enters_rotation(replica, complaint).await?;
        } else if before_a_stop {
            *complaint = "Docker has not yet marked it healthy".to_owned();
            ready::wait_for_engine(engine, replica).await?;
        }
        Ok(if check.is_some() {
            checked
        } else {
            began.elapsed()
        })
    }

    async fn enters_rotation(&self, replica: &Container, complaint: &mut String) -> Result<()> {
        let engine = &self.project.engine;
        let complain = |why: &str| {
            format!(
                "the distributor does not find it ready{why}; check DEVRAL_UPSTREAM, DEVRAL_READY_PATH and DEVRAL_READY_HOST"
            )
        };
        *complaint = complain("");
        // The distributor gives up after a time of its own, which may be shorter or longer than ours.
        loop {
            let replica: Container = self.named(&replica.name).await?;
            let inquire = async {
                loop {
                    tokio::time::sleep(INQUIRY_PAUSE).await;
                    if let Some(why) = self.rotation.objection(engine, &replica).await {
                        *complaint = complain(&format!(" ({why})"));
                    }
                }
            };
            let answer: Result<()> = tokio::select! {
                answer = self.rotation.tell(engine, Order::Await, &replica) => answer,
                never = inquire => never,
            };
            match answer {
                Ok(()) => return Ok(()),
                Err(error) => *complaint = complain(&format!(" ({error:#})")),
            }
            tokio::time::sleep(INQUIRY_PAUSE).await;
        }
    }

    async fn stop(&mut self, replica: Container) -> Result<()> {
        let engine = &self.project.engine;
        let drained = self
            .interrupt
            .or(async { Ok(self.rotation.tell(engine, Order::Drain, &replica).await) })
            .await;
        let stopped = match drained {
            Err(interrupted) => Err(interrupted),
            Ok(drained) => {
                // A response can go on for ever. The replica's own grace period is its last chance.
                if let Err(error) = drained {
                    self.progress
                        .line(format!("stopping {replica} all the same: {error:#}"));
                }
                self.resting.push(replica.clone());
                engine.stop(&replica).await
            }
        };
        // The address may soon be another container's.
        let undrained = self.rotation.tell(engine, Order::Undrain, &replica).await;
        stopped.and(undrained)
    }

    /// Even after Ctrl-C it waits, since a replica that is down is what the user least wants left.
    async fn revive(&self, old: &Container) -> Result<()> {
        let engine = &self.project.engine;
        engine.start(old).await?;
        let check = HealthCheck::of(&engine.inspect(old).await?);
        let joined = tokio::time::timeout(
            self.timeout,
            self.joins(old, check, false, &mut String::new()),
        )
        .await;
        joined.context("it is not ready")?.map(drop)
    }

    /// A container as it is now, with its addresses.
    async fn named(&self, name: &str) -> Result<Container> {
        let mut containers = self.project.service(self.service).await?.into_iter();
        containers
            .find(|one| one.name == name)
            .ok_or_else(|| failure(format!("{name} has gone")))
    }
}
