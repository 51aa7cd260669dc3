//! The command line. Each subcommand is a file with `Args` and `run`.

mod adopt;
mod archive;
mod backup;
mod certs;
mod check;
mod completions;
mod drill;
mod fence;
mod heal;
mod import;
mod init;
mod partition;
mod password;
mod past;
mod pause;
mod psql;
mod recover;
mod reinit;
mod restore;
mod resume;
mod roll;
mod scale;
mod status;
mod switchover;
mod tune;
mod url;
mod verify;

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use clap::{Parser, Subcommand};

use crate::docker::compose::{Compose, files};
use crate::docker::project::Project;
use crate::docker::{Deployment, Selection};
use crate::outcome::{self, Outcome};

const AFTER_HELP: &str = "\
Examples:
  devral status                 Roles, term, lag and replicas
  devral check                  Do the pools fit the connection limit?
  devral scale replica 6        Add replicas one at a time, within that limit
  devral -p shop roll web       Replace the containers of a service in another project
  devral drill crash            Kill a throwaway stack's primary and check that nothing is lost

Exit codes: 0 it holds, 1 refused or failed, 2 could not run.
DOCKER_HOST and the COMPOSE_* variables work as they do in Compose.";

/// Scale a Docker Compose web and PostgreSQL stack, and prove by drills that it loses nothing
#[derive(Debug, Parser)]
#[command(name = "devral", version, after_help = AFTER_HELP)]
struct Cli {
    #[command(flatten)]
    global: Global,
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    Init(init::Args),
    Adopt(adopt::Args),
    Import(import::Args),
    Status(status::Args),
    Url(url::Args),
    Psql(psql::Args),
    Password(password::Args),
    Scale(scale::Args),
    Roll(roll::Args),
    Switchover(switchover::Args),
    Pause(pause::Args),
    Resume(resume::Args),
    Reinit(reinit::Args),
    Fence(fence::Args),
    Recover(recover::Args),
    Backup(backup::Args),
    Archive(archive::Args),
    Restore(restore::Args),
    Certs(certs::Args),
    Check(check::Args),
    Partition(partition::Args),
    Heal(heal::Args),
    Drill(drill::Args),
    Tune(tune::Args),
    Verify(verify::Args),
    Completions(completions::Args),
}

async fn run(command: Command, global: &Global) -> Result<Outcome> {
    match command {
        Command::Init(args) => init::run(args, global).await,
        Command::Adopt(args) => adopt::run(args, global).await,
        Command::Import(args) => import::run(args, global).await,
        Command::Status(args) => status::run(args, global).await,
        Command::Url(args) => url::run(args, global).await,
        Command::Psql(args) => psql::run(args, global).await,
        Command::Password(args) => password::run(args, global).await,
        Command::Scale(args) => scale::run(args, global).await,
        Command::Roll(args) => roll::run(args, global).await,
        Command::Switchover(args) => switchover::run(args, global).await,
        Command::Pause(args) => pause::run(args, global).await,
        Command::Resume(args) => resume::run(args, global).await,
        Command::Reinit(args) => reinit::run(args, global).await,
        Command::Fence(args) => fence::run(args, global).await,
        Command::Recover(args) => recover::run(args, global).await,
        Command::Backup(args) => backup::run(args, global).await,
        Command::Archive(args) => archive::run(args, global).await,
        Command::Restore(args) => restore::run(args, global).await,
        Command::Certs(args) => certs::run(args, global).await,
        Command::Check(args) => check::run(args, global).await,
        Command::Partition(args) => partition::run(args, global).await,
        Command::Heal(args) => heal::run(args, global).await,
        Command::Drill(args) => drill::run(args, global).await,
        Command::Tune(args) => tune::run(args, global).await,
        Command::Verify(args) => verify::run(args, global).await,
        Command::Completions(args) => completions::run(args, global).await,
    }
}

/// The options that every subcommand takes.
#[derive(Debug, Clone, clap::Args)]
#[command(next_help_heading = "Global options")]
pub struct Global {
    /// The Compose project's name [default: as in Compose]
    #[arg(short = 'p', long, global = true, value_name = "NAME")]
    pub project_name: Option<String>,
    /// A Compose file; repeat it for overlays [default: those that started the project]
    #[arg(short = 'f', long = "file", global = true, value_name = "FILE")]
    pub files: Vec<PathBuf>,
    /// A file of variables to read in place of .env
    #[arg(long = "env-file", global = true, value_name = "FILE")]
    pub env_files: Vec<PathBuf>,
    /// Print the result as JSON
    #[arg(long, global = true)]
    pub json: bool,
}

impl Global {
    /// The files that the user means, for work that needs no engine.
    pub fn compose(&self) -> Compose {
        let variable = |name| std::env::var(name).ok().filter(|value| !value.is_empty());
        let absolute = |path: &PathBuf| std::path::absolute(path).unwrap_or_else(|_| path.clone());
        let files = match variable("COMPOSE_FILE") {
            Some(list) if self.files.is_empty() => files::split(&list),
            _ => self.files.clone(),
        };
        Compose {
            name: self
                .project_name
                .clone()
                .or_else(|| variable("COMPOSE_PROJECT_NAME")),
            files: files.iter().map(absolute).collect(),
            env_files: self.env_files.iter().map(absolute).collect(),
            ..Compose::default()
        }
    }

    /// The project that the user means. It must have containers.
    pub async fn project(&self) -> Result<Project> {
        self.selection().project().await
    }

    /// The project or the Swarm stack that the user means.
    async fn deployment(&self) -> Result<Deployment> {
        self.selection().deployment().await
    }

    pub(crate) fn selection(&self) -> Selection {
        Selection {
            compose: self.compose(),
            name_given: self.project_name.is_some(),
            files_given: !self.files.is_empty(),
        }
    }
}

pub fn main() -> ExitCode {
    let Cli { global, command } = Cli::parse();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build();
    let result = runtime.map_err(Into::into).and_then(|runtime| {
        let result: Result<Outcome> = runtime.block_on(run(command, &global));
        // A read of standard input cannot be cancelled, and must not be waited for.
        runtime.shutdown_background();
        result
    });
    if let Err(error) = &result {
        eprintln!("devral: {error:#}");
    }
    outcome::exit_code(&result)
}
