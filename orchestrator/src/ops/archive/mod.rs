//! The continuous archive, through the archiver's container.

pub mod picture;
mod plan;
pub mod restore;

use anyhow::{Context, Result, bail};
use devral_cluster::api::{ClusterStatus, MANAGER_ROLE};
use devral_cluster::archive::desk::{self, Ask, Line, Opened, Opening, Refused};
use devral_cluster::archive::span::Target;
use devral_link::control::PROGRAM;
use serde::de::DeserializeOwned;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, DuplexStream};

use super::postgres::{READING, Server, WRITING};
use super::store;
use crate::docker::Deployment;
use crate::docker::engine::{Container, Engine, Part};
use crate::outcome::failure;
use crate::output::Progress;

pub struct Archive<'a> {
    deployment: &'a Deployment,
    engine: &'a Engine,
    pub container: Container,
}

/// A past state of the store, in the archiver's container. It lasts until this is dropped.
pub struct Past {
    pub opened: Opened,
    server: Server,
    _lifeline: BufReader<DuplexStream>,
}

impl<'a> Archive<'a> {
    pub async fn of(deployment: &'a Deployment) -> Result<Self> {
        let (engine, containers) = deployment.local_containers().await?;
        let archivers = containers.into_iter().filter(|it| it.is(Part::Archive));
        let container = match (archivers.max_by_key(Container::is_running), deployment) {
            (Some(container), _) if container.is_running() => container,
            (Some(container), _) => {
                let log: String = engine.logs(&container, Some(3)).await?;
                bail!(
                    "the archiver, {container}, is {}; start it. Its last words:\n{}",
                    container.state,
                    log.trim()
                )
            }
            (None, Deployment::Compose(project)) => bail!(
                "project {} has no archive; add the overlay compose/archive.yaml, and run `docker compose up -d archive`",
                project.name
            ),
            (None, Deployment::Swarm(stack)) => bail!(
                "no archiver of stack {0} runs on this host; run devral where `docker service ps {0}_archive` shows it",
                stack.name
            ),
        };
        Ok(Self {
            deployment,
            engine,
            container,
        })
    }

    pub async fn ask<T: DeserializeOwned>(&self, ask: &Ask, progress: &Progress) -> Result<T> {
        Ok(self.converse(ask, progress).await?.0)
    }

    /// The archiver's work ends when the stream is dropped, and so with this process at the latest.
    async fn converse<T: DeserializeOwned>(
        &self,
        ask: &Ask,
        progress: &Progress,
    ) -> Result<(T, BufReader<DuplexStream>)> {
        let (ours, theirs): (DuplexStream, DuplexStream) = tokio::io::duplex(1 << 16);
        let (engine, container) = (self.engine.clone(), self.container.clone());
        let session = tokio::spawn(async move {
            let (mut input, mut output) = tokio::io::split(theirs);
            (engine.exec_streams(&container, &desk::COMMAND, Some(&mut input), &mut output)).await
        });
        let (mut stream, mut line) = (BufReader::new(ours), serde_json::to_string(ask)? + "\n");
        stream
            .write_all(std::mem::take(&mut line).as_bytes())
            .await?;
        while stream.read_line(&mut line).await? > 0 {
            let said = serde_json::from_str(&std::mem::take(&mut line));
            match said
                .context("cannot read the archiver's answer; is its image of another version?")?
            {
                Line::Step(step) => progress.step(step),
                Line::Done(answer) => return Ok((answer, stream)),
                Line::Failed(why) => return Err(failure(why)),
            }
        }
        let complaint: String = session.await??.complaint();
        Err(failure(format!("the archiver gave no answer: {complaint}")))
    }

    pub async fn open(
        &self,
        target: Target,
        from: Option<String>,
        progress: &Progress,
    ) -> Result<Past> {
        let (opening, _lifeline): (Opening, _) =
            self.converse(&Ask::Open { target, from }, progress).await?;
        let opened: Opened = opening
            .map_err(|Refused { why, cluster }| failure(picture::refusal(target, &why, cluster)))?;
        let scratch = [("host", desk::SCRATCH_SOCKET_DIR), ("user", "postgres")];
        let options: String =
            format!("{READING} -c role=none -c transaction_timeout=0 -c idle_session_timeout=0");
        Ok(Past {
            opened,
            server: Server::new(self.engine, &self.container, &scratch, &options),
            _lifeline,
        })
    }

    /// The primary, from the archiver's container.
    async fn primary(&self) -> Result<Server> {
        let status: ClusterStatus = self.deployment.store_status().await?;
        let name =
            (status.primary.as_ref()).ok_or_else(|| failure(store::why_no_primary(&status)))?;
        let keywords = [
            ("host", name.as_str()),
            ("user", MANAGER_ROLE),
            ("passfile", desk::PASSWORD_FILE),
        ];
        Ok(Server::new(
            self.engine,
            &self.container,
            &keywords,
            WRITING,
        ))
    }
}

/// Has the nodes stop keeping WAL for an archiver that has been removed, and stop warning of it.
pub async fn forget(deployment: &Deployment) -> Result<()> {
    let (engine, mut containers) = deployment.local_containers().await?;
    containers.retain(Container::is_running);
    if let Some(archiver) = containers.iter().find(|it| it.is(Part::Archive)) {
        return Err(failure(format!(
            "the archiver, {archiver}, is running; remove its service first"
        )));
    }
    let node = containers.iter().find(|it| it.is(Part::Store));
    let node: &Container = node.context("no store node is running here")?;
    let ended = engine.exec(node, &[PROGRAM, "forget-archive"]).await?;
    ended.checked().map(drop).map_err(failure)
}
