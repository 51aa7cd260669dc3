//! The Docker engine. [`Engine::docker`] gives the rest of its API.

mod container;
mod exec;

use std::collections::HashMap;
use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow};
use bollard::Docker;
use bollard::errors::Error;
use bollard::models::ContainerInspectResponse;
use bollard::query_parameters::{
    ListContainersOptions, ListImagesOptions, LogsOptions, RemoveContainerOptions,
    RemoveImageOptions, StopContainerOptions,
};
use futures_util::TryStreamExt;

pub use container::{Container, State, label};
pub use devral_budget::Part;
pub use exec::ExecOutput;

const DEFAULT_HOST: &str = "unix:///var/run/docker.sock";

#[derive(Debug, Clone)]
pub struct Engine {
    docker: Docker,
}

impl Engine {
    /// Connects to the engine that the `docker` command would use, at an API version both know.
    pub async fn connect() -> Result<Self> {
        let host = host().await;
        let connect = async { Docker::connect_with_host(&host)?.negotiate_version().await };
        match connect.await {
            Ok(docker) => Ok(Self { docker }),
            Err(error) => Err(unreachable(&host, error.into())),
        }
    }

    pub fn docker(&self) -> &Docker {
        &self.docker
    }

    /// Every container, running or not, that has all these labels (`name` or `name=value`).
    pub async fn containers(&self, labels: &[String]) -> Result<Vec<Container>> {
        let options = ListContainersOptions {
            all: true,
            filters: Some(HashMap::from([("label".to_owned(), labels.to_vec())])),
            ..Default::default()
        };
        let listed = self
            .docker
            .list_containers(Some(options))
            .await
            .context("cannot list containers")?;
        let mut containers: Vec<_> = listed.into_iter().map(Container::from).collect();
        containers.sort_by(|a, b| (&a.service, a.number).cmp(&(&b.service, b.number)));
        Ok(containers)
    }

    pub async fn inspect(&self, container: &Container) -> Result<ContainerInspectResponse> {
        let details = self.docker.inspect_container(&container.id, None).await;
        details.with_context(|| format!("cannot inspect {container}"))
    }

    pub async fn start(&self, container: &Container) -> Result<()> {
        let started = self.docker.start_container(&container.id, None).await;
        started
            .map_err(|error| anyhow!("cannot start {container}: {}", explain(&error.to_string())))
    }

    /// Stops a container with its own stop signal and grace period.
    pub async fn stop(&self, container: &Container) -> Result<()> {
        let grace = self
            .inspect(container)
            .await?
            .config
            .and_then(|config| config.stop_timeout);
        let grace = std::time::Duration::from_secs(grace.unwrap_or(0).unsigned_abs());
        let patient = self
            .docker
            .clone()
            .with_timeout(self.docker.timeout() + grace);
        let stopped = patient.stop_container(&container.id, None).await;
        stopped.with_context(|| format!("cannot stop {container}"))
    }

    /// Kills a container, frozen or not. It counts as stopped by hand, so no restart policy revives it.
    pub async fn power_off(&self, container: &Container) -> Result<()> {
        // Kill first: a stop would thaw a frozen container and let it run for a moment.
        match self.docker.kill_container(&container.id, None).await {
            Ok(())
            | Err(Error::DockerResponseServerError {
                status_code: 409, ..
            }) => {}
            Err(error) => return Err(error).with_context(|| format!("cannot kill {container}")),
        }
        // A container between two restarts has no process to kill; a stop cancels the restart.
        let at_once = StopContainerOptions {
            t: Some(0),
            signal: None,
        };
        let stopped = self
            .docker
            .stop_container(&container.id, Some(at_once))
            .await;
        stopped.with_context(|| format!("cannot stop {container}"))
    }

    /// Removes a container, never its volumes. One that is already gone is no error.
    pub async fn remove(&self, container: &Container) -> Result<()> {
        let options = RemoveContainerOptions {
            force: true,
            v: false,
            link: false,
        };
        match self
            .docker
            .remove_container(&container.id, Some(options))
            .await
        {
            Ok(())
            | Err(Error::DockerResponseServerError {
                status_code: 404, ..
            }) => Ok(()),
            Err(error) => Err(error).with_context(|| format!("cannot remove {container}")),
        }
    }

    /// Removes each image name that starts with `prefix`. An image goes with its last name.
    pub(crate) async fn untag(&self, prefix: &str) -> Result<()> {
        let glob: String = format!("{prefix}*");
        let options = ListImagesOptions {
            filters: Some(HashMap::from([("reference".into(), vec![glob])])),
            ..Default::default()
        };
        let images = self.docker.list_images(Some(options)).await;
        let images = images.context("cannot list images")?;
        let names = images.iter().flat_map(|image| &image.repo_tags);
        for name in names.filter(|name| name.starts_with(prefix)) {
            let unforced: Option<RemoveImageOptions> = None;
            let removed = self.docker.remove_image(name, unforced, None).await;
            removed.with_context(|| format!("cannot remove the image {name}"))?;
        }
        Ok(())
    }

    /// Both output streams: the last `lines` lines, or all.
    pub async fn logs(&self, container: &Container, lines: Option<usize>) -> Result<String> {
        let tail = lines.map_or_else(|| "all".to_owned(), |lines| lines.to_string());
        let options = LogsOptions {
            stdout: true,
            stderr: true,
            tail,
            ..Default::default()
        };
        let chunks = self
            .docker
            .logs(&container.id, Some(options))
            .map_ok(|chunk| chunk.to_string());
        chunks
            .try_collect()
            .await
            .with_context(|| format!("cannot read the log of {container}"))
    }
}

/// `DOCKER_HOST`, or else the current Docker context, so that Compose and devral meet one engine.
async fn host() -> String {
    if let Some(host) = std::env::var("DOCKER_HOST")
        .ok()
        .filter(|host| !host.is_empty())
    {
        return host;
    }
    let context = tokio::process::Command::new("docker")
        .args([
            "context",
            "inspect",
            "--format",
            "{{.Endpoints.docker.Host}}",
        ])
        .output()
        .await;
    match context {
        Ok(output) if output.status.success() => {
            String::from_utf8_lossy(&output.stdout).trim().to_owned()
        }
        _ => DEFAULT_HOST.to_owned(),
    }
}

fn unreachable(host: &str, error: anyhow::Error) -> anyhow::Error {
    let denied = error
        .chain()
        .filter_map(|cause| cause.downcast_ref::<std::io::Error>())
        .any(|cause| cause.kind() == ErrorKind::PermissionDenied);
    if denied {
        anyhow!(
            "no permission to use the Docker engine at {host}; add your user to the docker group \
             and log in again, or run devral with sudo"
        )
    } else if matches!(
        error.downcast_ref(),
        Some(Error::UnsupportedURISchemeError { .. })
    ) {
        anyhow!(
            "devral cannot reach an engine at {host}; set DOCKER_HOST to a unix:// or tcp:// address \
             (`ssh -L` can forward a remote engine's socket)"
        )
    } else {
        anyhow!(
            "no Docker engine answers at {host} ({}); start Docker, or set DOCKER_HOST to a running engine",
            error.root_cause()
        )
    }
}

/// The engine's own words, and the cure if one is known.
pub(crate) fn explain(message: &str) -> String {
    let message = message.trim();
    if message.contains("port is already allocated") || message.contains("address already in use") {
        format!(
            "{message}\nA host port is in use. Stop what holds it, or publish another: devral's stack reads \
             DEVRAL_HTTP_PORT, DEVRAL_HTTPS_PORT, DEVRAL_DB_PORT, DEVRAL_PROMETHEUS_PORT and DEVRAL_GRAFANA_PORT, where 0 is any free port."
        )
    } else if message.contains("has active endpoints") {
        format!(
            "{message}\nIf no container is on that network, Docker has miscounted: it can remove it after a restart."
        )
    } else {
        message.to_owned()
    }
}
