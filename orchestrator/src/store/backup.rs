//! A backup is `pg_dump`'s custom format: one consistent snapshot of the app's database.

use std::path::Path;

use anyhow::{Context, Result, bail};

use crate::outcome::failure;
use crate::project::Project;

/// Writes the backup and returns its size. `file` is either whole or as it was before.
pub async fn backup(project: &Project, file: &Path, overwrite: bool) -> Result<u64> {
    if file.is_dir() {
        bail!("{} is a folder; name a file in it", file.display());
    }
    if file.exists() && !overwrite {
        return Err(failure(format!(
            "{} exists; choose another name, or pass --force to replace it",
            file.display()
        )));
    }
    let file = std::path::absolute(file)?;
    let folder = file.parent().context("a backup needs a file name")?;
    let cannot_write = || format!("cannot write {}", file.display());
    // Readable by its owner alone, and removed on every path but success.
    let partial = tempfile::Builder::new()
        .prefix(".devral-")
        .suffix(".partial")
        .tempfile_in(folder)
        .with_context(cannot_write)?;

    let primary = super::primary(project).await?;
    let mut writer = tokio::fs::File::from_std(partial.reopen()?);
    let dump = ["pg_dump", "--format=custom", "--dbname=app"];
    let output = project
        .engine
        .exec_streams(&primary, &dump, None, &mut writer)
        .await?;
    output
        .checked()
        .map_err(failure)
        .context("pg_dump failed, and no backup was written")?;
    writer.sync_all().await.with_context(cannot_write)?;

    let kept = if overwrite {
        partial.persist(&file)
    } else {
        partial.persist_noclobber(&file)
    };
    let size = kept.with_context(cannot_write)?.metadata()?.len();
    std::fs::File::open(folder)?
        .sync_all()
        .with_context(cannot_write)?;
    Ok(size)
}
