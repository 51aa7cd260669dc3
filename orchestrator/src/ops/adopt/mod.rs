//! Moves a Compose project's own PostgreSQL service into devral.
//!
//! The old server serves until the store is up and has tried the definitions. Its clients stop only
//! for the copy, and any failure leaves the project as it was.

mod clients;
pub mod files;
mod old;
mod overlay;
mod parameters;
mod plan;
mod quiet;
mod undo;

use std::time::Duration;

use anyhow::{Context, Result};
use devral_durable::Access;
use futures_util::future::try_join_all;
use serde_json::Value;

use super::import::{self, Report, Request};
use super::store;
use super::transfer::source::Source;
use crate::docker::compose::{Compose, Config};
use crate::docker::engine::{Container, Part};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::outcome::failure;
use crate::output::Progress;
use files::Files;
use old::Old;
use plan::{ARCHIVE, NODES, Plan};
use quiet::Quiet;

const START_PATIENCE: Duration = Duration::from_secs(180);

/// An adoption that has been planned, and has changed nothing yet.
pub struct Adoption {
    project: Project,
    config: Config,
    old: Old,
    pub source: Source,
    pub plan: Plan,
    pub files: Files,
}

impl Adoption {
    pub async fn plan(project: Project, service: Option<&str>, ignore_trust: bool) -> Result<Self> {
        let containers: Vec<Container> = project.containers().await?;
        if containers.iter().any(|it| it.is(Part::Gate)) {
            return Err(failure(format!(
                "project {} has devral's store already; `devral import` copies a further server into it",
                project.name
            )));
        }
        let files: Files = Files::new(&project.compose, &containers)?;
        let config: Config = files.own.config().await?;
        let old: Old = Old::find(&project, service).await?;
        config.service(&old.container.service)?;
        let mut source: Source =
            Source::read(&old.server(&project.engine), "postgres", &[]).await?;
        let neighbours = old.neighbours(&project, &files.stopped_clients()).await?;
        let mut plan: Plan = Plan::new(&config, &old, &neighbours, &mut source);
        if !ignore_trust && old.trusts_others(&project.engine).await? {
            plan.found.obstacles.push(
                "the old server lets clients in without a password, and the gate will not; give each role and \
                 its clients one, and then pass --ignore-trust"
                    .to_owned(),
            );
        }
        let left: Vec<String> = undo::volumes(&project).await?;
        if !left.is_empty() && !files.is_unfinished() {
            plan.found.obstacles.push(format!(
                "an earlier store has left its volumes, which may hold newer data; if you no longer need them, run \
                 `docker volume rm {}`",
                left.join(" ")
            ));
        }
        Ok(Self {
            project,
            config,
            old,
            source,
            plan,
            files,
        })
    }

    pub fn service(&self) -> &str {
        &self.old.container.service
    }

    pub async fn run(
        &self,
        jobs: usize,
        force: bool,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<Report> {
        let mut is_replaced: bool = false;
        let request = Request {
            address: self.old.address.clone(),
            databases: Vec::new(),
            passwords: self.plan.passwords.clone(),
            jobs,
            replace: false,
            force,
            dry_run: true,
        };
        let mut report: Report = match self
            .move_in(request, &mut is_replaced, progress, interrupt)
            .await
        {
            Ok(report) => report,
            Err(error) => {
                progress.step("put the project back as it was");
                let state: String = match self.undo(is_replaced).await {
                    Ok(()) => format!("{} serves as before, with all its data", self.service()),
                    Err(further) => format!(
                        "{}'s data is untouched, but the project could not be put back: {further:#}\n\
                         Run `docker compose up -d`",
                        self.service()
                    ),
                };
                return Err(failure(format!("{error:#}\n{state}.")));
            }
        };
        progress.step("start the clients");
        report.warnings.extend(
            self.start_clients()
                .await
                .err()
                .map(|error| format!("{error:#}")),
        );
        // Only now, so that its first base backup holds the data, and no WAL of the copy is kept.
        progress.step("start the archive");
        let compose: Compose = self.files.with(&self.files.overlay);
        let started = compose.run(&["up", "--detach", "--no-deps", ARCHIVE]).await;
        (report.warnings).extend(
            started
                .err()
                .map(|error| format!("there is no archive: {error:#}")),
        );
        Ok(report)
    }

    async fn move_in(
        &self,
        mut request: Request,
        is_replaced: &mut bool,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<Report> {
        let (engine, service) = (&self.project.engine, self.service());
        // What a killed adoption left has had no client.
        undo::remove_store(&self.project).await?;
        let project = Project {
            compose: self.write_files().await?,
            ..self.project.clone()
        };
        progress.step("build the store's image, which takes minutes the first time");
        project
            .compose
            .run_until(&["build", NODES[0]], interrupt)
            .await?;
        progress.step("start the store");
        let up: Vec<&str> = [&["up", "--detach", "--no-deps"], &NODES[..]].concat();
        project.compose.run(&up).await?;
        interrupt.or(await_store(&project)).await?;
        import::run(&project, &request, progress, interrupt).await?;

        progress.step("stop the clients");
        self.files.note_stopped(&self.plan.clients)?;
        try_join_all(self.plan.clients.iter().map(|client| engine.stop(client))).await?;
        let quiet: Quiet<'_> = interrupt
            .or(Quiet::begin(self.old.server(engine), &self.source))
            .await?;
        request.dry_run = false;
        let report: Report = import::run(&project, &request, progress, interrupt).await?;
        interrupt.or(quiet.confirm()).await?;

        progress.step(format!("put the gate in the place of {service}"));
        engine.stop(&self.old.container).await?;
        *is_replaced = true;
        self.recreate_service(&self.files.activate()?).await?;
        Ok(report)
    }

    /// As `compose` defines it. Returns once it is healthy.
    async fn recreate_service(&self, compose: &Compose) -> Result<()> {
        let limit: String = format!("--wait-timeout={}", START_PATIENCE.as_secs());
        let up: [&str; 5] = ["up", "--wait", &limit, "--no-deps", self.service()];
        compose.run(&up).await.map(drop)
    }

    async fn write_files(&self) -> Result<Compose> {
        let service: &str = self.service();
        let (password, access): (Option<String>, Access) = match &*self.old.address.user {
            "app" => (self.written_password().await, Access::Mode(0o600)),
            _ => (None, Access::Usual),
        };
        let definition: &Value = self.config.service(service)?;
        let text: String = overlay::render(service, definition, &self.plan, password.as_deref())?;
        let way_back =
            (self.unnamed_volume()).map(|(volume, path)| overlay::way_back(service, volume, path));
        self.files.write(&text, access, way_back.as_deref())
    }

    /// The old superuser's, as the files have it, so that one in .env stays there.
    async fn written_password(&self) -> Option<String> {
        let config: [&str; 3] = ["config", "--format=json", "--no-interpolate"];
        let raw: String = self.files.own.run(&config).await.unwrap_or_default();
        let raw: Value = serde_json::from_str(&raw).unwrap_or_default();
        let variables: &Value = &raw["services"][self.service()]["environment"];
        let mut listed = (variables.as_array().into_iter().flatten()).filter_map(Value::as_str);
        let written: Option<&str> = (variables["POSTGRES_PASSWORD"].as_str())
            .or_else(|| listed.find_map(|line| line.strip_prefix("POSTGRES_PASSWORD=")));
        let plain: Option<&str> = self.old.address.password.as_deref();
        (written.map(str::to_owned)).or(plain.map(|it| it.replace('$', "$$")))
    }

    /// The volume with the old data and where it is mounted, if the files do not name it.
    fn unnamed_volume(&self) -> Option<(&str, &str)> {
        let mount = self.old.mount_of(&self.old.data_folder)?;
        let (volume, path) = (mount.name.as_deref()?, mount.destination.as_deref()?);
        let mut named = self.config.0["volumes"]
            .as_object()
            .into_iter()
            .flat_map(|it| it.values());
        (!named.any(|it| it["name"] == volume)).then_some((volume, path))
    }

    /// The user's Compose, such that the old service finds its data.
    fn as_before(&self) -> Compose {
        match self.unnamed_volume() {
            Some(_) => self.files.with(&self.files.way_back()),
            None => self.files.own.clone(),
        }
    }
}

async fn await_store(project: &Project) -> Result<()> {
    let healthy = store::wait_until(project, "the store", START_PATIENCE, |it| it.healthy);
    // A node that refuses a setting says so only in its log, and is restarted for ever.
    let refusal = async {
        loop {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let node: Container = project.container(NODES[0]).await?;
            if project.engine.inspect(&node).await?.restart_count > Some(0) {
                return project.engine.logs(&node, Some(5)).await;
            }
        }
    };
    tokio::select! {
        healthy = healthy => healthy.map(drop),
        log = refusal => Err(failure(log?.trim())).context("the store does not start"),
    }
}
