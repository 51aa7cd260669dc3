//! `devral import`.

use anyhow::Result;
use indicatif::HumanBytes;

use super::Global;
use crate::interrupt::Interrupt;
use crate::ops::import::address::Address;
use crate::ops::import::{self, Report, Request};
use crate::ops::transfer::copy::Copied;
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Copy the roles and databases of a PostgreSQL 13 to 17 into the store
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral import postgres://postgres:secret@shop-db-1 --dry-run     A container, on any network
  PGPASSWORD=secret devral import 'postgres://admin@db.example.com/shop?sslmode=require' -d shop

It never writes to the source. Stop the source's clients first, or their later writes stay behind.")]
pub struct Args {
    /// The source. Its host may be a container's or a service's name
    url: String,
    /// Copy only this database; repeat it for several [default: all]
    #[arg(long = "database", short, value_name = "NAME")]
    databases: Vec<String>,
    /// Erase the store's databases of the same names, and change its roles of the same names
    #[arg(long)]
    replace: bool,
    /// List all that would fail, and copy no data
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    pace: Pace,
}

#[derive(Debug, clap::Args)]
pub struct Pace {
    /// Tables that are copied, and indexes that are built, at once
    #[arg(long, short, default_value_t = 4, value_parser = clap::value_parser!(u8).range(1..=16))]
    pub jobs: u8,
    /// Start although a disk looks too small. The copy still stops before it is full
    #[arg(long)]
    pub force: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let mut address: Address = Address::parse(&args.url)?;
    address.password = address.password.or(std::env::var("PGPASSWORD").ok());
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let request = Request {
        address,
        databases: args.databases,
        passwords: Vec::new(),
        jobs: args.pace.jobs.into(),
        replace: args.replace,
        force: args.pace.force,
        dry_run: args.dry_run,
    };
    let progress = Progress::stderr();
    let report: Report = import::run(&project, &request, &progress, &Interrupt::listen()?).await?;
    progress.clear();
    output::warn(&report.warnings);
    match (global.json, args.dry_run) {
        (true, _) => output::print_json(&report)?,
        (false, true) => output::print(format!(
            "nothing stands in the way of importing {}",
            HumanBytes(report.bytes)
        ))?,
        (false, false) => output::print(summary(&report))?,
    }
    Ok(Outcome::Holds)
}

pub fn summary(report: &Report) -> String {
    format!(
        "{}\nRoles: {}\nEach table's rows and checksum are those of the source.",
        table(&report.databases),
        report.roles.join(", ")
    )
}

pub fn table(databases: &[Copied]) -> String {
    let rows = databases.iter().map(|it| {
        let counts: [u64; 3] = [it.tables as u64, it.rows, it.large_objects];
        [it.name.clone()]
            .into_iter()
            .chain(counts.map(|count| count.to_string()))
            .collect()
    });
    output::table(&["DATABASE", "TABLES", "ROWS", "LARGE OBJECTS"], rows)
}
