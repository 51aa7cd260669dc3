//! A backup of one database is `pg_dump`'s custom format: one consistent snapshot. That of a whole
//! cluster holds one of those for each database, and the roles.

pub mod opened;
pub mod restore;
pub mod whole;

use std::path::Path;

use anyhow::{Context, Result, bail};
use devral_durable::{Access, Draft};
use tokio::io::{AsyncRead, AsyncWrite};

use super::postgres::{Server, filled_tables, keyword};
use super::transfer::catalog::Catalog;
use crate::docker::engine::Part;
use crate::docker::project::Project;
use crate::outcome::failure;

pub type Input = Box<dyn AsyncRead + Send + Unpin>;
pub type Output = dyn AsyncWrite + Send + Unpin;

#[derive(Debug, Clone, Copy)]
pub enum Scope<'a> {
    Database(&'a str),
    All,
}

/// Writes a backup of the database `app`, as [`to_file`] does.
pub async fn backup(project: &Project, file: &Path, overwrite: bool) -> Result<u64> {
    to_file(project, Scope::Database("app"), file, overwrite).await
}

/// Returns the backup's size. `file` is either whole or as it was before.
pub async fn to_file(
    project: &Project,
    scope: Scope<'_>,
    file: &Path,
    overwrite: bool,
) -> Result<u64> {
    if file.is_dir() {
        bail!("{} is a folder; name a file in it", file.display());
    }
    if file.exists() && !overwrite {
        return Err(failure(format!(
            "{} exists; choose another name, or pass --force to replace it",
            file.display()
        )));
    }
    let cannot_write = || format!("cannot write {}", file.display());
    let draft: Draft = Draft::new(file, Access::Mode(0o600)).with_context(cannot_write)?;
    let mut writer = tokio::fs::File::from_std(draft.file().try_clone()?);
    let written = to_stream(project, scope, &mut writer).await;
    written.context("no backup was written")?;

    let size: u64 = draft.file().metadata()?.len();
    match overwrite {
        true => draft.replace(),
        false => draft.create(),
    }
    .with_context(cannot_write)?;
    Ok(size)
}

pub async fn to_stream(project: &Project, scope: Scope<'_>, output: &mut Output) -> Result<()> {
    let primary: Server = Server::primary(project).await?;
    match scope {
        // With the database's own settings, as any pg_restore will have them.
        Scope::Database(name) => dump(&primary, name, &keyword("dbname", name), output).await,
        Scope::All => whole::back_up(&primary, output).await,
    }
}

async fn dump(primary: &Server, database: &str, conninfo: &str, output: &mut Output) -> Result<()> {
    let mut command: Vec<&str> = vec!["pg_dump", "--format=custom", "--dbname", conninfo];
    command.extend((database == "postgres").then_some("--exclude-schema=devral"));
    let ended = (primary.engine)
        .exec_streams(&primary.container, &command, None, output)
        .await?;
    ended
        .checked()
        .map(drop)
        .map_err(failure)
        .context("pg_dump failed")
}

/// In an adopted project `app` is as a rule empty, and a schedule must not go on saving nothing.
pub async fn default_database(project: &Project) -> Result<&'static str> {
    let gates = project.playing(&[Part::Gate]).await?;
    if gates
        .iter()
        .any(|gate| gate.label("devral.adopted").is_some())
        && filled_tables(&Server::primary(project).await?, "app")
            .await?
            .is_empty()
    {
        return Err(failure(
            "the database app is empty; save yours with --database NAME, or every one with --all",
        ));
    }
    Ok("app")
}

/// The databases that a backup of `saved` leaves out, apart from stock ones that hold nothing.
pub async fn other_databases(project: &Project, saved: &str) -> Result<Vec<String>> {
    let primary: Server = Server::primary(project).await?;
    let mut catalog: Catalog = Catalog::read(&primary, "postgres").await?;
    catalog.drop_unused(&primary).await?;
    let names = catalog.databases.into_iter().map(|database| database.name);
    Ok(names.filter(|name| name != saved).collect())
}
