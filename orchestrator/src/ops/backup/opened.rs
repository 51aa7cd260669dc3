//! A backup that is open for reading, and known to be one of the two kinds.

use std::io::Cursor;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::io::AsyncReadExt;

use super::Input;
use super::whole::MANIFEST;

pub enum Opened {
    Database(Input),
    Whole(Input),
}

/// The name `-` is standard input or output.
pub fn is_standard(path: &Path) -> bool {
    path == Path::new("-")
}

pub async fn open(path: &Path) -> Result<Opened> {
    let cannot_read = || format!("cannot read {}", path.display());
    let mut input: Input = match is_standard(path) {
        true => Box::new(tokio::io::stdin()),
        false => Box::new(
            tokio::fs::File::open(path)
                .await
                .with_context(cannot_read)?,
        ),
    };
    let mut start: Vec<u8> = Vec::new();
    let mut head = (&mut input).take(MANIFEST.len() as u64);
    head.read_to_end(&mut start)
        .await
        .with_context(cannot_read)?;
    let kind: fn(Input) -> Opened = match &start {
        start if start.starts_with(b"PGDMP") => Opened::Database,
        start if start == MANIFEST.as_bytes() => Opened::Whole,
        _ => bail!(
            "{} is not a file from `devral backup` or `pg_dump --format=custom`; \
             load plain SQL with `devral psql < FILE`",
            path.display()
        ),
    };
    Ok(kind(Box::new(Cursor::new(start).chain(input))))
}
