use anyhow::{Result, ensure};
use devral_budget::{Budget, Verdict};

use super::Global;
use crate::check::Assessment;
use crate::outcome::Outcome;
use crate::output;
use crate::swarm;

const EXAMPLES: &str = "\
Examples:
  devral check                        The project in this folder; no engine is needed
  devral -f shop.yaml check --json
  devral check --live                 Beside what each service really has open

Exit code 0 means that every database fits. `unknown` exits with 1, as `exceeds` does.";

/// Add up replicas x processes x pool, against each database's connection limit
#[derive(Debug, clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Use the running containers and each server's real limit, and count open connections
    #[arg(long)]
    live: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    if let Some(stack) = swarm::Stack::find(global).await? {
        ensure!(
            !args.live,
            "on Swarm, check always reads the running services and cannot count open connections; leave out --live"
        );
        return print(&Assessment::of(stack.budget().await?), global);
    }
    let project = if args.live {
        Some(global.project().await?)
    } else if global.project_name.is_some() && global.files.is_empty() {
        // A running project knows its own files. Any other is in this folder.
        global.project().await.ok()
    } else {
        None
    };
    let compose = project
        .as_ref()
        .map_or_else(|| global.compose(), |project| project.compose.clone());
    let budget = Budget::from_compose(&compose.config().await?.0.to_string())?;
    let assessment = match &project {
        Some(project) if args.live => Assessment::live(budget, project).await?,
        _ => Assessment::of(budget),
    };
    print(&assessment, global)
}

fn print(assessment: &Assessment, global: &Global) -> Result<Outcome> {
    match global.json {
        true => output::print_json(&assessment.to_json())?,
        false => output::print(assessment)?,
    }
    Ok(Outcome::holds_if(assessment.verdict() == Verdict::Fits))
}
