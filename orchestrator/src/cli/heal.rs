//! `devral heal`

use anyhow::Result;
use serde_json::json;

use super::Global;
use crate::ops::heal::{Undone, heal};
use crate::outcome::Outcome;
use crate::output;

/// End a project's cuts, caps and freezes, and remove the stacks of drills that were killed
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  devral partition primary && devral heal

It starts no stopped container, since that node may have been fenced: use `docker compose start`.")]
pub struct Args {}

pub async fn run(_: Args, global: &Global) -> Result<Outcome> {
    let Undone {
        healed,
        thawed,
        removed,
        warnings,
    } = heal(global.compose()).await?;
    if global.json {
        output::print_json(
            &json!({"healed": healed, "thawed": thawed, "removed": removed, "warnings": warnings}),
        )?;
        return Ok(Outcome::Holds);
    }
    let lines: Vec<_> = [("Healed", healed), ("Thawed", thawed), ("Removed", removed)]
        .into_iter()
        .filter(|(_, names)| !names.is_empty())
        .map(|(done, names)| format!("{done} {}.", names.join(", ")))
        .chain(warnings.iter().map(|warning| format!("WARNING: {warning}")))
        .collect();
    match lines.is_empty() {
        true => output::print("There was nothing to heal.")?,
        false => output::print(lines.join("\n"))?,
    }
    Ok(Outcome::Holds)
}
