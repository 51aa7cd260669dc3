//! Runs a transfer so that it happens whole or not at all.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::names::{COVER, DESK, PREFIX, RAISED, covered};
use super::plan::Plan;
use super::statements;
use crate::interrupt::Interrupt;
use crate::ops::postgres::{APPLICATION, PSQL, Server, filled_tables};
use crate::outcome::failure;

/// A takeover may be what ended the transfer.
const PRIMARY_PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// Remove it all again.
    Rehearsal,
    /// Fail if a database that would be replaced has a row.
    KeepData,
    ReplaceData,
}

/// `fill` loads the covered databases, and heeds the interrupt. `find` gives whichever node is the primary.
pub async fn transfer(
    find: impl AsyncFn() -> Result<Server>,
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
        let primary: Server = find().await?;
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
    if let Err(error) = sweep_wherever(&find).await {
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

async fn sweep_wherever(find: &impl AsyncFn() -> Result<Server>) -> Result<()> {
    let began: Instant = Instant::now();
    loop {
        match find().await {
            Err(_) if began.elapsed() < PRIMARY_PATIENCE => {
                tokio::time::sleep(Duration::from_millis(250)).await
            }
            primary => return sweep(&primary?).await,
        }
    }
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
