//! Where things are in a node's container, and how they are written.

use anyhow::Context;
use devral_durable::Access;
use nix::unistd::AccessFlags;
use std::{fs, io::ErrorKind, path::Path};

pub const VOLUME: &str = "/var/lib/devral";
pub const PGDATA: &str = "/var/lib/devral/pgdata";
pub const PG_WAL: &str = "/var/lib/devral/pgdata/pg_wal";

/// A folder of the host that is mounted as the volume keeps its owner.
pub fn check_volume() -> anyhow::Result<()> {
    let user = nix::unistd::getuid();
    nix::unistd::access(VOLUME, AccessFlags::R_OK | AccessFlags::W_OK | AccessFlags::X_OK).with_context(|| {
        format!(
            "uid {user} cannot write in {VOLUME}. If that is a folder of the host, mount it writable, \
             and run `sudo chown -R {user}:{user} FOLDER` there"
        )
    })
}

/// A file that appears whole or not at all, and outlasts a power cut.
pub fn write_durably(path: impl AsRef<Path>, contents: &str, mode: u32) -> anyhow::Result<()> {
    let path: &Path = path.as_ref();
    devral_durable::write(path, contents, Access::Mode(mode))
        .with_context(|| format!("cannot write {}", path.display()))
}

/// As [`write_durably`], but the first of several writers wins.
pub fn create_durably(path: impl AsRef<Path>, contents: &str, mode: u32) -> anyhow::Result<()> {
    let path: &Path = path.as_ref();
    match devral_durable::create(path, contents, Access::Mode(mode)) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(()),
        created => created.with_context(|| format!("cannot write {}", path.display())),
    }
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
    /// Too little is left for PostgreSQL to count on its next WAL segments. Once it is, it takes more
    /// to end that: an etcd that fails for lack of room gives up a file of 64 MB, which it needs back.
    pub fn is_full(&self, was_full: bool) -> bool {
        self.free < if was_full { 128 << 20 } else { 32 << 20 }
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
