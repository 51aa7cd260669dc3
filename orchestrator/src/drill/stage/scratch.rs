//! The folder that holds one command's throwaway projects, and so finds them after a SIGKILL.
//!
//! Its owner holds a lock on a file in it. A folder whose lock is free has been abandoned.

use std::cell::Cell;
use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::docker::compose::{Compose, Config};
use crate::docker::engine::Engine;
use crate::docker::project::Project;
use crate::drill::faults::{Keeper, Toolbox};

const PREFIX: &str = "devral-drill-";
const LOCK: &str = "owner.lock";
const MODEL: &str = "compose.json";

pub struct Scratch {
    folder: PathBuf,
    name: String,
    projects: Cell<u32>,
    _lock: File,
}

impl Scratch {
    pub fn new() -> Result<Scratch> {
        let name = format!("{PREFIX}{:06x}", rand::random::<u32>() >> 8);
        let folder = std::env::temp_dir().join(&name);
        let create = || {
            fs::create_dir(&folder)?;
            // A resolved model can hold passwords.
            fs::set_permissions(&folder, Permissions::from_mode(0o700))?;
            let lock = tempfile::NamedTempFile::new_in(&folder)?;
            lock.as_file().lock()?;
            anyhow::Ok(lock.persist(folder.join(LOCK))?)
        };
        let lock = create().with_context(|| format!("cannot create {}", folder.display()))?;
        Ok(Scratch {
            folder,
            name,
            projects: Cell::new(0),
            _lock: lock,
        })
    }

    pub fn path(&self) -> &Path {
        &self.folder
    }

    /// A new folder, whose name is free to use as a project's.
    pub fn subfolder(&self) -> Result<PathBuf> {
        self.projects.set(self.projects.get() + 1);
        let folder = (self.folder).join(format!("{}-{}", self.name, self.projects.get()));
        fs::create_dir(&folder)?;
        Ok(folder)
    }

    /// Leaves the projects to the user: no later command takes them for abandoned.
    pub fn keep(&self) -> Result<()> {
        Ok(fs::remove_file(self.folder.join(LOCK))?)
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        remove_if_done(&self.folder);
    }
}

/// The project of `model`, in a folder from [`Scratch::subfolder`]. It has no containers yet.
pub fn create(engine: &Engine, folder: &Path, model: &Config) -> Result<Project> {
    let project: Project = project_in(engine, folder);
    rewrite(&project, model)?;
    Ok(project)
}

pub(super) fn rewrite(project: &Project, model: &Config) -> Result<()> {
    Ok(fs::write(
        model_file(project)?,
        serde_json::to_vec_pretty(&model.0)?,
    )?)
}

/// Gives a project from [`create`] another model. The volumes that it has keep their definitions.
pub fn restack(project: &Project, mut next: Config) -> Result<()> {
    let former: Value = serde_json::from_slice(&fs::read(model_file(project)?)?)?;
    for (name, volume) in former["volumes"].as_object().into_iter().flatten() {
        next.0["volumes"][name] = volume.clone();
    }
    rewrite(project, &next)
}

fn model_file(project: &Project) -> Result<PathBuf> {
    let folder: Option<&PathBuf> = project.compose.folder.as_ref();
    Ok(folder.context("the project is not a drill's")?.join(MODEL))
}

fn project_in(engine: &Engine, folder: &Path) -> Project {
    let name = folder.file_name().unwrap_or_default().to_string_lossy();
    Project {
        name: name.to_string(),
        engine: engine.clone(),
        compose: Compose {
            name: Some(name.to_string()),
            files: vec![folder.join(MODEL)],
            folder: Some(folder.to_owned()),
            ..Compose::default()
        },
    }
}

/// Removes a project from [`create`], with its helpers, networks, volumes, disks and the images named after it.
pub async fn destroy(project: &Project) -> Result<()> {
    let keeper: Option<Keeper> = Keeper::find(project).await?;
    if let Some(keeper) = &keeper {
        keeper.mend_all().await?;
    }
    let helpers = Toolbox::new(project).helpers().await?;
    // When several leave a network at once, Docker can miscount them, and then refuses to remove it.
    for container in [helpers, project.containers().await?].concat() {
        project.engine.remove(&container).await?;
    }
    let downed: Result<()> = project.compose.destroy().await;
    // `down --rmi=local` would also take an image that the drill built under a name of the user's.
    project.engine.untag(&format!("{}-", project.name)).await?;
    if let Some(keeper) = keeper {
        keeper.remove().await?;
    }
    downed?;
    Ok((project.compose.folder.iter()).try_for_each(fs::remove_dir_all)?)
}

#[derive(Default)]
pub struct Swept {
    pub removed: Vec<String>,
    /// For each project that is left for the next time, why.
    pub warnings: Vec<String>,
}

/// As [`sweep_what_it_can`], but any warning is an error. Returns the names of the removed.
pub async fn sweep(engine: &Engine) -> Result<Vec<String>> {
    let Swept { removed, warnings } = sweep_what_it_can(engine).await?;
    ensure!(warnings.is_empty(), warnings.join("\n"));
    Ok(removed)
}

/// Removes the projects of this user's drills that were killed.
pub async fn sweep_what_it_can(engine: &Engine) -> Result<Swept> {
    let user = tempfile::tempfile()?.metadata()?.uid();
    let mut swept = Swept::default();
    for entry in fs::read_dir(std::env::temp_dir())?.flatten() {
        let ours = entry.file_name().to_string_lossy().starts_with(PREFIX)
            && (entry.metadata()).is_ok_and(|meta| meta.is_dir() && meta.uid() == user);
        let lock = ours.then(|| File::open(entry.path().join(LOCK)).ok());
        let Some(_lock) = lock.flatten().filter(|lock| lock.try_lock().is_ok()) else {
            continue;
        };
        for folder in projects_in(&entry.path()) {
            let project = project_in(engine, &folder);
            match destroy(&project).await {
                Ok(()) => swept.removed.push(project.name),
                Err(error) => swept.warnings.push(format!(
                    "cannot remove {}, which an earlier drill has left: {error:#}",
                    project.name
                )),
            }
        }
        remove_if_done(&entry.path());
    }
    Ok(swept)
}

/// A project that was kept, or could not be removed, still needs its files.
fn remove_if_done(scratch: &Path) {
    if projects_in(scratch).is_empty() {
        // Its owner may have been removing it as the lock came free.
        drop(fs::remove_dir_all(scratch));
    }
}

fn projects_in(scratch: &Path) -> Vec<PathBuf> {
    (fs::read_dir(scratch).into_iter().flatten().flatten())
        .map(|entry| entry.path())
        .filter(|folder| folder.join(MODEL).exists())
        .collect()
}
