//! `devral scale`, and what it shares with `devral roll`.

use std::time::Duration;

use anyhow::Result;
use devral_budget::Verdict;

use super::Global;
use crate::docker::Deployment;
use crate::interrupt::Interrupt;
use crate::ops::scale::{Cpus, Memory, Report, Request};
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Add or remove replicas one at a time, within the connection budget
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral scale replica 6                           Refuses if 6 pools do not fit the limit
  devral scale replica 16 --fit                    Shrinks the pools until they do
  devral scale replica 1 --cpus 2 --memory 512m    One big replica
  devral -p shop scale web 4 --dry-run             The plan for any Compose project")]
pub struct Args {
    service: String,
    /// How many replicas should run
    #[arg(value_name = "N")]
    count: u64,
    #[command(flatten)]
    options: Options,
}

#[derive(Debug, clap::Args)]
pub struct Options {
    /// Shrink the pools as far as needed to fit the connection limit
    #[arg(long, conflicts_with_all = ["force", "pool"])]
    pub fit: bool,
    /// Go ahead even where devral would refuse for lack of room, or for a sidecar's sake
    #[arg(long)]
    pub force: bool,
    /// Print the plan and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Stop each old replica before its successor starts
    #[arg(long)]
    pub stop_first: bool,
    /// Give each replica a pool of this many connections
    #[arg(long, value_name = "SIZE", value_parser = clap::value_parser!(u64).range(1..=100_000))]
    pub pool: Option<u64>,
    /// Limit each replica to this many CPUs, such as 0.5
    #[arg(long)]
    pub cpus: Option<Cpus>,
    /// Limit each replica to this much memory, such as 256m
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<Memory>,
    /// How long each new container may take to get ready
    #[arg(long, default_value = "2m", value_parser = humantime::parse_duration)]
    pub timeout: Duration,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let request = request(args.service, Some(args.count), args.options);
    change(&global.deployment().await?, &request, global).await
}

pub async fn change(
    deployment: &Deployment,
    request: &Request,
    global: &Global,
) -> Result<Outcome> {
    let report = deployment
        .scale(request, &Progress::stderr(), &Interrupt::listen()?)
        .await?;
    print(&report, global)
}

pub fn request(service: String, count: Option<u64>, options: Options) -> Request {
    let Options {
        fit,
        force,
        dry_run,
        stop_first,
        pool,
        cpus,
        memory,
        timeout,
    } = options;
    Request {
        service,
        count,
        pool,
        cpus,
        memory,
        fit,
        force,
        stop_first,
        dry_run,
        timeout,
    }
}

fn print(report: &Report, global: &Global) -> Result<Outcome> {
    match global.json {
        true => output::print_json(report)?,
        false => output::print(describe(report).join("\n"))?,
    }
    output::warn(&report.warnings);
    Ok(Outcome::Holds)
}

fn describe(report: &Report) -> Vec<String> {
    let mut lines = Vec::new();
    if report.dry_run {
        lines.extend(
            report
                .steps
                .iter()
                .enumerate()
                .map(|(index, step)| format!("{}. {step}", index + 1)),
        );
    }
    let verb = if report.dry_run { "would have" } else { "has" };
    let plural = if report.replicas == 1 { "" } else { "s" };
    let pool = report
        .pool
        .map(|size| format!(", each with a pool of {size}"))
        .unwrap_or_default();
    lines.push(format!(
        "{} {verb} {} replica{plural}{pool}",
        report.service, report.replicas
    ));
    for database in &report.databases {
        let usable = database.usable.map_or_else(
            || "an unknown number of".to_owned(),
            |usable| usable.to_string(),
        );
        let caveat = match database.verdict {
            Verdict::Fits => "",
            Verdict::Exceeds => ": OVER THE LIMIT",
            Verdict::Unknown => ", as far as is stated; `devral check` shows what is missing",
        };
        lines.push(format!(
            "{}: {} of {usable} connections{caveat}",
            database.service, database.demand
        ));
    }
    lines.extend(
        report
            .saved_in
            .iter()
            .map(|file| format!("saved in {}", file.display())),
    );
    lines
}
