//! Runs a transfer so that it happens whole or not at all.
//!
//! What arrives is *covered*: a database has a name of devral's, and a role a mark and no login. So
//! whatever is covered can be removed, also by a later command if this one was killed.

use std::time::Duration;

use anyhow::{Context, Result};

use super::plan::Plan;
use super::statements;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::backup::restore::filled_tables;
use crate::ops::postgres::{APPLICATION, PSQL, Server};
use crate::ops::store;
use crate::outcome::failure;

const PREFIX: &str = "devral_transfer_";
pub(super) const DESK: &str = "devral_transfer_desk";
/// The comment of a covered role.
pub(super) const COVER: &str = "devral: not yet transferred";
/// The setting of a role that is a superuser only if the transfer ends well.
pub(super) const RAISED: &str = "devral.raised";

/// A takeover may be what ended the transfer.
const PRIMARY_PATIENCE: Duration = Duration::from_secs(30);

/// The name under which a plan's database is filled.
pub fn covered(index: usize) -> String {
    format!("{PREFIX}{index}")
}

pub(super) fn set_aside(index: usize) -> String {
    format!("{PREFIX}old_{index}")
}

pub fn is_covered(database: &str) -> bool {
    database.starts_with(PREFIX)
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Remove it all again.
    Rehearsal,
    /// Fail if a database that would be replaced has a row.
    KeepData,
    ReplaceData,
}

/// `fill` loads the covered databases, and heeds the interrupt.
pub async fn transfer(
    project: &Project,
    primary: &Server,
    plan: &Plan,
    ending: Ending,
    interrupt: &Interrupt,
    fill: impl Future<Output = Result<()>>,
) -> Result<()> {
    let prepare = async {
        primary.sql("postgres", &statements::stage(plan)).await?;
        fill.await?;
        // A copy through the gate can outlast a takeover.
        let primary: Server = Server::primary(project).await?;
        (interrupt.or(prepare_to_replace(&primary, plan, ending))).await?;
        anyhow::Ok(primary)
    };
    let done: Result<()> = match prepare.await {
        Err(error) => Err(failure(format!("nothing was changed: {error:#}"))),
        Ok(_) if ending == Ending::Rehearsal => Ok(()),
        Ok(primary) => (primary.sql(DESK, &statements::uncover(plan)).await)
            .map(drop)
            .map_err(|error| {
                failure(format!(
                    "the last step was not confirmed, so it happened whole or not at all; \
                     `devral psql -- -l` shows which: {error:#}"
                ))
            }),
    };
    if let Err(error) = sweep_wherever(project).await {
        crate::output::warn(&[format!(
            "databases named {PREFIX}* are left over, and the next import or whole restore removes them: {error:#}"
        )]);
    }
    done
}

async fn prepare_to_replace(primary: &Server, plan: &Plan, ending: Ending) -> Result<()> {
    for name in plan.replaced.iter().filter(|_| ending == Ending::KeepData) {
        anyhow::ensure!(
            filled_tables(primary, name).await?.is_empty(),
            "the store's database {name:?} has been written to meanwhile; stop its clients, and try again"
        );
    }
    if let Some(index) = plan.databases.iter().position(|it| it.name == "postgres") {
        let script: String =
            format!(r#"pg_dump --schema=devral --dbname="$1" | {PSQL} --dbname="$2""#);
        let (from, to) = (
            primary.conninfo("postgres"),
            primary.conninfo(&covered(index)),
        );
        let copied = primary.shell(&script, &[&from, &to]).await?.checked();
        copied.context("cannot copy the manager's tables")?;
    }
    Ok(())
}

async fn sweep_wherever(project: &Project) -> Result<()> {
    store::wait_until(project, "a primary", PRIMARY_PATIENCE, |it| {
        it.primary.is_some()
    })
    .await?;
    sweep(&Server::primary(project).await?).await
}

/// Removes all that is covered. Its caller holds the project's lock.
pub async fn sweep(primary: &Server) -> Result<()> {
    let script: String = format!(
        r"SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity
            WHERE application_name = '{APPLICATION}' AND query ^@ 'CREATE DATABASE';
        SELECT format('ALTER DATABASE %I IS_TEMPLATE false', datname) FROM pg_database
            WHERE datname ^@ '{PREFIX}' AND datistemplate \gexec
        SELECT format('DROP DATABASE %I (FORCE)', datname) FROM pg_database WHERE datname ^@ '{PREFIX}' \gexec
        SELECT format('ALTER ROLE %1$I NOSUPERUSER; ALTER ROLE %1$I RESET {RAISED}', rolname) FROM pg_roles
            WHERE '{RAISED}=on' = ANY (rolconfig) \gexec
        SELECT format('DROP ROLE %I', rolname) FROM pg_roles WHERE shobj_description(oid, 'pg_authid') = '{COVER}' \gexec"
    );
    primary.sql("postgres", &script).await.map(drop)
}
