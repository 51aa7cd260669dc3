//! A restore replaces one database's contents in one transaction, so it happens whole or not at all.

mod ending;
mod owners;
mod sql;

use std::collections::BTreeSet;
use std::io;
use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader, DuplexStream, Lines};

use super::Input;
use super::opened::{self, Opened};
use crate::docker::engine::ExecOutput;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::postgres::{Server, filled_tables, identifier, keyword};
use crate::ops::store;
use crate::ops::transfer::catalog::{Catalog, Database};
use crate::outcome::failure;
use ending::{Failed, Stage};
use sql::Heir;

const LOAD: &str = include_str!("load.bash");
const BUFFER: usize = 1 << 16;

/// A restore that has been checked and has changed nothing yet.
pub struct Restore {
    input: Input,
    primary: Server,
    database: String,
    /// The owner of the database, if that is still to be created.
    founder: Option<String>,
    heir: Option<Heir>,
    /// The tables whose rows it would erase.
    pub filled_tables: Vec<String>,
    pub(crate) warnings: Vec<String>,
}

impl Restore {
    /// Into the database `app`.
    pub async fn prepare(project: &Project, path: &Path) -> Result<Self> {
        match opened::open(path).await? {
            Opened::Database(input) => Self::of(project, path, input, "app", None).await,
            Opened::Whole(_) => bail!("{} holds a whole cluster", path.display()),
        }
    }

    /// With `owner`, that role gets every object, and the file's grants are left out.
    pub(crate) async fn of(
        project: &Project,
        path: &Path,
        input: Input,
        database: &str,
        owner: Option<&str>,
    ) -> Result<Self> {
        let primary: Server = Server::primary(project).await?;
        let catalog: Catalog = Catalog::read(&primary, "postgres").await?;
        let existing: Option<&Database> = catalog.database(database);
        let holder: &str = existing.map_or(owner.unwrap_or("app"), |it| &it.owner);
        let (mut owner, mut warnings): (Option<&str>, Vec<String>) = (owner, Vec::new());
        // A pipe can be read only once.
        if owner.is_none() && path.is_file() && !opened::is_standard(path) {
            let owners: BTreeSet<String> = owners::owners(&primary, path).await?;
            let roles = catalog.roles.iter().map(|role| role.name.clone());
            let roles: BTreeSet<String> = roles.chain(["pg_database_owner".to_owned()]).collect();
            let strangers: Vec<String> = owners::strangers(&owners, &roles, holder);
            if !strangers.is_empty() {
                owner = Some(holder);
                warnings.push(format!(
                    "this cluster has no role {}, so {holder} gets every object, and the file's grants are left out",
                    strangers.join(" or ")
                ));
            } else if owners.contains("postgres") && !owners.contains(holder) {
                warnings.push(format!(
                    "postgres owns the file's objects; if {holder} is to own them, restore with --owner {holder}"
                ));
            }
        }
        let heir = |name: &str| {
            let role = catalog.role(name).with_context(|| {
                format!("there is no role {name:?}; `devral psql -- -c '\\du'` lists them")
            })?;
            anyhow::Ok(Heir {
                name: name.to_owned(),
                is_superuser: role.superuser,
            })
        };
        Ok(Self {
            heir: owner.map(heir).transpose()?,
            founder: existing.is_none().then(|| holder.to_owned()),
            filled_tables: match existing {
                Some(_) => filled_tables(&primary, database).await?,
                None => Vec::new(),
            },
            database: database.to_owned(),
            input,
            primary,
            warnings,
        })
    }

    /// Without `over_data` it fails if any table holds a row, even one written since `prepare`.
    pub async fn run(self, project: &Project, over_data: bool) -> Result<()> {
        self.run_until(project, over_data, &Interrupt::default())
            .await
    }

    /// [`Restore::run`], which an interrupt rolls back unless its commit has been sent.
    pub(crate) async fn run_until(
        self,
        project: &Project,
        over_data: bool,
        interrupt: &Interrupt,
    ) -> Result<()> {
        let Some(founder) = &self.founder else {
            return self.load(over_data, interrupt).await.map_err(failure);
        };
        let name: String = identifier(&self.database);
        let create: String = format!(
            "CREATE DATABASE {name} OWNER {} TEMPLATE template0",
            identifier(founder)
        );
        self.primary.sql("postgres", &create).await?;
        let loaded: Result<(), Failed> = self.load(over_data, interrupt).await;
        if let Err(Failed::Unchanged(_)) = &loaded {
            let primary: Server = Server::primary(project).await?;
            primary
                .sql("postgres", &format!("DROP DATABASE {name} (FORCE)"))
                .await?;
        }
        loaded.map_err(failure)
    }

    async fn load(self, over_data: bool, interrupt: &Interrupt) -> Result<(), Failed> {
        let name: String = format!("devral restore {:016x}", rand::random::<u64>());
        let database: String = keyword("dbname", &self.database);
        let opening: String = sql::opening(over_data, self.heir.as_ref());
        let closing: String = sql::closing(self.heir.as_ref());
        let mut command: Vec<&str> = vec![
            "bash", "-c", LOAD, "restore", &database, &opening, &closing, &name,
        ];
        if self.heir.is_some() {
            command.extend(["--no-owner", "--no-acl", "--no-tablespaces"]);
        }
        let (ours, theirs): (DuplexStream, DuplexStream) = tokio::io::duplex(BUFFER);
        let session = async {
            let (mut input, mut output) = tokio::io::split(theirs);
            (self.primary.engine)
                .exec_streams(
                    &self.primary.container,
                    &command,
                    Some(&mut input),
                    &mut output,
                )
                .await
        };
        let mut stage: Stage = Stage::Loading;
        let conversation = async {
            match converse(self.input, ours, &mut stage).await {
                // The session has ended, and says why.
                Err(error) if error.kind() == io::ErrorKind::BrokenPipe => Ok(()),
                talked => talked.context("cannot read the file"),
            }
        };
        let ended: Result<ExecOutput> = interrupt
            .or(async { Ok(tokio::try_join!(session, conversation)?.0) })
            .await;
        if ended.is_err() && stage == Stage::Loading {
            // Left alone it rolls back too, but keeps the app waiting until its statement ends.
            let end: String = format!(
                "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE application_name = '{name}'"
            );
            let ending = self.primary.sql("postgres", &end);
            drop(tokio::time::timeout(store::ANSWER_LIMIT, ending).await);
        }
        ending::judge(stage, &ended)
    }
}

/// Sends the file and, once the session says that all of it is loaded, the commit.
async fn converse(mut input: Input, session: DuplexStream, stage: &mut Stage) -> io::Result<()> {
    let (answers, mut commands) = tokio::io::split(session);
    let mut answers: Lines<_> = BufReader::new(answers).lines();
    let mut hears = async |word: &str| {
        while let Some(line) = answers.next_line().await? {
            if line == word {
                return Ok(true);
            }
        }
        io::Result::Ok(false)
    };
    let mut part: Vec<u8> = vec![0; BUFFER];
    loop {
        let length: usize = input.read(&mut part).await?;
        commands.write_u32(length as u32).await?;
        commands.write_all(&part[..length]).await?;
        if length == 0 {
            break;
        }
    }
    if hears("loaded").await? {
        *stage = Stage::CommitSent;
        commands.write_all(b"COMMIT;\n\\echo committed\n").await?;
        commands.shutdown().await?;
        if hears("committed").await? {
            *stage = Stage::CommitAnswered;
        }
    }
    Ok(())
}
