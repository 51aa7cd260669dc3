//! The backup and the restore of every database, with the roles.

mod file;

use anyhow::{Context, Result};
use devral_cluster::api::MANAGER_ROLE;

use super::{Input, Output};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::postgres::{Server, bash};
use crate::ops::transfer::catalog::{Catalog, OWN_ROLES};
use crate::ops::transfer::plan::{Destination, Plan};
use crate::ops::transfer::staging::{self, Ending};
use crate::outcome::failure;
use crate::output::{self, Progress};
pub use file::MANIFEST;
use file::{Reader, Writer};

const PIPE: usize = 1 << 16;

/// pg_restore stops reading at its last entry, and whatever follows must still be taken.
const LOAD: &str =
    r#"pg_restore --exit-on-error --no-subscriptions --dbname="$1" && cat >/dev/null"#;

const APP_SETTING: &str = "SELECT to_json(ARRAY(SELECT verifier FROM devral.app_setting))";

pub(super) async fn back_up(primary: &Server, output: &mut Output) -> Result<()> {
    let mut catalog: Catalog = Catalog::read(primary, "postgres").await?;
    catalog.drop_unused(primary).await?;
    for closed in catalog.databases.extract_if(.., |it| it.bytes.is_none()) {
        let name: String = closed.name;
        output::warn(&[format!(
            "the database {name:?} takes no connection, and is left out"
        )]);
    }
    // A password that comes from a setting belongs to the cluster, and not to its data.
    // In release 0.1, which lacks the manager's role, both always do.
    let mut settings: Vec<String> = Vec::new();
    if let Some(manager) = catalog.role(MANAGER_ROLE) {
        settings = primary.json("postgres", APP_SETTING).await?;
        settings.extend(manager.password.clone());
    }
    (catalog.roles).retain(|role| !OWN_ROLES.contains(&role.name.as_str()));
    for role in &mut catalog.roles {
        let is_devrals: bool = ["app", "postgres"].contains(&role.name.as_str());
        (role.password)
            .take_if(|stored| is_devrals && (settings.is_empty() || settings.contains(stored)));
    }

    let names: Vec<String> = catalog.databases.iter().map(|it| it.name.clone()).collect();
    let mut writer: Writer<'_> = Writer::start(output, catalog).await?;
    for (index, name) in names.iter().enumerate() {
        let (mut theirs, ours) = tokio::io::duplex(PIPE);
        let dump =
            async move { super::dump(primary, name, &primary.conninfo(name), &mut theirs).await };
        tokio::try_join!(dump, writer.dump(index, ours))?;
    }
    writer.finish().await
}

/// A restore that has been checked and has changed nothing yet.
pub struct WholeRestore {
    reader: Reader,
    primary: Server,
    pub plan: Plan,
    /// The databases whose rows it would erase.
    pub filled: Vec<String>,
}

impl WholeRestore {
    pub async fn prepare(project: &Project, input: Input) -> Result<Self> {
        let (reader, catalog) = Reader::open(input).await?;
        let primary: Server = Server::primary(project).await?;
        staging::sweep(&primary).await?;
        let store: Destination = Destination::read(&primary).await?;
        let plan: Plan = Plan::new(&catalog, &store, true);
        if !plan.obstacles.is_empty() {
            return Err(failure(plan.obstacles.join("\n")));
        }
        Ok(Self {
            filled: plan.replaced.intersection(&store.filled).cloned().collect(),
            reader,
            primary,
            plan,
        })
    }

    pub async fn run(
        self,
        project: &Project,
        ending: Ending,
        progress: &Progress,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let Self {
            mut reader,
            primary,
            plan,
            ..
        } = self;
        let fill = async {
            for (index, database) in plan.databases.iter().enumerate() {
                progress.step(format!("restore the database {}", database.name));
                let covered: String = staging::covered(index);
                let conninfo: String = primary.conninfo(&covered);
                let (ours, mut theirs) = tokio::io::duplex(PIPE);
                let load = async {
                    let command: Vec<&str> = bash(LOAD, &[&conninfo]);
                    let input = Some(&mut theirs as _);
                    let ended = primary
                        .engine
                        .exec_reading(&primary.container, &command, input);
                    ended.await?.checked()
                };
                let loaded = tokio::try_join!(load, reader.dump(index, ours));
                loaded.with_context(|| format!("cannot restore {:?}", database.name))?;
                primary.sql(&covered, "ANALYZE").await?;
            }
            reader.finish()
        };
        staging::transfer(
            project,
            &primary,
            &plan,
            ending,
            interrupt,
            interrupt.or(fill),
        )
        .await
    }
}
