//! Copies another PostgreSQL server into the store: check, copy under cover, compare, uncover.

pub mod address;
pub mod check;
mod route;
mod workshop;

use anyhow::{Result, ensure};
use devral_cluster::api::MANAGER_ROLE;
use serde::Serialize;

use super::postgres::Server;
use super::transfer::copy::{self, Copied, Order};
use super::transfer::plan::{Destination, Plan};
use super::transfer::source::Source;
use super::transfer::space::{self, Disk};
use super::transfer::staging::{self, Ending};
use crate::docker::engine::{Container, Part};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::Progress;
use address::Address;
use check::Findings;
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
        let names = checked.plan.databases.iter().map(|it| it.name.as_str());
        let order = Order {
            source: &workshop.source,
            store: &workshop.store,
            databases: names
                .map(|name| (name, &checked.source.inventories[name]))
                .collect(),
            jobs: request.jobs,
            dry_run: request.dry_run,
        };
        let fill = async {
            let copied = copy::all(&order, &checked.disks, progress, interrupt).await;
            workshop.close().await;
            copied.map(|copied| report.databases = copied)
        };
        let find = async || Server::primary(project).await;
        staging::transfer(find, &primary, &checked.plan, ending, interrupt, fill).await?;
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
