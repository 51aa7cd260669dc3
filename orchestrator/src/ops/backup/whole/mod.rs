//! The backup and the restore of every database, with the roles.

mod file;

use anyhow::{Context, Result};

use super::{Input, Output};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::postgres::{Server, bash};
use crate::ops::transfer::catalog::{Catalog, OWN_ROLES};
use crate::ops::transfer::names::covered;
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

pub(super) async fn back_up(primary: &Server, output: &mut Output) -> Result<()> {
    let mut catalog: Catalog = Catalog::read(primary, "postgres").await?;
    catalog.drop_unused(primary).await?;
    for closed in catalog.databases.extract_if(.., |it| it.bytes.is_none()) {
        let name: String = closed.name;
        output::warn(&[format!(
            "the database {name:?} takes no connection, and is left out"
        )]);
    }
    catalog.drop_set_passwords(primary).await?;
    (catalog.roles).retain(|role| !OWN_ROLES.contains(&role.name.as_str()));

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
                let covered: String = covered(index);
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
            async || Server::primary(project).await,
            &primary,
            &plan,
            ending,
            interrupt,
            interrupt.or(fill),
        )
        .await
    }
}
