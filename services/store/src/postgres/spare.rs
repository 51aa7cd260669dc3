//! Folders beside the data directory: a clone on its way in, or an old copy on its way out.

use crate::{
    files::{self, PGDATA, VOLUME},
    processes,
};
use std::{fs, path::Path};
use tokio::process::Command;

pub const PREFIX: &str = "spare-";

/// What a copy needs beyond the size of the databases: its WAL, and room for both copies to work.
const HEADROOM: u64 = 256 << 20;

pub fn new_name() -> String {
    format!("{VOLUME}/{PREFIX}{:08x}", rand::random::<u32>())
}

pub fn has_room_for(bytes: u64) -> anyhow::Result<bool> {
    Ok(files::volume_space()?.free > bytes + bytes / 10 + HEADROOM)
}

pub async fn sync(folder: &str) -> anyhow::Result<()> {
    let synced = processes::run(Command::new("initdb").args(["--sync-only", folder]), "").await;
    synced.map(drop)
}

/// Makes `folder` the data directory. The old one becomes a spare.
pub fn swap_in(folder: &str) -> anyhow::Result<()> {
    if Path::new(PGDATA).exists() {
        fs::rename(PGDATA, new_name())?;
    }
    fs::rename(folder, PGDATA)?;
    Ok(devral_durable::sync_name(PGDATA)?)
}

/// Removes the spare folders that are there at the call, however much later it is awaited.
pub fn sweep() -> impl Future<Output = ()> {
    let mut names: Vec<String> = files::names(VOLUME).unwrap_or_default();
    names.retain(|name| name.starts_with(PREFIX));
    async move {
        for name in names {
            if let Err(error) = files::remove(format!("{VOLUME}/{name}")).await {
                tracing::warn!("{error:#}");
            }
        }
    }
}
