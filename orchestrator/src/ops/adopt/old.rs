//! The PostgreSQL service that is to be replaced, and the project around it.

use std::collections::BTreeMap;

use anyhow::{Context, Result, bail};
use bollard::models::MountPoint;
use futures_util::future::try_join_all;

use crate::docker::engine::{Container, Engine};
use crate::docker::project::Project;
use crate::ops::import::address::Address;
use crate::ops::postgres::{READING, Server};

/// Prints the data's folder, the port, the socket's folder, the user and the password, if the
/// container runs a server. A tool that is built on the same image has no such file.
const ASK: &str = r#"
    file=${PGDATA:-/var/lib/postgresql/data}/postmaster.pid
    sed -n '2p;4p;5p' "$file"
    user=${POSTGRES_USER_FILE:+$(cat "$POSTGRES_USER_FILE")}
    password=${POSTGRES_PASSWORD_FILE:+$(cat "$POSTGRES_PASSWORD_FILE")}
    printf '%s\n' "${user:-${POSTGRES_USER:-postgres}}" "${password:-$POSTGRES_PASSWORD}""#;

pub struct Old {
    pub container: Container,
    pub address: Address,
    pub data_folder: String,
    pub socket_folder: String,
    pub mounts: Vec<MountPoint>,
}

/// Another container of the project.
pub struct Neighbour {
    pub container: Container,
    pub environment: BTreeMap<String, String>,
    pub command: Vec<String>,
    pub mounts: Vec<MountPoint>,
}

impl Old {
    pub async fn find(project: &Project, service: Option<&str>) -> Result<Self> {
        let mut candidates: Vec<Container> = match service {
            Some(service) => vec![project.container(service).await?],
            None => project.containers().await?,
        };
        candidates.retain(|it| it.is_running() && it.as_part().is_none());
        let asked = try_join_all(
            candidates
                .into_iter()
                .map(|it| Self::ask(&project.engine, it)),
        )
        .await?;
        let mut found: Vec<Self> = asked.into_iter().flatten().collect();
        let names: Vec<&str> = found
            .iter()
            .map(|old| old.container.service.as_str())
            .collect();
        match names[..] {
            [_] => Ok(found.remove(0)),
            [] => bail!(
                "{} runs a PostgreSQL as the official image does; start it with `docker compose up -d`, \
                 or copy any other server with `devral init` and `devral import`",
                service.map_or_else(
                    || format!("no service of project {}", project.name),
                    |service| format!("no container of {service}")
                )
            ),
            _ => bail!(
                "these services run PostgreSQL: {}; name one, as in `devral adopt {}`",
                names.join(", "),
                names[0]
            ),
        }
    }

    async fn ask(engine: &Engine, container: Container) -> Result<Option<Self>> {
        let said = engine.exec(&container, &["sh", "-ec", ASK]).await?;
        let lines: Vec<&str> = said.stdout.lines().collect();
        let (true, &[data_folder, port, socket_folder, user, password]) =
            (said.succeeded(), &lines[..])
        else {
            return Ok(None);
        };
        Ok(Some(Self {
            address: Address {
                host: container.name.clone(),
                port: port.parse().context("cannot read PostgreSQL's port")?,
                user: user.to_owned(),
                // For a password that has been changed since the container was made.
                password: std::env::var("PGPASSWORD")
                    .ok()
                    .or(Some(password.to_owned())),
                database: "postgres".to_owned(),
                ..Address::default()
            },
            data_folder: data_folder.to_owned(),
            socket_folder: socket_folder.to_owned(),
            mounts: engine.inspect(&container).await?.mounts.unwrap_or_default(),
            container,
        }))
    }

    /// As its own container reaches it.
    pub fn server(&self, engine: &Engine) -> Server {
        let port: String = self.address.port.to_string();
        let keywords = [
            ("host", &*self.socket_folder),
            ("port", &port),
            ("user", &self.address.user),
        ];
        let mut server: Server = Server::new(engine, &self.container, &keywords, READING);
        server.password.clone_from(&self.address.password);
        server
    }

    /// The innermost mount that holds `path`.
    pub fn mount_of(&self, path: &str) -> Option<&MountPoint> {
        let holds = |mount: &&MountPoint| {
            (mount.destination.as_deref())
                .is_some_and(|folder| std::path::Path::new(path).starts_with(folder))
        };
        self.mounts
            .iter()
            .filter(holds)
            .max_by_key(|mount| &mount.destination)
    }

    /// Whether it lets other containers in without a password.
    pub async fn trusts_others(&self, engine: &Engine) -> Result<bool> {
        let query: &str = "SELECT to_json(EXISTS (SELECT FROM pg_hba_file_rules WHERE auth_method = 'trust'
            AND address NOT IN ('127.0.0.1', '::1', 'localhost', 'samehost') AND database <> '{replication}'))";
        self.server(engine).json("postgres", query).await
    }

    /// Those that run, and those of `stopped`.
    pub async fn neighbours(
        &self,
        project: &Project,
        stopped: &[String],
    ) -> Result<Vec<Neighbour>> {
        let mut others: Vec<Container> = project.containers().await?;
        others.retain(|it| {
            (it.is_running() || stopped.contains(&it.id))
                && it.id != self.container.id
                && it.as_part().is_none()
        });
        let read = async |container: Container| {
            let details = project.engine.inspect(&container).await?;
            let config = details.config.unwrap_or_default();
            let variables = config
                .env
                .iter()
                .flatten()
                .filter_map(|line| line.split_once('='));
            anyhow::Ok(Neighbour {
                environment: variables
                    .map(|(name, value)| (name.to_owned(), value.to_owned()))
                    .collect(),
                command: config.cmd.unwrap_or_default(),
                mounts: details.mounts.unwrap_or_default(),
                container,
            })
        };
        try_join_all(others.into_iter().map(read)).await
    }
}
