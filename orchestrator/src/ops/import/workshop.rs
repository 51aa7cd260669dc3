//! The container in which an import's tools run. It is of the store's image, and on the networks
//! of both servers.

use std::collections::HashMap;
use std::net::SocketAddr;

use anyhow::{Context, Result};
use bollard::container::AttachContainerResults;
use bollard::models::{
    ContainerCreateBody, ContainerSummary, HealthConfig, HostConfig, NetworkConnectRequest,
};
use bollard::query_parameters::AttachContainerOptions;
use devral_cluster::api::{MANAGER_ROLE, POSTGRES_PORT};
use devral_format::pgpass;

use super::address::Address;
use super::route::{self, Route};
use crate::docker::engine::{Container, Part};
use crate::docker::project::Project;
use crate::ops::postgres::{READING, Server, WRITING, bash};

/// Keywords that name a file of the user's.
const FILES: [&str; 4] = ["sslcert", "sslcrl", "sslkey", "sslrootcert"];

pub struct Workshop {
    pub source: Server,
    pub store: Server,
    /// The container reads this until it closes, and so cannot outlive this process.
    _lifeline: AttachContainerResults,
}

impl Workshop {
    pub async fn open(project: &Project, primary: &Container, source: &Address) -> Result<Self> {
        let engine = &project.engine;
        let route: Route = route::find(source, &project.name, &engine.containers(&[]).await?)?;
        let (store_network, address) = (primary.addresses.first_key_value())
            .with_context(|| format!("{primary} is on no network"))?;
        let mut store: SocketAddr = SocketAddr::new(*address, POSTGRES_PORT);
        let mut keywords: HashMap<&str, String> = (source
            .options
            .iter()
            .map(|(name, value)| (name.as_str(), value.clone())))
        .collect();
        keywords.extend([
            ("host", source.host.clone()),
            ("port", source.port.to_string()),
            ("user", source.user.clone()),
            ("passfile", "/tmp/source".to_owned()),
        ]);
        let networks: Vec<&str> = match &route {
            Route::Container {
                network,
                address,
                port,
            } => {
                keywords.extend([
                    ("hostaddr", address.to_string()),
                    ("port", port.to_string()),
                ]);
                vec![network, store_network]
            }
            Route::Outside => vec!["bridge", store_network],
            // The host's network cannot be had beside another.
            Route::Host => {
                let gate: Option<Container> = project.playing(&[Part::Gate]).await?.pop();
                let gate: Container =
                    gate.context("a source on this host needs the gate; start it")?;
                store = project.published(&gate.service, POSTGRES_PORT).await?;
                vec!["host"]
            }
        };

        let secret = ["cat", "/run/devral/store/superuser-password"];
        let secret: String = engine.exec(primary, &secret).await?.checked()?;
        let mut files: Vec<(String, Vec<u8>)> = vec![
            (
                "/tmp/source".to_owned(),
                password_file(source.password.as_deref().unwrap_or_default()),
            ),
            ("/tmp/store".to_owned(), password_file(secret.trim())),
        ];
        for name in FILES {
            if let Some(path) = keywords.get_mut(name).filter(|path| *path != "system") {
                let contents: Vec<u8> =
                    std::fs::read(&path).with_context(|| format!("cannot read {path}"))?;
                *path = format!("/tmp/{name}");
                files.push((path.clone(), contents));
            }
        }
        let (container, lifeline) = start(project, primary, &networks).await?;
        for (path, contents) in files {
            let write: Vec<&str> = bash(r#"umask 077; cat >"$1""#, &[&path]);
            let input = Some(&mut contents.as_slice() as _);
            engine
                .exec_reading(&container, &write, input)
                .await?
                .checked()?;
        }
        let keywords: Vec<(&str, &str)> = keywords
            .iter()
            .map(|(name, value)| (*name, value.as_str()))
            .collect();
        let (host, port): (String, String) = (store.ip().to_string(), store.port().to_string());
        let store = [
            ("host", &*host),
            ("port", &port),
            ("user", MANAGER_ROLE),
            ("passfile", "/tmp/store"),
        ];
        Ok(Self {
            source: Server::new(engine, &container, &keywords, READING),
            store: Server::new(engine, &container, &store, WRITING),
            _lifeline: lifeline,
        })
    }

    /// Ends whatever still runs in it.
    pub async fn close(&self) {
        // The engine may be removing it already, and would at the latest when this process ends.
        drop(self.store.engine.remove(&self.store.container).await);
    }
}

fn password_file(password: &str) -> Vec<u8> {
    pgpass::line("*", password).into_bytes()
}

async fn start(
    project: &Project,
    primary: &Container,
    networks: &[&str],
) -> Result<(Container, AttachContainerResults)> {
    let docker = project.engine.docker();
    let body = ContainerCreateBody {
        image: Some(primary.image_id.clone()),
        cmd: Some(vec!["cat".to_owned()]),
        open_stdin: Some(true),
        stdin_once: Some(true),
        labels: Some(HashMap::from([(
            "devral.import".to_owned(),
            project.name.clone(),
        )])),
        healthcheck: Some(HealthConfig {
            test: Some(vec!["NONE".to_owned()]),
            ..Default::default()
        }),
        host_config: Some(HostConfig {
            auto_remove: Some(true),
            cap_drop: Some(vec!["ALL".to_owned()]),
            network_mode: networks.first().map(|name| (*name).to_owned()),
            ..Default::default()
        }),
        ..Default::default()
    };
    let created = docker.create_container(None, body).await;
    let container = Container::from(ContainerSummary {
        id: Some(created.context("cannot create the import's container")?.id),
        names: Some(vec!["the import's container".to_owned()]),
        ..Default::default()
    });
    let started = async {
        for network in networks.iter().skip(1).filter(|name| **name != networks[0]) {
            let request = NetworkConnectRequest {
                container: container.id.clone(),
                ..Default::default()
            };
            docker.connect_network(network, request).await?;
        }
        let options = AttachContainerOptions {
            stdin: true,
            stream: true,
            ..Default::default()
        };
        let lifeline = docker
            .attach_container(&container.id, Some(options))
            .await?;
        project.engine.start(&container).await.map(|()| lifeline)
    };
    match started.await {
        Ok(lifeline) => Ok((container, lifeline)),
        Err(error) => project.engine.remove(&container).await.and(Err(error)),
    }
}
