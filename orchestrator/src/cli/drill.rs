//! `devral drill`

use std::path::PathBuf;

use anyhow::{Result, bail, ensure};
use serde_json::json;

use super::Global;
use crate::docker::engine::Engine;
use crate::docker::project::Project;
use crate::drill::campaign::{Campaign, Finished, Planned};
use crate::drill::faults::Toolbox;
use crate::drill::file::Drill;
use crate::drill::stage::{self, Scratch};
use crate::drill::{catalog, display, plan};
use crate::interrupt::Interrupt;
use crate::outcome::Outcome;
use crate::output::{self, Progress};
use crate::suggest;

/// Break a throwaway copy of a stack under load, and check what its clients were told
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral drill --list                        The built-in drills
  devral drill crash                         Kill the primary ten times
  devral drill chaos --seed 7 --duration 10m
  devral drill --all --jobs 2                Every built-in drill, two stacks at a time
  devral drill crash --print > mine.toml     A start for your own
  devral drill mine.toml --in-place          On the running project itself")]
pub struct Args {
    /// Built-in drills' names, or drill files
    #[arg(value_name = "NAME_OR_FILE", required_unless_present_any = ["list", "all"])]
    drills: Vec<String>,
    /// List the built-in drills
    #[arg(long, conflicts_with_all = ["drills", "all"])]
    list: bool,
    /// Run the built-in drills, but for those listed as on request
    #[arg(long, conflicts_with = "in_place")]
    all: bool,
    /// Print the drill's file
    #[arg(long, requires = "drills", conflicts_with = "all")]
    print: bool,
    /// Check the drill against its stack and print its steps, and start nothing
    #[arg(long)]
    dry_run: bool,
    /// Run only the cases whose name has this text
    #[arg(long = "case", value_name = "TEXT")]
    cases: Vec<String>,
    /// Change one of the drill's parameters
    #[arg(long = "set", value_name = "NAME=VALUE", value_parser = setting)]
    settings: Vec<(String, String)>,
    /// Short for --set duration=TIME
    #[arg(long, value_name = "TIME")]
    duration: Option<humantime::Duration>,
    /// The seed of random choices; each repeat takes the next [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Run each case this many times, each on a new stack
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u32).range(1..=1000))]
    repeat: u32,
    /// How many stacks run side by side
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = clap::value_parser!(u8).range(1..=8), conflicts_with = "in_place")]
    jobs: u8,
    /// Leave the throwaway projects as the last step left them
    #[arg(long, conflicts_with = "in_place")]
    keep: bool,
    /// Run on the project itself, with its data, and ignore the drill's [stack]
    #[arg(long)]
    in_place: bool,
    /// Do not ask before --in-place breaks the project
    #[arg(long, short)]
    yes: bool,
    /// Where each drill gets a folder for its history, reports and logs
    #[arg(long, value_name = "FOLDER", default_value = "drill-results")]
    out: PathBuf,
}

fn setting(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    Ok((name.to_owned(), value.to_owned()))
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    if args.list {
        return display::list(global.json).map(|()| Outcome::Holds);
    }
    if args.print {
        (args.drills.iter()).try_for_each(|name| output::print(catalog::text(name)?.trim_end()))?;
        return Ok(Outcome::Holds);
    }
    let drills = choose(&args)?;
    let (interrupt, scratch) = (Interrupt::listen()?, Scratch::new()?);
    let in_place = match args.in_place {
        true => Some(global.project().await?),
        false => None,
    };
    let mut plans = Vec::new();
    for drill in drills {
        let models = match &in_place {
            Some(project) => admit(&drill, project, &args).await.map(|()| Vec::new())?,
            None => {
                interrupt
                    .or(plan::models(&drill, &global.compose(), &scratch))
                    .await?
            }
        };
        plans.push(Planned { drill, models });
    }
    if args.dry_run {
        return display::plans(&plans, global.json).map(|()| Outcome::Holds);
    }

    let (engine, progress) = (Engine::connect().await?, Progress::stderr());
    let stage::Swept { removed, warnings } = stage::sweep_what_it_can(&engine).await?;
    for name in removed {
        progress.line(format!("removed {name}, which a killed drill had left"));
    }
    for warning in warnings {
        progress.line(format!("WARNING: {warning}"));
    }
    progress.live("preparing the toolbox image");
    interrupt.or(Toolbox::prepare(&engine)).await?;
    if args.keep {
        scratch.keep()?;
    }
    let campaign = Campaign {
        engine: &engine,
        scratch: &scratch,
        in_place: in_place.as_ref(),
        repeat: args.repeat,
        jobs: args.jobs.into(),
        seed: args.seed.unwrap_or_else(|| rand::random::<u16>().into()),
        keep: args.keep,
        out: &args.out,
        progress: &progress,
        interrupt: &interrupt,
    };
    let (mut results, mut began) = (Vec::new(), false);
    let report = |finished: Finished| {
        progress.clear();
        began |= finished.began;
        if !global.json {
            drop(output::print(display::summary(&finished)));
        }
        results.push(json!({
            "drill": finished.history.drill,
            "passed": finished.verdict.passed,
            "reasons": finished.verdict.reasons,
            "tables": finished.history.tables,
            "runs": finished.verdict.runs,
            "folder": finished.folder.to_string_lossy(),
        }));
    };
    campaign.run(&plans, report).await?;
    let passed = results
        .iter()
        .filter(|result| result["passed"] == true)
        .count();
    if global.json {
        output::print_json(&json!({"passed": passed == plans.len(), "drills": results}))?;
    } else if plans.len() > 1 {
        output::print(format!("{passed} of {} drills passed", plans.len()))?;
    }
    ensure!(
        began || interrupt.is_set(),
        "no stack became healthy, so nothing was tested"
    );
    Ok(Outcome::holds_if(passed == plans.len()))
}

fn choose(args: &Args) -> Result<Vec<Drill>> {
    let mut settings = args.settings.clone();
    settings.extend(
        args.duration
            .map(|time| ("duration".to_owned(), time.to_string())),
    );
    let mut drills = Vec::new();
    for (name, _) in catalog::builtin()?.iter().filter(|_| args.all) {
        drills.extend(Some(catalog::load(name, &settings)?).filter(|drill| !drill.on_request));
    }
    for wanted in &args.drills {
        drills.push(catalog::load(wanted, &settings)?);
    }
    let known = || {
        drills
            .iter()
            .flat_map(|drill| &drill.parameters)
            .map(String::as_str)
    };
    for (name, _) in &settings {
        ensure!(
            known().any(|known| known == name),
            "there is no parameter `{name}`; {}",
            suggest::hint(name, known())
        );
    }
    let names = || {
        drills
            .iter()
            .flat_map(|drill| &drill.cases)
            .map(|case| case.name.as_str())
    };
    if let Some(text) = args
        .cases
        .iter()
        .find(|text| !names().any(|name| name.contains(*text)))
    {
        bail!(
            "no case has `{text}` in its name; {}",
            suggest::hint(text, names())
        );
    }
    for drill in drills.iter_mut().filter(|_| !args.cases.is_empty()) {
        (drill.cases).retain(|case| args.cases.iter().any(|text| case.name.contains(text)));
    }
    drills.retain(|drill| !drill.cases.is_empty());
    Ok(drills)
}

/// Checks a drill against a project that it did not create, and asks before it may do harm there.
async fn admit(drill: &Drill, project: &Project, args: &Args) -> Result<()> {
    let containers = project.containers().await?;
    let mut services: Vec<_> = containers.iter().map(|c| c.service.as_str()).collect();
    services.dedup();
    let mut harm = Vec::new();
    for case in &drill.cases {
        plan::check_targets(drill, case, &services)?;
        harm.extend(
            case.workloads
                .iter()
                .map(|load| format!("  the writes of workload {}", load.name)),
        );
        let steps = case
            .all_steps()
            .into_iter()
            .filter(|step| step.is_destructive());
        harm.extend(steps.map(|step| format!("  line {}: {}", step.line, step.title)));
    }
    if harm.is_empty() || args.dry_run {
        return Ok(());
    }
    let (name, harm) = (&project.name, harm.join("\n"));
    let warning = format!(
        "{} will do this to project {name} and its data:\n{harm}",
        drill.name
    );
    output::confirm(&warning, args.yes)
}
