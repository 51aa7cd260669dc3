//! `devral restore`.

use std::path::PathBuf;

use anyhow::{Result, ensure};
use serde_json::json;

use super::Global;
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::backup::Input;
use crate::ops::backup::opened::{self, Opened};
use crate::ops::backup::restore::Restore;
use crate::ops::backup::whole::WholeRestore;
use crate::ops::transfer::staging::Ending;
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Replace a database, or all that a whole backup holds, whole or not at all
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral restore app.dump          Into a new cluster; asks first if any table holds a row
  devral restore app.dump --yes    Over whatever is there
  devral restore other.dump --database shop --owner app
  ssh vault cat cluster.tar | devral restore - --yes")]
pub struct Args {
    /// A backup of either kind; - is standard input
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// The database to restore into, which is created if need be [default: app]
    #[arg(long, short, value_name = "NAME")]
    database: Option<String>,
    /// Give every object to this role, and leave out the file's grants
    #[arg(long, value_name = "ROLE")]
    owner: Option<String>,
    /// Erase existing data without asking
    #[arg(long, short)]
    yes: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let warnings: Vec<String> = match opened::open(&args.path).await? {
        Opened::Database(input) => one(&project, &args, input).await?,
        Opened::Whole(input) => whole(&project, &args, input).await?,
    };
    match global.json {
        true => output::print_json(
            &json!({ "file": args.path.to_string_lossy(), "warnings": warnings }),
        )?,
        false => output::print(format!("restored {}", args.path.display()))?,
    }
    Ok(Outcome::Holds)
}

async fn one(project: &Project, args: &Args, input: Input) -> Result<Vec<String>> {
    let database: &str = args.database.as_deref().unwrap_or("app");
    let restore = Restore::of(project, &args.path, input, database, args.owner.as_deref()).await?;
    let warnings: Vec<String> = restore.warnings.clone();
    output::warn(&warnings);
    let over_data: bool = may_erase(project, &restore.filled_tables, args.yes)?;
    let interrupt: Interrupt = Interrupt::listen()?;
    let progress = Progress::stderr();
    progress.step("restore the database");
    restore.run_until(project, over_data, &interrupt).await?;
    Ok(warnings)
}

async fn whole(project: &Project, args: &Args, input: Input) -> Result<Vec<String>> {
    ensure!(
        args.database.is_none() && args.owner.is_none(),
        "this backup holds a whole cluster, with its own names and owners; leave out --database and --owner"
    );
    let restore = WholeRestore::prepare(project, input).await?;
    let warnings: Vec<String> = restore.plan.warnings.clone();
    output::warn(&warnings);
    let ending: Ending = match may_erase(project, &restore.filled, args.yes)? {
        true => Ending::ReplaceData,
        false => Ending::KeepData,
    };
    let interrupt: Interrupt = Interrupt::listen()?;
    (restore.run(project, ending, &Progress::stderr(), &interrupt)).await?;
    Ok(warnings)
}

/// Fails if the user says no.
fn may_erase(project: &Project, filled: &[String], yes: bool) -> Result<bool> {
    if filled.is_empty() {
        return Ok(yes);
    }
    let consequence: String = format!(
        "The restore ERASES the data that project {} holds in: {}.",
        project.name,
        filled.join(", ")
    );
    output::confirm(&consequence, yes).map(|()| true)
}
