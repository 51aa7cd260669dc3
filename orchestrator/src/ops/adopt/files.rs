//! The files that an adoption adds to a project's folder. It changes none of the user's.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use devral_durable::Access;

use crate::docker::compose::Compose;
use crate::docker::compose::files::{ADOPTED, ADOPTING, BASES, OVERRIDES, first_existing};
use crate::docker::engine::{Container, label};
use crate::ops::init::{self, DRILL, SOURCES};
use crate::outcome::failure;
use crate::stack;

/// The ids of the clients that an unfinished adoption has stopped.
const STOPPED: &str = "stopped-clients";
const WAY_BACK: &str = "compose.before-devral.yaml";
pub const BACKUP: &str = "drills/start.tar";

/// How a plain `docker compose` comes to load the overlay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Loading {
    AsOverride,
    /// A new .env names it.
    ByNewVariables,
    /// Only if the user names it.
    ByHand,
}

pub struct Files {
    folder: PathBuf,
    /// The user's Compose, with every file named.
    pub own: Compose,
    pub loading: Loading,
    pub overlay: PathBuf,
}

impl Files {
    pub fn new(compose: &Compose, containers: &[Container]) -> Result<Self> {
        let folder: PathBuf = std::path::absolute(compose.directory().join("."))?;
        let mut own: Compose = compose.clone();
        let mut loading: Loading = Loading::ByHand;
        if compose.files.is_empty() {
            let [base, mut other] =
                [&BASES, &OVERRIDES].map(|names| first_existing(&folder, names));
            let is_loaded = |file: &PathBuf| {
                let lists = containers
                    .iter()
                    .filter_map(|it| it.label(label::CONFIG_FILES));
                lists
                    .flat_map(|list| list.split(','))
                    .any(|name| Path::new(name).file_name() == file.file_name())
            };
            let has_variables: bool = !compose.env_files.is_empty() || compose.env_file().exists();
            // An override file that no container was made from is for some other use.
            loading = match (other.take_if(|file| !is_loaded(file)), &other) {
                (None, None) => Loading::AsOverride,
                (None, Some(_)) if !has_variables => Loading::ByNewVariables,
                _ => Loading::ByHand,
            };
            own.files = base.into_iter().chain(other).collect();
        }
        let name: &str = match loading {
            Loading::AsOverride => "compose.override.yaml",
            _ => ADOPTED,
        };
        let files = Self {
            overlay: folder.join(name),
            folder,
            own,
            loading,
        };
        let taken = [&files.overlay, &files.sources()]
            .into_iter()
            .find(|path| path.exists())
            .cloned();
        match taken.filter(|_| !files.is_unfinished()) {
            Some(taken) => Err(failure(format!(
                "{} exists, and adopt overwrites nothing; move it away",
                taken.display()
            ))),
            None => Ok(files),
        }
    }

    fn sources(&self) -> PathBuf {
        self.folder.join(SOURCES)
    }

    fn draft(&self) -> PathBuf {
        self.folder.join(ADOPTING)
    }

    pub fn way_back(&self) -> PathBuf {
        self.folder.join(WAY_BACK)
    }

    /// Whether an adoption was killed here before its end.
    pub fn is_unfinished(&self) -> bool {
        self.draft().exists()
    }

    pub fn stopped_clients(&self) -> Vec<String> {
        let text = fs::read_to_string(self.sources().join(STOPPED));
        text.unwrap_or_default()
            .lines()
            .map(str::to_owned)
            .collect()
    }

    pub fn note_stopped(&self, clients: &[Container]) -> Result<()> {
        let ids: String = clients.iter().map(|it| format!("{}\n", it.id)).collect();
        Ok(devral_durable::write(
            self.sources().join(STOPPED),
            ids,
            Access::Usual,
        )?)
    }

    pub fn with(&self, file: &Path) -> Compose {
        let mut compose: Compose = self.own.clone();
        compose.files.push(file.to_owned());
        compose
    }

    /// Returns the Compose that loads the draft.
    pub fn write(&self, overlay: &str, access: Access, way_back: Option<&str>) -> Result<Compose> {
        let attempt = || {
            init::write_file(&self.draft(), overlay.as_bytes(), access)?;
            for file in stack::files()?
                .into_iter()
                .filter(|file| file.name != Path::new("compose.yaml"))
            {
                init::write_file(
                    &self.sources().join(&file.name),
                    &file.contents,
                    Access::Mode(file.mode),
                )?;
            }
            way_back.map_or(Ok(()), |text| {
                devral_durable::write(self.way_back(), text, Access::Usual)
            })
        };
        attempt().with_context(|| format!("cannot write into {}", self.sources().display()))?;
        Ok(self.with(&self.draft()))
    }

    /// From here on, Compose starts the gate in the old service's place.
    pub fn activate(&self) -> Result<Compose> {
        let attempt = || {
            fs::rename(self.draft(), &self.overlay)?;
            fs::remove_file(self.sources().join(STOPPED))?;
            devral_durable::sync_name(self.draft())?;
            devral_durable::sync_name(&self.overlay)?;
            match self.loading {
                Loading::ByNewVariables => devral_durable::create(
                    self.folder.join(".env"),
                    self.variable() + "\n",
                    Access::Usual,
                ),
                _ => Ok(()),
            }
        };
        attempt().with_context(|| format!("cannot write {}", self.overlay.display()))?;
        Ok(self.with(&self.overlay))
    }

    /// Undoes [`Files::activate`], however far it got.
    pub fn deactivate(&self) -> Result<()> {
        if self.overlay.exists() {
            fs::rename(&self.overlay, self.draft())?;
        }
        let variables: PathBuf = self.folder.join(".env");
        if self.loading == Loading::ByNewVariables && variables.exists() {
            fs::remove_file(variables)?;
        }
        Ok(())
    }

    /// With `way_back`, also the file that gives the old service its volume.
    pub fn remove(&self, way_back: bool) -> Result<()> {
        if way_back && self.way_back().exists() {
            fs::remove_file(self.way_back())?;
        }
        if self.sources().exists() {
            fs::remove_dir_all(self.sources())?;
        }
        Ok(())
    }

    /// The line of a .env that names every file.
    pub fn variable(&self) -> String {
        let files = self.own.files.iter().chain([&self.overlay]);
        format!(
            "COMPOSE_FILE={}",
            Vec::from_iter(files.map(|file| self.short(file))).join(":")
        )
    }

    /// As seen from the project's folder.
    pub fn short(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder)
            .unwrap_or(path)
            .display()
            .to_string()
    }

    /// Returns its name, unless the user has a file there.
    pub fn write_drill(&self) -> Result<Option<&'static str>> {
        let path: PathBuf = self.folder.join(DRILL);
        if path.exists() {
            return Ok(None);
        }
        let drill: String = format!(
            "{}\n# The copy starts from what `devral backup --all {BACKUP}` writes.\n[stack]\nbackup = \"start.tar\"\n",
            init::FIRST_DRILL
        );
        init::write_file(&path, drill.as_bytes(), Access::Usual)?;
        Ok(Some(DRILL))
    }
}
