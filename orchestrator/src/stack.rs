//! The stack that this binary carries: the Compose files, the dashboards, and the sources from
//! which Compose builds the images.

use std::path::Path;

use anyhow::{Context, Result};

const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/stack.tar"));

/// Writes the stack into `folder`, laid out as in the repository: compose.yaml, compose/, grafana/...
pub fn unpack(folder: &Path) -> Result<()> {
    let mut archive = tar::Archive::new(ARCHIVE);
    // A build cache must see the sources as new, not as older than what it built from others.
    archive.set_preserve_mtime(false);
    archive
        .unpack(folder)
        .with_context(|| format!("cannot write the stack into {}", folder.display()))
}
