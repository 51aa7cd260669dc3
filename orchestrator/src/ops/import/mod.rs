//! Copies another PostgreSQL server into the store: check, copy under cover, compare, uncover.

pub mod address;
pub mod check;
mod compare;
mod copy;
mod route;
pub mod source;
mod space;
mod workshop;

use anyhow::{Context, Result, ensure};
use devral_cluster::api::MANAGER_ROLE;
use serde::Serialize;

use super::postgres::Server;
use super::transfer::plan::{Destination, Plan};
use super::transfer::staging::{self, Ending};
use crate::docker::engine::{Container, Part};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::Progress;
use address::Address;
use check::Findings;
use copy::{Copied, Copy};
use source::Source;
use space::Disk;
use workshop::Workshop;

pub struct Request {
    pub address: Address,
    /// None means all.
    pub databases: Vec<String>,
    /// Guesses at passwords that the source stores as MD5.
    pub passwords: Vec<String>,
    pub jobs: usize,
    pub replace: bool,
    /// Go on although a disk looks too small.
    pub force: bool,
    /// Try everything but the data.
    pub dry_run: bool,
}

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub databases: Vec<Copied>,
    pub roles: Vec<String>,
    /// The size of the source's databases.
    pub bytes: u64,
    pub warnings: Vec<String>,
}

/// Its caller holds the project's lock.
pub async fn run(
    project: &Project,
    request: &Request,
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<Report> {
    progress.step("check the source and the store");
    let primary: Server = Server::primary(project).await?;
    let workshop: Workshop = Workshop::open(project, &primary.container, &request.address).await?;
    let import = async {
        let checked: Checked = interrupt
            .or(check(project, &primary, &workshop, request))
            .await?;
        let mut report = Report {
            roles: checked.plan.roles().map(|role| role.name.clone()).collect(),
            bytes: checked.source.bytes(),
            warnings: checked.warnings.clone(),
            ..Report::default()
        };
        let ending: Ending = match (request.dry_run, request.replace) {
            (true, _) => Ending::Rehearsal,
            (false, true) => Ending::ReplaceData,
            (false, false) => Ending::KeepData,
        };
        let fill = async {
            let copied = tokio::select! {
                copied = interrupt.or(copy(&workshop, &checked, request, progress)) => copied,
                Err(full) = space::watch(&project.engine, &checked.disks) => Err(full),
            };
            workshop.close().await;
            copied.map(|copied| report.databases = copied)
        };
        staging::transfer(project, &primary, &checked.plan, ending, interrupt, fill).await?;
        Ok(report)
    };
    let report: Result<Report> = import.await;
    workshop.close().await;
    report
}

struct Checked {
    source: Source,
    plan: Plan,
    disks: Vec<Disk>,
    warnings: Vec<String>,
}

async fn check(
    project: &Project,
    primary: &Server,
    workshop: &Workshop,
    request: &Request,
) -> Result<Checked> {
    let read_store = async {
        staging::sweep(primary).await?;
        let mut nodes: Vec<Container> = project.playing(&[Part::Store]).await?;
        nodes.retain(Container::is_running);
        tokio::try_join!(
            Destination::read(primary),
            space::disks(&project.engine, &nodes)
        )
    };
    let address: &Address = &request.address;
    let (mut source, (store, disks)) = tokio::try_join!(
        Source::read(&workshop.source, &address.database, &request.databases),
        read_store
    )?;
    let passwords: Vec<String> = address
        .password
        .iter()
        .chain(&request.passwords)
        .cloned()
        .collect();
    ensure!(
        store.catalog.role(MANAGER_ROLE).is_some(),
        "the store is of release 0.1; upgrade it first, with `devral roll store`"
    );
    let mut found: Findings = check::examine(&mut source, &passwords);
    let plan: Plan = Plan::new(&source.catalog, &store, request.replace);
    found.against(&source, &store, &plan, request.replace);
    if !request.force {
        (found.obstacles).extend(
            disks
                .iter()
                .filter_map(|disk| disk.obstacle(source.bytes())),
        );
    }
    if !source.facts.clients.is_empty() && !request.dry_run {
        (found.warnings).push(
            "the source has clients, and what they write from now on is not copied".to_owned(),
        );
    }
    refuse(&found.obstacles)?;
    Ok(Checked {
        source,
        plan,
        disks,
        warnings: found.warnings,
    })
}

pub fn refuse(obstacles: &[String]) -> Result<()> {
    match obstacles.is_empty() {
        true => Ok(()),
        false => Err(failure(format!(
            "the import would fail:\n- {}",
            obstacles.join("\n- ")
        ))),
    }
}

async fn copy(
    workshop: &Workshop,
    checked: &Checked,
    request: &Request,
    progress: &Progress,
) -> Result<Vec<Copied>> {
    // Every database's definitions come before any data, so that all their errors show at once.
    let (mut copies, mut errors): (Vec<Copy<'_>>, Vec<String>) = Default::default();
    for (index, database) in checked.plan.databases.iter().enumerate() {
        let name: &str = &database.name;
        progress.step(format!("{name}: create the tables"));
        let copy = Copy::begin(
            workshop,
            name,
            staging::covered(index),
            &checked.source.inventories[name],
        )
        .await;
        let copy: Copy<'_> = copy.with_context(|| format!("cannot dump {name:?}"))?;
        errors.extend(copy.define("pre-data", 1).await?);
        if request.dry_run {
            errors.extend(copy.define("post-data", 1).await?);
        }
        copies.push(copy);
    }
    refuse(&errors)?;
    let mut copied: Vec<Copied> = Vec::new();
    for copy in copies.iter().filter(|_| !request.dry_run) {
        let name: &str = copy.name;
        let fill = async {
            progress.step(format!("{name}: copy the data"));
            copy.load(request.jobs, progress).await?;
            progress.step(format!("{name}: build the indexes and constraints"));
            refuse(&copy.define("post-data", request.jobs).await?)
        };
        let ((), theirs) = tokio::try_join!(fill, copy.source_fingerprints())?;
        progress.step(format!("{name}: compare the copy with the source"));
        copied.push(copy.compare(&theirs).await?);
    }
    Ok(copied)
}
