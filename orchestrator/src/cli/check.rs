//! `devral check`.

use anyhow::Result;
use devral_budget::Verdict;

use super::Global;
use crate::ops::check::Assessment;
use crate::outcome::Outcome;
use crate::output;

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
    let assessment = match args.live {
        true => global.deployment().await?.assess_live().await?,
        false => {
            let reading = global.selection().reading().await?;
            Assessment::of(reading.budget).with_notes(reading.notes)
        }
    };
    match global.json {
        true => output::print_json(&assessment.to_json())?,
        false => output::print(&assessment)?,
    }
    Ok(Outcome::holds_if(assessment.verdict() == Verdict::Fits))
}
