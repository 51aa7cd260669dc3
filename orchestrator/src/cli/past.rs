//! `devral restore --to`, and what `devral psql --at` shares with it.

use std::time::Duration;

use anyhow::Result;
use devral_cluster::archive::desk::{Ask, Opened};
use devral_cluster::archive::span::Target;
use devral_cluster::archive::{Backup, Timestamp};
use jiff::Zoned;
use serde_json::json;

use super::Global;
use super::import::table;
use crate::docker::Deployment;
use crate::interrupt::Interrupt;
use crate::ops::archive::Archive;
use crate::ops::archive::restore::{Request, Restore};
use crate::ops::transfer::copy::Copied;
use crate::ops::transfer::staging::Ending;
use crate::outcome::Outcome;
use crate::output::{self, Progress};
use crate::when::{self, When, show};

/// Reads a time, and says how it was understood.
pub fn target(text: &str) -> Result<Target> {
    let When { target, assumed } = when::read(text, &Zoned::now())?;
    if let Target::Time(time) = target {
        let zone = assumed.map(|zone| format!(", taking the zone to be {zone}"));
        Progress::Plain.line(format!(
            "{text:?} is {}{}",
            show(time),
            zone.unwrap_or_default()
        ));
    }
    Ok(target)
}

pub async fn restore(request: Request, yes: bool, global: &Global) -> Result<Outcome> {
    let deployment: Deployment = global.deployment().await?;
    let _lock = deployment.lock().await?;
    let (archive, progress) = (Archive::of(&deployment).await?, Progress::stderr());
    let restore: Restore<'_> = Restore::prepare(&archive, &request, &progress).await?;
    let (opened, mut warnings): (Opened, Vec<String>) =
        (restore.past.opened.clone(), restore.warnings());
    progress.clear();
    output::warn(&warnings);
    if !restore.filled.is_empty() {
        output::confirm(&consequence(&restore), yes)?;
    }
    let ending: Ending = match yes || !restore.filled.is_empty() {
        true => Ending::ReplaceData,
        false => Ending::KeepData,
    };
    let interrupt: Interrupt = Interrupt::listen()?;
    let (copied, undo): (Vec<Copied>, Option<Timestamp>) =
        restore.run(ending, &progress, &interrupt).await?;
    // The archiver has waited for this, so that `latest` did not come to mean an empty cluster.
    if !opened.is_own && request.new_name.is_none() {
        let backup = interrupt
            .or(archive.ask::<Backup>(&Ask::Backup, &progress))
            .await;
        let failed = backup.err().map(|error| {
            format!("the data is restored, but this cluster has no base backup yet; run `devral archive backup`: {error:#}")
        });
        output::warn(failed.as_slice());
        warnings.extend(failed);
    }
    progress.clear();
    let cluster: String = opened.cluster.to_string();
    match global.json {
        true => output::print_json(
            &json!({ "time": opened.time, "cluster": cluster, "databases": copied, "undo": undo, "warnings": warnings }),
        )?,
        false => {
            let origin =
                (!opened.is_own).then(|| format!(", from the archive of cluster {cluster}"));
            // Rounded up, since a base backup may have ended at that very time.
            let undo = undo.map(|time| {
                format!(
                    "\nTo undo it: devral restore --to '{}'",
                    show(time + Duration::from_micros(999))
                )
            });
            let (origin, undo) = (origin.unwrap_or_default(), undo.unwrap_or_default());
            output::print(format!(
                "{}\nrestored to {}{origin}{undo}",
                table(&copied),
                show(opened.time)
            ))?;
        }
    }
    Ok(Outcome::Holds)
}

fn consequence(restore: &Restore<'_>) -> String {
    let (opened, names): (&Opened, String) = (&restore.past.opened, restore.filled.join(", "));
    let time: String = show(opened.time);
    let loss: String = match opened.is_own {
        true => format!(
            "all that was written after {time} in: {names}. That includes what is written until it ends"
        ),
        false => format!(
            "all that this cluster holds in: {names}. They become as cluster {} had them at {time}",
            opened.cluster
        ),
    };
    let undo: &str = match restore.can_be_undone {
        true => "The archive keeps the present state, so another restore can undo this one.",
        false => "The archive does not have the present state, so this CANNOT be undone.",
    };
    format!("The restore ERASES {loss}. Their sessions are cut.\n{undo}")
}
