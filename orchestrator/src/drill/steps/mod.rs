//! Runs steps. Each yields a text, which the keys common to all steps wait for, check and save.

mod command;
mod facts;
mod fault;
mod go_back;
mod loads;
mod queries;
mod upgrade;

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use devral_history::{Check, Moment};
use futures_util::future::try_join_all;
use rand::seq::{IndexedRandom, SliceRandom};

use super::file::{Body, Control, Outcome, Reading, Step, Texts};
use super::session::Session;

const RETRY_INTERVAL: Duration = Duration::from_millis(100);

impl Session<'_> {
    pub async fn run_steps(&self, steps: &[Step]) -> Result<()> {
        for step in steps {
            let result = Box::pin(self.run_step(step)).await;
            match step.children().is_empty() {
                true => result.with_context(|| format!("line {}, {}", step.line, step.title))?,
                false => result?,
            }
        }
        Ok(())
    }

    async fn run_step(&self, step: &Step) -> Result<()> {
        let (clock, began) = (Instant::now(), self.recorder.now());
        if step.children().is_empty() {
            let title = self.text(&step.title.as_str().into());
            let title = title.as_ref().unwrap_or(&step.title);
            let time = began.seconds();
            (self.progress).step(format!("{} {time:6.1}s  {title}", self.label));
        }
        let demands = &step.demands;
        let within = demands.within.as_ref().map(|time| self.time(time));
        let within = within.transpose()?;
        let value = loop {
            match (self.hold(step, began, clock).await, within) {
                (Ok(value), _) => break value,
                (Err(error), None) => return Err(error),
                (Err(error), Some(limit)) if clock.elapsed() >= limit => {
                    return Err(
                        error.context(format!("after {}", humantime::format_duration(limit)))
                    );
                }
                _ => tokio::time::sleep(RETRY_INTERVAL).await,
            }
        };
        self.note_check(step, &value)?;
        if let (Some(name), false) = (&demands.save, matches!(step.body, Body::Each(..))) {
            self.save(name, value);
        }
        Ok(())
    }

    /// One success, or an unbroken run of them if the step has `throughout`.
    async fn hold(&self, step: &Step, began: Moment, clock: Instant) -> Result<String> {
        let mut value = self.attempt(step, began).await?;
        if let Some(name) = &step.demands.timed {
            self.save(name, clock.elapsed().as_millis().to_string());
        }
        if let Some(time) = &step.demands.throughout {
            let (held, time) = (Instant::now(), self.time(time)?);
            while held.elapsed() < time {
                tokio::time::sleep(RETRY_INTERVAL).await;
                let again = self.attempt(step, began).await;
                value = again.with_context(|| format!("it held for {:.1?}", held.elapsed()))?;
            }
        }
        Ok(value)
    }

    async fn attempt(&self, step: &Step, began: Moment) -> Result<String> {
        let value = match (self.perform(step, began).await, step.demands.outcome) {
            (Ok(value), Outcome::Error) => {
                bail!("expected an error, but got \"{}\"", brief(&value))
            }
            (Ok(value), _) => value,
            (Err(error), Outcome::Success) => return Err(error),
            (Err(error), _) => format!("{error:#}"),
        };
        let comparison = step.matcher.compare(&value, &self.values.borrow())?;
        ensure!(
            comparison.passed,
            "expected {}, measured \"{}\"",
            comparison.expected,
            brief(&value)
        );
        Ok(value)
    }

    /// Puts an assertion that held in the report. In a loop, its last result stands for them all.
    fn note_check(&self, step: &Step, value: &str) -> Result<()> {
        let expected = step.matcher.compare(value, &self.values.borrow())?.expected;
        let expected = match (&step.body, step.demands.outcome) {
            _ if !expected.is_empty() => expected,
            (_, Outcome::Error) => "an error".to_owned(),
            (Body::Reading(Reading::Wait { .. }), _) => "it comes".to_owned(),
            _ => return Ok(()),
        };
        let name = format!("line {}, {}", step.line, step.title);
        self.recorder.with(|run| {
            run.checks.retain(|check| check.name != name);
            run.checks.push(Check {
                name,
                expected,
                measured: brief(value),
                passed: true,
            });
        });
        Ok(())
    }

    async fn perform(&self, step: &Step, began: Moment) -> Result<String> {
        match &step.body {
            Body::Reading(reading) => return self.read(reading, step, began).await,
            Body::Command(command) => return self.command(command).await,
            Body::Fault(fault) => self.inflict(fault).await?,
            Body::Control(Control::Name { name }) => self.name_nodes(name).await?,
            Body::Control(Control::Sleep { sleep }) => tokio::time::sleep(self.time(sleep)?).await,
            Body::Control(Control::Load { load }) => self.load(load).await?,
            Body::Control(Control::Unload { unload }) => self.unload(unload).await?,
            Body::Control(Control::Restack { restack }) => self.restack(restack).await?,
            Body::Control(Control::GoBack { go_back, workload }) => {
                return self
                    .go_back(go_back.resolve(&self.values())?, workload)
                    .await;
            }
            Body::Repeat(times, steps) => {
                for _ in 0..times.resolve(&self.values())? {
                    self.run_steps(steps).await?;
                }
            }
            Body::Each(over, steps) => {
                for item in self.items(over).await? {
                    step.demands
                        .save
                        .iter()
                        .for_each(|name| self.save(name, item.clone()));
                    self.run_steps(steps).await?;
                }
            }
            Body::Together(branches) => {
                try_join_all(branches.iter().map(|steps| self.run_steps(steps))).await?;
            }
            Body::Shuffle(time, branches) => {
                return self.shuffle(self.time(time)?, branches).await;
            }
        }
        Ok("done".to_owned())
    }

    /// Deals the branches like cards, so that a short run still has each once. Yields the count.
    async fn shuffle(&self, time: Duration, branches: &[Vec<Step>]) -> Result<String> {
        let (clock, mut deck, mut dealt) = (Instant::now(), Vec::new(), 0_u64);
        // A project that the drill did not create has no disks of its own.
        let playable: Vec<&[Step]> = (branches.iter().map(Vec::as_slice))
            .filter(|steps| !self.in_place || !steps.iter().any(Step::needs_disk))
            .collect();
        ensure!(
            !playable.is_empty(),
            "every list of this shuffle needs `stack.disks`; run it without --in-place"
        );
        if playable.len() < branches.len() {
            let note: &str = "in place, so the lists with a disk fault are left out";
            self.progress.line(format!("{}: {note}", self.label));
        }
        while clock.elapsed() < time {
            if deck.is_empty() {
                deck.extend(playable.iter().copied());
                deck.shuffle(&mut self.random.borrow_mut());
            }
            self.run_steps(deck.pop().unwrap_or_default()).await?;
            tokio::task::yield_now().await;
            dealt += 1;
        }
        Ok(dealt.to_string())
    }

    async fn read(&self, reading: &Reading, step: &Step, began: Moment) -> Result<String> {
        match reading {
            Reading::Wait { wait: fact, of } | Reading::Check { check: fact, of } => {
                let bare = step.matcher.accepts_anything();
                self.fact(*fact, of.as_ref(), began, bare).await
            }
            Reading::Metric(metric) => self.metric(metric).await,
            Reading::Sql(sql) => self.sql(sql).await,
            Reading::Bulk(bulk) => self.bulk(bulk).await,
            Reading::Http(http) => self.http(http).await,
            Reading::Exec { exec, on, timeout } => self.exec(exec, on, timeout.as_ref()).await,
            Reading::Value { value } => self.text(value),
            Reading::Pick { pick } => {
                let items = self.items(pick).await?;
                let item = items.choose(&mut self.random.borrow_mut());
                item.cloned().context("there is nothing to pick from")
            }
        }
    }

    /// The items of a list, or the containers of a target.
    async fn items(&self, over: &Texts) -> Result<Vec<String>> {
        match over {
            Texts::List(_) => over.resolve(&self.values()),
            Texts::One(_) => {
                Ok((self.named(over).await?.into_iter().map(|(name, _)| name)).collect())
            }
        }
    }

    async fn name_nodes(&self, names: &[String]) -> Result<()> {
        let roles = ["primary", "standbys"].into_iter().take(names.len());
        let nodes = self
            .named(&Texts::List(roles.map(Into::into).collect()))
            .await?;
        ensure!(
            nodes.len() >= names.len(),
            "there are {} names for {} nodes in service",
            names.len(),
            nodes.len()
        );
        for (name, (node, _)) in names.iter().zip(nodes) {
            self.save(name, node);
        }
        Ok(())
    }
}

/// The end of a long text, where a command's result is.
fn brief(text: &str) -> String {
    let skipped = text.chars().count().saturating_sub(300);
    let tail: String = text.chars().skip(skipped).collect();
    format!("{}{tail}", if skipped > 0 { "..." } else { "" })
}
