//! `devral psql`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};
use devral_cluster::archive::desk::SCRATCH_SOCKET_DIR;

use super::{Global, past};
use crate::docker::engine::Container;
use crate::ops::archive::{Archive, Past};
use crate::ops::store;
use crate::outcome::Outcome;
use crate::output::Progress;

/// Open a superuser's session on the primary, or on a past state of the store
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral psql
  devral psql --database reports -- -c 'SELECT count(*) FROM sales'
  devral psql --at '5m ago'     A throwaway copy from the archive
  devral psql < script.sql      psql runs in the primary's container, which has none of your files

The exit code is psql's own.")]
pub struct Args {
    #[arg(long, short, default_value = "app", value_name = "NAME")]
    database: String,
    /// Act as this role, with its rights
    #[arg(long, short = 'U', value_name = "ROLE")]
    user: Option<String>,
    /// A time in the archive, as for `devral restore --to`
    #[arg(long, value_name = "TIME")]
    at: Option<String>,
    /// With --at: the cluster whose archive is meant, if the repository has several
    #[arg(long, value_name = "CLUSTER", requires = "at")]
    from: Option<String>,
    #[arg(last = true, value_name = "PSQL_ARGUMENTS")]
    arguments: Vec<OsString>,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let Some(at) = &args.at else {
        let primary: Container = store::primary(&global.project().await?).await?;
        return Err(command(&args, &primary, "/tmp").exec()).context("cannot run `docker`");
    };
    let (target, deployment) = (past::target(at)?, global.deployment().await?);
    let (archive, progress) = (Archive::of(&deployment).await?, Progress::stderr());
    let _past: Past = archive.open(target, args.from.clone(), &progress).await?;
    progress.clear();
    // This process stays, since the scratch server ends with it.
    let mut psql =
        tokio::process::Command::from(command(&args, &archive.container, SCRATCH_SOCKET_DIR));
    let status = psql.status().await.context("cannot run `docker`")?;
    std::process::exit(status.code().unwrap_or(1));
}

fn command(args: &Args, container: &Container, socket_dir: &str) -> Command {
    let mut docker = Command::new("docker");
    docker.args(["exec", "--interactive"]);
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        docker.arg("--tty");
    }
    docker.arg(format!("--env=PGHOST={socket_dir}"));
    docker.arg(format!("--env=PGDATABASE={}", args.database));
    if let Some(role) = &args.user {
        let role: String = role.replace('\\', r"\\").replace(' ', r"\ ");
        docker.arg(format!("--env=PGOPTIONS=-c role={role}"));
    }
    docker.args([&container.id, "psql"]).args(&args.arguments);
    docker
}
