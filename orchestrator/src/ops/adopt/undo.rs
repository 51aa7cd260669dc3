//! The two ways back: after a failure, and the one that the user is given for later.

use anyhow::Result;
use bollard::query_parameters::{ListVolumesOptions, RemoveVolumeOptions};

use super::Adoption;
use super::files::Loading;
use super::plan::{ARCHIVE, NETWORK, NODES, VOLUMES};
use crate::docker::compose::Compose;
use crate::docker::engine::Part;
use crate::docker::project::Project;

/// Those of the store's volumes that exist.
pub async fn volumes(project: &Project) -> Result<Vec<String>> {
    let listed = project
        .engine
        .docker()
        .list_volumes(None::<ListVolumesOptions>)
        .await?;
    let ours: [String; 8] = VOLUMES.map(|name| format!("{}_{name}", project.name));
    let names = listed
        .volumes
        .into_iter()
        .flatten()
        .map(|volume| volume.name);
    Ok(names.filter(|name| ours.contains(name)).collect())
}

/// By name, since `docker compose down --volumes` would take the user's too.
pub async fn remove_store(project: &Project) -> Result<()> {
    let docker = project.engine.docker();
    for container in project
        .playing(&[Part::Archive, Part::Gate, Part::Store])
        .await?
    {
        project.engine.remove(&container).await?;
    }
    for volume in volumes(project).await? {
        docker
            .remove_volume(&volume, None::<RemoveVolumeOptions>)
            .await?;
    }
    // It is empty and harmless, and need not exist.
    drop(
        docker
            .remove_network(&format!("{}_{NETWORK}", project.name))
            .await,
    );
    Ok(())
}

impl Adoption {
    /// The old server comes first, and what only takes up room last.
    pub(super) async fn undo(&self, is_replaced: bool) -> Result<()> {
        if is_replaced {
            self.files.deactivate()?;
            self.recreate_service(&self.as_before()).await?;
        } else {
            self.project.engine.start(&self.old.container).await?;
        }
        self.start_clients().await?;
        remove_store(&self.project).await?;
        (self.files).remove(!is_replaced && self.unnamed_volume().is_some())
    }

    /// Shell commands, to run in the project's folder.
    pub fn way_back(&self) -> Vec<String> {
        let files = &self.files;
        let quote =
            |word: &str| shlex::try_quote(word).map_or_else(|_| word.to_owned(), Into::into);
        let call = |compose: &Compose| {
            let mut line: String = format!("docker compose -p {}", quote(&self.project.name));
            for (flag, paths) in [("-f", &compose.files), ("--env-file", &compose.env_files)] {
                line.extend(
                    paths
                        .iter()
                        .map(|path| format!(" {flag} {}", quote(&files.short(path)))),
                );
            }
            line
        };
        let variables: &str = match files.loading {
            Loading::ByNewVariables => " && sed -i.old /^COMPOSE_FILE=/d .env",
            _ => "",
        };
        let service: String = quote(self.service());
        vec![
            format!(
                "{} rm --stop --force {service} {ARCHIVE} {}",
                call(&files.with(&files.overlay)),
                NODES.join(" ")
            ),
            format!(
                "mv {} devral/{variables}",
                quote(&files.short(&files.overlay))
            ),
            format!("{} up --detach {service}", call(&self.as_before())),
        ]
    }
}
