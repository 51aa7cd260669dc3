//! `devral psql`.

use std::ffi::OsString;
use std::io::IsTerminal;
use std::os::unix::process::CommandExt;
use std::process::Command;

use anyhow::{Context, Result};

use super::Global;
use crate::docker::engine::Container;
use crate::ops::store;
use crate::outcome::Outcome;

/// Open a superuser's session on the primary
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral psql
  devral psql --database reports -- -c 'SELECT count(*) FROM sales'
  devral psql < script.sql      psql runs in the primary's container, which has none of your files

The exit code is psql's own.")]
pub struct Args {
    #[arg(long, short, default_value = "app", value_name = "NAME")]
    database: String,
    /// Act as this role, with its rights
    #[arg(long, short = 'U', value_name = "ROLE")]
    user: Option<String>,
    #[arg(last = true, value_name = "PSQL_ARGUMENTS")]
    arguments: Vec<OsString>,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let primary: Container = store::primary(&global.project().await?).await?;
    let mut docker = Command::new("docker");
    docker.args(["exec", "--interactive"]);
    if std::io::stdin().is_terminal() && std::io::stdout().is_terminal() {
        docker.arg("--tty");
    }
    docker.arg(format!("--env=PGDATABASE={}", args.database));
    if let Some(role) = &args.user {
        let role: String = role.replace('\\', r"\\").replace(' ', r"\ ");
        docker.arg(format!("--env=PGOPTIONS=-c role={role}"));
    }
    let failed = docker
        .args([&primary.id, "psql"])
        .args(args.arguments)
        .exec();
    Err(failed).context("cannot run `docker`")
}
