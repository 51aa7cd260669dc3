//! Where things are in a node's container, and how they are written.

use anyhow::Context;
use std::{
    fs::{self, File, Permissions},
    io::{ErrorKind, Write},
    os::unix::fs::PermissionsExt,
    path::Path,
};
use tempfile::NamedTempFile;

pub const VOLUME: &str = "/var/lib/devral";
pub const PGDATA: &str = "/var/lib/devral/pgdata";
pub const PG_WAL: &str = "/var/lib/devral/pgdata/pg_wal";

/// A file that appears whole or not at all, and outlasts a power cut.
pub fn write_durably(path: impl AsRef<Path>, contents: &str, mode: u32) -> anyhow::Result<()> {
    place(path.as_ref(), contents, mode, |file, path| {
        file.persist(path).map(drop).map_err(|e| e.error)
    })
}

/// As [`write_durably`], but the first of several writers wins.
pub fn create_durably(path: impl AsRef<Path>, contents: &str, mode: u32) -> anyhow::Result<()> {
    place(path.as_ref(), contents, mode, |file, path| {
        match file.persist_noclobber(path) {
            Err(failure) if failure.error.kind() != ErrorKind::AlreadyExists => Err(failure.error),
            _ => Ok(()),
        }
    })
}

fn place(
    path: &Path,
    contents: &str,
    mode: u32,
    persist: fn(NamedTempFile, &Path) -> std::io::Result<()>,
) -> anyhow::Result<()> {
    let folder: &Path = path.parent().unwrap_or(path);
    let attempt = || {
        let mut file = NamedTempFile::new_in(folder)?;
        file.as_file()
            .set_permissions(Permissions::from_mode(mode))?;
        file.write_all(contents.as_bytes())?;
        file.as_file().sync_all()?;
        persist(file, path)?;
        File::open(folder)?.sync_all()
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}

/// Removes a file or a folder, if it is there.
pub async fn remove(path: impl AsRef<Path>) -> anyhow::Result<()> {
    let path: &Path = path.as_ref();
    let removed = if path.is_dir() {
        tokio::fs::remove_dir_all(path).await
    } else {
        fs::remove_file(path)
    };
    match removed {
        Err(error) if error.kind() != ErrorKind::NotFound => {
            Err(error).with_context(|| format!("cannot remove {}", path.display()))
        }
        _ => Ok(()),
    }
}

/// The names in a folder, sorted.
pub fn names(folder: impl AsRef<Path>) -> anyhow::Result<Vec<String>> {
    let folder: &Path = folder.as_ref();
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot list {}", folder.display()))?;
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok())
        .collect();
    names.sort();
    Ok(names)
}

pub struct Space {
    pub free: u64,
    pub size: u64,
}

impl Space {
    /// Too little is left for PostgreSQL to count on its next WAL segments.
    pub fn is_full(&self) -> bool {
        self.free < 32 << 20
    }
}

pub fn volume_space() -> anyhow::Result<Space> {
    let stats = nix::sys::statvfs::statvfs(VOLUME)?;
    let block: u64 = stats.fragment_size();
    Ok(Space {
        free: stats.blocks_available() * block,
        size: stats.blocks() * block,
    })
}
