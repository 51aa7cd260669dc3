//! The stack that a drill runs on.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::text::Text;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Stack {
    /// devral's own stack, with these overlays.
    pub builtin: Option<Vec<String>>,
    pub files: Vec<PathBuf>,
    pub variables: BTreeMap<String, Text>,
    /// A piece of a Compose file, laid over the rest.
    pub overlay: toml::Table,
    pub without: Vec<String>,
    /// Created, and left for the steps to start.
    pub stopped: Vec<String>,
    /// Services whose own volumes each get a disk of this many megabytes.
    pub disks: BTreeMap<String, u32>,
    /// Restored into the store before any other service starts.
    pub backup: Option<PathBuf>,
}

impl Stack {
    /// Makes its files relative to the folder of the drill at `path`.
    pub(super) fn anchor(&mut self, path: &Path) {
        for file in self.files.iter_mut().chain(&mut self.backup) {
            let beside: PathBuf = path.parent().unwrap_or(path).join(&file);
            *file = std::path::absolute(&beside).unwrap_or(beside);
        }
    }
}
