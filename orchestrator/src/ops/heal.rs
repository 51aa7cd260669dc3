//! Ends the faults that `devral partition` or a drill has left.

use anyhow::Result;

use crate::docker::compose::Compose;
use crate::docker::engine::{Engine, State};
use crate::docker::project::Project;
use crate::drill::faults::{Faults, Keeper, Toolbox};
use crate::drill::stage;

pub struct Undone {
    /// Containers whose network or disks had a fault.
    pub healed: Vec<String>,
    /// Containers that were frozen.
    pub thawed: Vec<String>,
    /// Projects of drills that were killed.
    pub removed: Vec<String>,
    /// Why others of those could not be removed.
    pub warnings: Vec<String>,
}

pub async fn heal(compose: Compose) -> Result<Undone> {
    let engine = Engine::connect().await?;
    let stage::Swept { removed, warnings } = stage::sweep_what_it_can(&engine).await?;
    let (healed, thawed) = match Project::find(engine, compose).await {
        Ok(project) => heal_project(&project).await?,
        // A drill can be run from a folder that has no project.
        Err(_) if !(removed.is_empty() && warnings.is_empty()) => Default::default(),
        Err(error) => return Err(error),
    };
    Ok(Undone {
        healed,
        thawed,
        removed,
        warnings,
    })
}

async fn heal_project(project: &Project) -> Result<(Vec<String>, Vec<String>)> {
    let _lock = project.lock().await?;
    let mut mended: Vec<String> = Vec::new();
    Toolbox::prepare(&project.engine).await?;
    Toolbox::new(project).clear().await?;
    if let Some(keeper) = Keeper::find(project).await? {
        keeper.mend_all().await?;
        mended.push(keeper.container.name);
    }
    let faults = Faults::new(project);
    let healed = faults.network.heal_project().await?;
    let mut thawed = Vec::new();
    for container in project.containers().await? {
        if container.state == State::Paused {
            faults.thaw(&container).await?;
            thawed.push(container.name);
        }
    }
    mended.extend(healed.into_iter().map(|c| c.name));
    Ok((mended, thawed))
}
