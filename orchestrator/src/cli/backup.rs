//! `devral backup`.

use std::io::IsTerminal;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use indicatif::HumanBytes;
use serde_json::json;

use super::Global;
use crate::interrupt::Interrupt;
use crate::ops::backup::{self, Scope, opened};
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Save a database, or all of them with the roles, to a file
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral backup app-$(date +%F).dump
  devral backup --database reports reports.dump
  devral backup --all - | ssh vault 'cat > cluster.tar'")]
pub struct Args {
    /// Where to write it; - is standard output
    #[arg(value_name = "FILE")]
    path: PathBuf,
    /// The database to save [default: app]
    #[arg(long, short, value_name = "NAME")]
    database: Option<String>,
    /// Save every database, and the roles with their passwords
    #[arg(long, conflicts_with = "database")]
    all: bool,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let is_streamed: bool = opened::is_standard(&args.path);
    ensure!(
        !is_streamed || !(global.json || std::io::stdout().is_terminal()),
        "with - the backup itself is the output; send that to a file or a pipe, and leave out --json"
    );
    let project = global.project().await?;
    let progress = Progress::stderr();
    progress.step("dump the database");
    let interrupt: Interrupt = Interrupt::listen()?;
    let database: &str = match &args.database {
        Some(name) => name,
        None if args.all => "",
        None => backup::default_database(&project).await?,
    };
    let (scope, others): (Scope<'_>, Vec<String>) = match args.all {
        true => (Scope::All, Vec::new()),
        false => {
            let others = backup::other_databases(&project, database);
            (Scope::Database(database), interrupt.or(others).await?)
        }
    };
    let warning = |name: &String| {
        format!(
            "the database {name:?} is not in this backup, which holds only {database:?}; --all saves every one"
        )
    };
    let warnings: Vec<String> = others.iter().map(warning).collect();
    if is_streamed {
        let mut stdout = tokio::io::stdout();
        (interrupt.or(backup::to_stream(&project, scope, &mut stdout))).await?;
        progress.clear();
        output::warn(&warnings);
        return Ok(Outcome::Holds);
    }
    let bytes: u64 = interrupt
        .or(backup::to_file(&project, scope, &args.path, args.force))
        .await?;
    progress.clear();
    output::warn(&warnings);
    match global.json {
        true => output::print_json(&json!({
            "file": args.path.to_string_lossy(),
            "bytes": bytes,
            "databases_left_out": others,
            "warnings": warnings,
        }))?,
        false => output::print(format!(
            "wrote {} ({})",
            args.path.display(),
            HumanBytes(bytes)
        ))?,
    }
    Ok(Outcome::Holds)
}
