//! Scaling and rolling a service: survey what runs, decide, write the files, take the steps.

mod create;
mod decide;
mod exclusive;
mod execute;
mod fallout;
mod keep;
mod open;
mod plan;
mod ready;
mod resources;
mod rotation;
mod settings;
mod survey;
pub mod swarm;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use devral_budget::{Budget, Verdict};
use serde::Serialize;

use crate::docker::compose::files;
use crate::docker::engine::label;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::Progress;
pub use execute::Started;
use fallout::Fallout;
use keep::Kept;
pub use plan::{Condition, Step};
pub use resources::{Cpus, Memory};
use rotation::Rotation;
pub use rotation::upstream;
use settings::Settings;
use survey::Survey;
pub use survey::condition;

#[derive(Debug, Clone)]
pub struct Request {
    pub service: String,
    /// `None` is a roll: every replica is replaced, and their number stays.
    pub count: Option<u64>,
    pub pool: Option<u64>,
    pub cpus: Option<Cpus>,
    pub memory: Option<Memory>,
    pub fit: bool,
    pub force: bool,
    pub stop_first: bool,
    pub dry_run: bool,
    /// For each replica to get ready.
    pub timeout: Duration,
}

impl Request {
    fn grows(&self, survey: &Survey) -> bool {
        self.count.is_some_and(|count| count > survey.running())
    }

    fn may_replace(&self) -> bool {
        let resizes: bool = self.cpus.is_some() || self.memory.is_some();
        self.count.is_none() || self.fit || self.pool.is_some() || resizes
    }
}

#[derive(Debug, Serialize)]
pub struct Report {
    pub service: String,
    pub replicas: u64,
    /// The new pool size, if it was set.
    pub pool: Option<u64>,
    pub dry_run: bool,
    pub steps: Vec<Step>,
    pub started: Vec<Started>,
    pub databases: Vec<Usage>,
    pub saved_in: Vec<PathBuf>,
    /// What the change may break or leaves undone, and each way in which a later
    /// `docker compose up` would undo it.
    pub warnings: Vec<String>,
}

/// The connections of a database that the service uses, after the change.
#[derive(Debug, Serialize)]
pub struct Usage {
    pub service: String,
    pub usable: Option<u64>,
    pub demand: u64,
    pub verdict: Verdict,
}

/// Scales or rolls a service. The caller holds the project's lock.
pub async fn run(
    project: &Project,
    request: &Request,
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<Report> {
    let service = request.service.as_str();
    // A service behind a profile holds connections like any other, and only `service` is started.
    let mut project = project.clone();
    project
        .compose
        .variables
        .insert("COMPOSE_PROFILES".to_owned(), "*".to_owned());
    let project = &project;
    let config = project.compose.config().await?;
    let definition = config.service(service)?;
    let mut survey = Survey::take(project, &config, service).await?;
    let rotation = Rotation::of(project, service).await?;
    let drifted: bool = request.grows(&survey) && has_drifted(project, service, &survey).await?;
    let mut notes: Vec<String> = notes(project, service, &survey, &rotation, drifted);
    // Scaling down must work while the database hangs.
    if request.grows(&survey) || request.may_replace() {
        notes.extend(open::heed(&mut survey, &project.engine, service).await);
    }
    for note in notes {
        progress.line(format!("note: {note}"));
    }
    let decision = decide::decide(request, definition, config.replicas(service), &survey)
        .map_err(|refusal| failure(refusal.explain(&survey.budget)))?;
    let fallout = Fallout {
        request,
        config: &config,
        survey: &survey,
        steps: &decision.steps,
        renews: drifted || request.count.is_none(),
        behind_distributor: rotation.exists(),
    };
    let warnings: Vec<String> = fallout.foresee().map_err(failure)?;

    let settings = Settings {
        compose: &project.compose,
        config: &config,
        service,
    };
    let mut shape = match decision.pool {
        Some(size) => settings.pool(size).await?,
        None => Vec::new(),
    };
    shape.extend(
        request
            .cpus
            .into_iter()
            .flat_map(|cpus| settings.cpus(cpus)),
    );
    shape.extend(
        request
            .memory
            .into_iter()
            .flat_map(|memory| settings.memory(memory)),
    );
    let mut report = Report {
        service: service.to_owned(),
        replicas: decision.count,
        pool: decision.pool,
        dry_run: request.dry_run,
        steps: decision.steps,
        started: Vec::new(),
        databases: usage(&decision.budget, service),
        saved_in: Vec::new(),
        warnings,
    };
    if request.dry_run {
        return Ok(report);
    }
    let creator = create::Creator::new(project, &config, service).await?;
    for warning in &report.warnings {
        progress.line(format!("WARNING: {warning}"));
    }

    // The files change first: Compose makes each new container from them, with the hash it will
    // look for later, and a run that is killed leaves files that say where it was going.
    let mut changed = project.clone();
    let mut kept = Kept::default();
    let count = match request.count {
        Some(count) => settings.count(count).await?,
        None => Vec::new(),
    };
    if let Err(error) = kept.save(&mut changed.compose, service, &[shape, count].concat()) {
        kept.undo()?;
        return Err(error);
    }
    let mut execution = execute::Execution {
        project: &changed,
        service,
        creator,
        rotation,
        timeout: request.timeout,
        progress,
        interrupt,
        started: Vec::new(),
        resting: Vec::new(),
    };
    if let Err(error) = execution.run(&report.steps).await {
        let left = settle(&changed, request, &survey, kept, execution.started.len()).await;
        return Err(failure(format!(
            "{error:#}\n{}",
            left.unwrap_or_else(|error| format!("{error:#}"))
        )));
    }
    report.started = execution.started;
    report.saved_in = kept.files();
    report.warnings.extend(kept.warnings);
    Ok(report)
}

/// After a failure, makes the files agree with what runs, and says what that is.
async fn settle(
    project: &Project,
    request: &Request,
    before: &Survey,
    mut kept: Kept,
    started: usize,
) -> Result<String> {
    let service = request.service.as_str();
    let running = project
        .service(service)
        .await?
        .iter()
        .filter(|one| one.is_running())
        .count();
    if started == 0 && running as u64 == before.running() {
        kept.undo()?;
        return Ok(format!("{service} is as it was, with {running} running"));
    }
    if request.count.is_some() {
        let mut compose = project.compose.clone();
        let config = compose.config().await?;
        let count = Settings {
            compose: &compose,
            config: &config,
            service,
        }
        .count(running as u64)
        .await?;
        kept.save(&mut compose, service, &count)?;
    }
    let warnings: String = kept
        .warnings
        .iter()
        .map(|warning| format!("\nWARNING: {warning}"))
        .collect();
    Ok(format!(
        "{service} is left with {running} running, {started} of them new; run the command again to go on{warnings}"
    ))
}

/// Whether a running replica was made from other files or variables than the present ones.
async fn has_drifted(project: &Project, service: &str, survey: &Survey) -> Result<bool> {
    let hash = project.compose.config_hash(service).await?;
    let mut own = survey.members.iter().map(|member| &member.container);
    Ok(own.any(|one| one.is_running() && one.label(label::CONFIG_HASH) != Some(&hash)))
}

fn notes(
    project: &Project,
    service: &str,
    survey: &Survey,
    rotation: &Rotation,
    drifted: bool,
) -> Vec<String> {
    let mut running = (survey.members.iter()).filter(|member| member.container.is_running());
    let mut notes = Vec::new();
    if let Some(folder) = project
        .compose
        .folder
        .as_ref()
        .filter(|folder| !files::is_here(folder))
    {
        notes.push(format!(
            "using the files in {}, which started the project; -f names others",
            folder.display()
        ));
    }
    if !rotation.exists() && running.any(|member| ready::HealthCheck::of(&member.details).is_none())
    {
        let settle = humantime::format_duration(ready::SETTLE);
        notes.push(format!("{service} has no health check, so a replica counts as ready once it has stayed up for {settle}"));
    }
    if drifted {
        notes.push(format!(
            "{service} was started with other files or variables than devral sees now; new replicas follow the present ones, \
             and `devral roll {service}` makes all alike"
        ));
    }
    notes
}

fn usage(budget: &Budget, service: &str) -> Vec<Usage> {
    let used = budget
        .databases
        .iter()
        .filter(|database| database.pools_of(service).next().is_some());
    let usage = |database: &devral_budget::Database| Usage {
        service: database.service.clone(),
        usable: database.usable(),
        demand: database.demand(),
        verdict: database.verdict(),
    };
    used.map(usage).collect()
}
