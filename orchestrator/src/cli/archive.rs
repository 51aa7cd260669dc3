//! `devral archive`.

use std::time::{Instant, SystemTime};

use anyhow::Result;
use devral_cluster::archive::Backup;
use devral_cluster::archive::desk::{Ask, Verified};
use indicatif::HumanBytes;
use serde_json::json;

use super::Global;
use crate::docker::Deployment;
use crate::ops::archive::picture::Picture;
use crate::ops::archive::{self, Archive};
use crate::outcome::Outcome;
use crate::output::{self, Progress};
use crate::when::show;

/// Show the times that can be restored, take a base backup, or test a restore
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral archive                 The span that can be restored, and any hole
  devral archive verify
  devral restore --to '5m ago' --as before

With no subcommand it exits with 1 unless this cluster can be restored and nothing is failing.")]
pub struct Args {
    #[command(subcommand)]
    action: Option<Action>,
}

#[derive(Debug, clap::Subcommand)]
enum Action {
    /// Take a base backup now
    Backup,
    /// Check every file, restore to a scratch server, and read all that it holds
    Verify,
    /// Have the nodes forget an archive whose service you have removed. Its repository stays
    Off,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let deployment: Deployment = global.deployment().await?;
    let (progress, began): (Progress, Instant) = (Progress::stderr(), Instant::now());
    let took = || output::seconds(began.elapsed());
    let (holds, json, text): (bool, serde_json::Value, String) = match args.action {
        None => {
            let overview = Archive::of(&deployment)
                .await?
                .ask(&Ask::Overview, &progress)
                .await?;
            let picture = Picture::new(overview, SystemTime::now().into());
            (picture.healthy, json!(picture), picture.text())
        }
        Some(Action::Backup) => {
            let backup: Backup = Archive::of(&deployment)
                .await?
                .ask(&Ask::Backup, &progress)
                .await?;
            let (size, stored) = (HumanBytes(backup.bytes), HumanBytes(backup.stored_bytes));
            let text: String = format!(
                "base backup {}: {size} stored in {stored}, after {}",
                backup.label,
                took()
            );
            (true, json!(backup), text)
        }
        Some(Action::Verify) => {
            let Verified { restored, faults } = Archive::of(&deployment)
                .await?
                .ask(&Ask::Verify, &progress)
                .await?;
            let (label, until) = restored
                .map(|(backup, until)| (backup.label, until))
                .unzip();
            let read = label.as_ref().zip(until).map(|(label, until)| {
                format!(
                    "base backup {label} was replayed to {} and read whole, after {}",
                    show(until),
                    took()
                )
            });
            let lines = read
                .into_iter()
                .chain(faults.iter().map(|fault| format!("FAULT: {fault}")));
            let text: String = Vec::from_iter(lines).join("\n");
            (
                faults.is_empty(),
                json!({ "backup": label, "until": until, "faults": faults }),
                text,
            )
        }
        Some(Action::Off) => {
            archive::forget(&deployment).await?;
            (
                true,
                json!({}),
                "the nodes have forgotten the archive".to_owned(),
            )
        }
    };
    progress.clear();
    match global.json {
        true => output::print_json(&json)?,
        false => output::print(text)?,
    }
    Ok(Outcome::holds_if(holds))
}
