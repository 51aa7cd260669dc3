//! `devral adopt`.

use std::collections::BTreeSet;

use anyhow::Result;
use indicatif::HumanBytes;
use serde_json::{Value, json};

use super::Global;
use super::import::{Pace, summary};
use crate::interrupt::Interrupt;
use crate::ops::adopt::Adoption;
use crate::ops::adopt::files::{BACKUP, Loading};
use crate::ops::import::{self, Report};
use crate::outcome::Outcome;
use crate::output::{self, Progress};

/// Move this Compose project's PostgreSQL into devral, with no change to the app
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral adopt --dry-run     Show the plan
  devral adopt               Show it, ask, and carry it out
  devral adopt db --yes

Your files and the old volume are not changed, and the way back is printed.")]
pub struct Args {
    /// The PostgreSQL service [default: the only one]
    service: Option<String>,
    /// Show the plan, and change nothing
    #[arg(long)]
    dry_run: bool,
    /// Go ahead without asking
    #[arg(long, short)]
    yes: bool,
    /// Go ahead although the old server asks for no password; its clients must send one all the same
    #[arg(long)]
    ignore_trust: bool,
    #[command(flatten)]
    pace: Pace,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let adoption: Adoption =
        Adoption::plan(project, args.service.as_deref(), args.ignore_trust).await?;
    let found = &adoption.plan.found;
    output::warn(&found.warnings);
    import::refuse(&found.obstacles)?;
    if args.dry_run {
        match global.json {
            true => output::print_json(&json!({ "dry_run": true, "plan": plan_json(&adoption) }))?,
            false => output::print(plan_text(&adoption))?,
        }
        return Ok(Outcome::Holds);
    }
    output::confirm(&plan_text(&adoption), args.yes)?;

    let (progress, interrupt) = (Progress::stderr(), Interrupt::listen()?);
    let mut report: Report = (adoption.run(
        args.pace.jobs.into(),
        args.pace.force,
        &progress,
        &interrupt,
    ))
    .await?;
    progress.clear();
    let files = &adoption.files;
    let drill: Option<&str> = files.write_drill().unwrap_or_else(|error| {
        report
            .warnings
            .push(format!("cannot write a first drill: {error:#}"));
        None
    });
    report.warnings.push(loading_warning(&adoption));
    let unsaid = report
        .warnings
        .iter()
        .filter(|it| !found.warnings.contains(it));
    output::warn(&Vec::from_iter(unsaid.cloned()));
    if global.json {
        output::print_json(&json!({
            "plan": plan_json(&adoption),
            "import": report,
            "drill": drill,
            "way_back": adoption.way_back(),
        }))?;
        return Ok(Outcome::Holds);
    }
    let drill =
        drill.map(|drill| format!("\n  devral backup --all {BACKUP} && devral drill {drill}"));
    output::print(format!(
        "{}\n\n{} is now devral's gate, and its clients run again.\n\nNext:\n  devral status{}\n\n\
         The way back, to the old data as it was at the copy:\n  {}",
        summary(&report),
        adoption.service(),
        drill.unwrap_or_default(),
        adoption.way_back().join("\n  ")
    ))?;
    Ok(Outcome::Holds)
}

fn loading_warning(adoption: &Adoption) -> String {
    let files = &adoption.files;
    let cure: String = match files.loading {
        Loading::ByHand => format!(
            "Compose does not load it by itself here: name it last with -f, or put this in .env: {}",
            files.variable()
        ),
        _ => "Compose loads it by itself, but a command or script with -f must name it too."
            .to_owned(),
    };
    format!(
        "an `up` without {} brings back the old server and its old data. {cure}",
        files.short(&files.overlay)
    )
}

fn clients(adoption: &Adoption) -> BTreeSet<&str> {
    adoption
        .plan
        .clients
        .iter()
        .map(|it| it.service.as_str())
        .collect()
}

fn plan_json(adoption: &Adoption) -> Value {
    let (plan, files) = (&adoption.plan, &adoption.files);
    json!({
        "service": adoption.service(),
        "version": adoption.source.facts.version,
        "databases": Vec::from_iter(adoption.source.inventories.keys()),
        "bytes": adoption.source.bytes(),
        "clients": clients(adoption),
        "overlay": files.short(&files.overlay),
        "locale": plan.locale,
        "connection_limit": plan.connection_limit,
        "extensions": plan.extensions,
        "parameters": plan.parameters,
        "warnings": plan.found.warnings,
    })
}

fn plan_text(adoption: &Adoption) -> String {
    let (plan, source, service) = (&adoption.plan, &adoption.source, adoption.service());
    let list = |names: Vec<String>| {
        if names.is_empty() {
            "none".to_owned()
        } else {
            names.join(", ")
        }
    };
    let databases = (source.catalog.databases.iter())
        .filter_map(|it| Some(format!("{} ({})", it.name, HumanBytes(it.bytes?))));
    format!(
        "{service} runs PostgreSQL {}.\n  \
           Databases   {}\n  Roles       {}\n  Extensions  {}\n  Locale      {}\n  Parameters  {}\n\
         The plan:\n  \
           1. Write {} and devral/, and start three store nodes beside {service}.\n  \
           2. Stop its clients: {}.\n  \
           3. Copy everything, and compare the copy.\n  \
           4. Put the gate in the place of {service}, with {} connections for up to {} clients, and start the clients.\nAfterwards, {}",
        source.facts.version,
        list(databases.collect()),
        list(
            source
                .catalog
                .roles
                .iter()
                .map(|it| it.name.clone())
                .collect()
        ),
        list(plan.extensions.iter().cloned().collect()),
        plan.locale,
        list(
            plan.parameters
                .iter()
                .map(|(name, value)| format!("{name}={value}"))
                .collect()
        ),
        adoption.files.short(&adoption.files.overlay),
        list(clients(adoption).into_iter().map(str::to_owned).collect()),
        plan.connection_limit,
        plan.client_limit(),
        loading_warning(adoption),
    )
}
