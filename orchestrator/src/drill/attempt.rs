//! One run of one case, from an empty project to a recorded run.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use devral_durable::Access;
use devral_history::{Cell, History, Run, judge};

use super::faults::{Faults, Toolbox};
use super::figures;
use super::file::{Case, Values};
use super::session::{Assignment, Session};
use super::stage;
use crate::docker::compose::Config;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::lock::ProjectLock;

const START_PATIENCE: Duration = Duration::from_secs(180);
/// A project that was already running has no start to wait for.
const IN_PLACE_PATIENCE: Duration = Duration::from_secs(10);
const READ_BACK_PATIENCE: Duration = Duration::from_secs(60);
const PATIENCE_AFTER_FAILURE: Duration = Duration::from_secs(10);

pub struct Attempt {
    pub run: Run,
    /// False when the stack never got as far as the first step.
    pub began: bool,
    /// By column, in the order of the case's expectations.
    pub cells: Vec<(String, Cell)>,
}

pub struct Ground<'a> {
    pub project: &'a Project,
    /// What to create. With none, the project is running and is not the drill's.
    pub model: Option<&'a Config>,
    /// For the files that steps write.
    pub folder: &'a Path,
    /// Where the containers' logs go if the run fails.
    pub logs: &'a Path,
}

/// Leaves no helper behind, and no fault in a project that it did not create.
pub async fn attempt(
    assignment: &Assignment<'_>,
    ground: &Ground<'_>,
    interrupt: &Interrupt,
) -> Result<Attempt> {
    let lock = match ground.model {
        Some(_) => None,
        None => Some(ground.project.lock().await?),
    };
    let faults = Faults::new(ground.project);
    let performed = perform(assignment, ground, &faults, lock, interrupt).await;
    let began = performed.is_ok();
    let (mut run, mut values) = match performed {
        Ok(outcome) => outcome,
        Err(error) => {
            let run = Run {
                name: assignment.label.to_owned(),
                error: Some(format!("{error:#}")),
                ..Run::default()
            };
            (run, Values::new())
        }
    };
    run.must_find = assignment.case.must_find.clone();
    run.may_find = assignment.case.may_find.clone();
    for (name, figure) in figures::of(&run) {
        values.entry(name).or_insert(figure);
    }
    let mut attempt = Attempt {
        run,
        began,
        cells: cells(assignment.case, &values),
    };
    let logged = match attempt.passed() {
        true => Ok(()),
        false => keep_logs(ground.project, ground.logs).await,
    };
    let cleared = Toolbox::new(ground.project).clear().await;
    if let Err(error) = logged.and(cleared) {
        (assignment.progress).line(format!("{}: {error:#}", assignment.label));
    }
    Ok(attempt)
}

async fn perform(
    assignment: &Assignment<'_>,
    ground: &Ground<'_>,
    faults: &Faults,
    lock: Option<ProjectLock>,
    interrupt: &Interrupt,
) -> Result<(Run, Values)> {
    let project = ground.project;
    let patience = match ground.model {
        Some(model) => {
            (assignment.progress).step(format!("{}: starting {}", assignment.label, project.name));
            stage::equip(project, model, &assignment.case.stack.disks).await?;
            if let Some(backup) = &assignment.case.stack.backup {
                interrupt.or(stage::preload(project, model, backup)).await?;
            }
            stage::raise(project, model, &assignment.case.stack.stopped).await?;
            START_PATIENCE
        }
        None => IN_PLACE_PATIENCE,
    };
    let mut session = Session::open(assignment, project, faults, ground.folder).await?;
    session.in_place = ground.model.is_none();
    session.lock.replace(lock);
    let healthy = interrupt.or(session.await_health(patience)).await;
    healthy.context("the stack is not healthy, so no step was run")?;
    session.recorder = devral_history::Recorder::start(assignment.label);

    let steps = async {
        session.start_loads().await?;
        session.run_steps(&assignment.case.steps).await
    };
    let mut result = tokio::select! {
        result = interrupt.or(steps) => result,
        never = session.lookout.sample(&session.recorder) => match never {},
        Err(error) = faults.guard() => Err(error),
    };
    if ground.model.is_none() {
        result = result.and(session.heal().await);
    }
    let patience = if result.is_ok() {
        READ_BACK_PATIENCE
    } else {
        PATIENCE_AFTER_FAILURE
    };
    let result = result.and(interrupt.or(session.finish_loads(patience)).await);
    session.lookout.read_gates(&session.recorder).await;
    let run = Run {
        error: result.err().map(|error| format!("{error:#}")),
        ..session.recorder.finish()
    };
    Ok((run, session.values()))
}

impl Session<'_> {
    async fn await_health(&self, patience: Duration) -> Result<()> {
        let clock = Instant::now();
        loop {
            match self.lookout.healthy().await {
                Err(_) if clock.elapsed() < patience => {}
                result => return result,
            }
            tokio::time::sleep(Duration::from_millis(200)).await;
        }
    }
}

impl Attempt {
    pub fn passed(&mut self) -> bool {
        let mut history = History::new("", "", "");
        history.runs.push(std::mem::take(&mut self.run));
        let checked = judge(&history).runs.iter().all(|run| run.passed);
        self.run = history.runs.swap_remove(0);
        checked && self.cells.iter().all(|(_, cell)| cell.passed)
    }
}

fn cells(case: &Case, values: &Values) -> Vec<(String, Cell)> {
    let cell = |name: &String, matcher: &super::file::Matcher| {
        let measured = values.get(name).map_or("not measured", String::as_str);
        match matcher.compare(measured, values) {
            Ok(comparison) if comparison.expected.is_empty() => Cell::plain(measured),
            Ok(comparison) => {
                let passed = comparison.passed && values.contains_key(name);
                Cell::compared(measured, comparison.expected, passed)
            }
            Err(error) => Cell::compared(measured, error, false),
        }
    };
    (case.expect.iter())
        .map(|(name, matcher)| (name.clone(), cell(name, matcher)))
        .collect()
}

async fn keep_logs(project: &Project, folder: &Path) -> Result<()> {
    std::fs::create_dir_all(folder)?;
    for container in project.containers().await? {
        let log = project.engine.logs(&container, None).await?;
        let file = format!("{}-{}.log", container.service, container.number);
        devral_durable::write(folder.join(file), log, Access::Usual)?;
    }
    Ok(())
}
