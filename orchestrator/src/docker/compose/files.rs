//! Which files make up a project.

use std::path::{Path, PathBuf};

use super::{Compose, dotenv};
use crate::docker::engine::{Container, label};

/// The names that Compose looks for when no file is named, in its order.
pub const BASES: [&str; 4] = [
    "compose.yaml",
    "compose.yml",
    "docker-compose.yml",
    "docker-compose.yaml",
];
pub const OVERRIDES: [&str; 4] = [
    "compose.override.yml",
    "compose.override.yaml",
    "docker-compose.override.yml",
    "docker-compose.override.yaml",
];

/// Holds devral's changes where no override file can. Commands on a running project load it; Compose must be told to.
pub const SIDECAR: &str = "compose.devral.yaml";

/// The overlay of `devral adopt`, where it cannot be the override file.
pub const ADOPTED: &str = "compose.adopted.yaml";

/// That overlay until the data has arrived, under a name that Compose never loads by itself. While
/// it exists, the store has had no client, and all of it may be removed.
pub const ADOPTING: &str = "devral/adopting.yaml";

/// The first of `names` that exists in `folder`.
pub fn first_existing(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    names
        .iter()
        .map(|name| folder.join(name))
        .find(|path| path.exists())
}

/// Whether the current folder is `folder`, or within it.
pub fn is_here(folder: &Path) -> bool {
    let here = std::env::current_dir().ok().zip(folder.canonicalize().ok());
    here.is_some_and(|(here, folder)| here.starts_with(folder))
}

/// The files of a `COMPOSE_FILE` value.
pub fn split(list: &str) -> Vec<PathBuf> {
    let separator = std::env::var("COMPOSE_PATH_SEPARATOR")
        .ok()
        .filter(|separator| !separator.is_empty());
    list.split(separator.as_deref().unwrap_or(":"))
        .filter(|path| !path.is_empty())
        .map(PathBuf::from)
        .collect()
}

impl Compose {
    /// The folder of the first file, where .env is.
    pub fn directory(&self) -> PathBuf {
        let folder = self.folder.clone().unwrap_or_default();
        let of_first = self.files.first().and_then(|file| file.parent());
        folder.join(
            self.project_directory
                .as_deref()
                .or(of_first)
                .unwrap_or(Path::new("")),
        )
    }

    /// The file of variables that has the last word.
    pub fn env_file(&self) -> PathBuf {
        self.env_files
            .last()
            .cloned()
            .unwrap_or_else(|| self.directory().join(".env"))
    }

    /// Calls Compose as it was called when it made `container`.
    pub fn adopt_files(&mut self, container: &Container) {
        let Some(folder) = container.label(label::WORKING_DIR).map(Path::new) else {
            return;
        };
        let paths = |name| {
            let list = container.label(name).unwrap_or_default().split(',');
            list.filter(|path| !path.is_empty())
                .map(|path| folder.join(path))
        };
        if !folder.is_dir() {
            // Compose will say that they are gone. It must not fall back on the current folder's.
            self.files = paths(label::CONFIG_FILES).collect();
            return;
        }
        self.folder = Some(folder.to_owned());
        if self.env_files.is_empty() {
            self.env_files = paths(label::ENV_FILES).collect();
        }
        let variables = std::fs::read_to_string(self.env_file()).unwrap_or_default();
        let files: Vec<_> =
            match dotenv::get(&variables, "COMPOSE_FILE").filter(|list| !list.is_empty()) {
                Some(list) => split(list)
                    .into_iter()
                    .map(|file| folder.join(file))
                    .collect(),
                None => {
                    let files: Vec<_> = paths(label::CONFIG_FILES)
                        .filter(|file| !file.ends_with(SIDECAR) && !file.ends_with(ADOPTING))
                        .collect();
                    let is_default = |file: &PathBuf| {
                        BASES
                            .iter()
                            .chain(&OVERRIDES)
                            .any(|name| *file == folder.join(name))
                    };
                    // Left to itself, Compose also loads an override file that was written since.
                    if files.iter().all(is_default) {
                        return;
                    }
                    files
                }
            };
        self.files = files;
        self.project_directory = Some(folder.to_owned());
    }

    /// Adds [`SIDECAR`] to the files, if it exists.
    pub fn load_sidecar(&mut self) {
        let folder = self.directory();
        let sidecar = folder.join(SIDECAR);
        if !sidecar.exists() || self.files.iter().any(|file| file.ends_with(SIDECAR)) {
            return;
        }
        if self.files.is_empty() {
            self.files.extend(first_existing(&folder, &BASES));
            self.files.extend(first_existing(&folder, &OVERRIDES));
        }
        self.files.push(sidecar);
    }
}
