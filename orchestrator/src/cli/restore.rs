//! `devral restore`.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use serde_json::json;

use super::import::Pace;
use super::{Global, past};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::archive::restore::Request;
use crate::ops::backup::Input;
use crate::ops::backup::opened::{self, Opened};
use crate::ops::backup::restore::Restore;
use crate::ops::backup::whole::WholeRestore;
use crate::ops::transfer::staging::Ending;
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Go back to a time in the archive, or load a backup's file, whole or not at all
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral restore --to '5m ago' --as before    Beside the live database
  devral restore --to '2027-01-31 14:30'      In place; says what will be lost, and asks
  devral restore --to latest                  Into a new cluster, when only the repository is left
  devral restore app.dump                     Asks first if any table holds a row
  devral restore other.dump --database shop --owner app
  ssh vault cat cluster.tar | devral restore - --yes")]
pub struct Args {
    /// A backup of either kind; - is standard input
    #[arg(value_name = "FILE", required_unless_present = "to", conflicts_with_all = ["to", "new_name", "from", "jobs", "force"])]
    path: Option<PathBuf>,
    /// A time in the archive: latest, '5m ago', 14:30, or a date and time, as in RFC 3339
    #[arg(long, value_name = "TIME", conflicts_with = "owner")]
    to: Option<String>,
    /// With --to: restore one database under this new name, and change nothing else
    #[arg(long = "as", value_name = "DATABASE")]
    new_name: Option<String>,
    /// With --to: the cluster whose archive is meant, if the repository has several
    #[arg(long, value_name = "CLUSTER")]
    from: Option<String>,
    /// The database to restore a file into, which is created if need be [default: app]. With --to,
    /// the only one to restore
    #[arg(long, short, value_name = "NAME")]
    database: Option<String>,
    /// Give every object to this role, and leave out the file's grants
    #[arg(long, value_name = "ROLE")]
    owner: Option<String>,
    /// Erase existing data without asking
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let Some(path) = &args.path else {
        let request = Request {
            target: past::target(&args.to.unwrap_or_default())?,
            from: args.from,
            database: args.database,
            new_name: args.new_name,
            jobs: args.pace.jobs.into(),
            force: args.pace.force,
        };
        return past::restore(request, args.yes, global).await;
    };
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let warnings: Vec<String> = match opened::open(path).await? {
        Opened::Database(input) => one(&project, &args, path, input).await?,
        Opened::Whole(input) => whole(&project, &args, input).await?,
    };
    match global.json {
        true => {
            output::print_json(&json!({ "file": path.to_string_lossy(), "warnings": warnings }))?
        }
        false => output::print(format!("restored {}", path.display()))?,
    }
    Ok(Outcome::Holds)
}

async fn one(project: &Project, args: &Args, path: &Path, input: Input) -> Result<Vec<String>> {
    let database: &str = args.database.as_deref().unwrap_or("app");
    let restore = Restore::of(project, path, input, database, args.owner.as_deref()).await?;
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
