//! A deployment: a Compose project or a Swarm stack, whichever the user means.

use anyhow::Result;
use devral_budget::Reading;

use super::compose::Compose;
use super::engine::Engine;
use super::project::Project;
use super::swarm::Stack;

/// What the user has said about which deployment is meant.
pub struct Selection {
    pub compose: Compose,
    /// Whether the name is from the command line, and not from the environment.
    pub name_given: bool,
    /// Likewise for the files.
    pub files_given: bool,
}

/// One that has containers.
pub enum Deployment {
    Compose(Project),
    Swarm(Stack),
}

impl Selection {
    pub async fn deployment(&self) -> Result<Deployment> {
        Ok(match self.stack().await? {
            Some(stack) => Deployment::Swarm(stack),
            None => Deployment::Compose(self.project().await?),
        })
    }

    /// For work that only Compose can do.
    pub async fn project(&self) -> Result<Project> {
        Project::find(Engine::connect().await?, self.compose.clone()).await
    }

    /// A stack has no files, so naming any rules it out.
    pub async fn stack(&self) -> Result<Option<Stack>> {
        match &self.compose.name {
            Some(name) if !self.files_given => Stack::named(name).await,
            _ => Ok(None),
        }
    }

    /// As a stack's services or a project's files state it. Files need no engine.
    pub async fn reading(&self) -> Result<Reading> {
        if let Some(stack) = self.stack().await? {
            return Ok(stack.budget().await?.into());
        }
        // A running project knows its own files. Any other is in this folder.
        if self.name_given
            && !self.files_given
            && let Ok(project) = self.project().await
        {
            return project.compose.reading().await;
        }
        self.compose.reading().await
    }
}
