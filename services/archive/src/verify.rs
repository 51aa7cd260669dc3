//! A verification: every file's checksum, no gap in the WAL, and a real restore that is then read whole.

use crate::{
    archiver::Archiver,
    catalog::Damage,
    feed::now,
    program::Pace,
    repository::Findings,
    scratch::{self, Scratch},
    wal,
};
use anyhow::{Context, ensure};
use devral_cluster::{
    Lsn,
    archive::{
        Break, Place, Reach, SEGMENT_BYTES,
        desk::Verified,
        span::{self, Target},
    },
};

/// Its caller holds [`Archiver::scratch`]. With no archive of the running cluster, it tries the
/// newest of another, and writes nothing there.
pub async fn run(archiver: &Archiver, step: &dyn Fn(String)) -> anyhow::Result<Verified> {
    let mut places: Vec<Place> = archiver.catalog.read().await?;
    let current: Option<Place> = archiver.current();
    places.retain(|place| !place.backups.is_empty());
    let cluster = (current.as_ref().or(places.last())).map(|place| place.cluster);
    places.retain(|place| Some(place.cluster) == cluster);
    ensure!(
        !places.is_empty(),
        "there is no base backup yet; `devral archive backup` takes one"
    );

    let newest: Option<String> = places.last().map(|place| place.name.clone());
    let mut faults: Vec<String> = Vec::new();
    for place in &mut places {
        step(format!("read every file of {}", place.name));
        let findings: Findings = match archiver.repository.examine(place).await {
            // An earlier place must not keep the newest from being tried.
            Err(error) if Some(&place.name) != newest.as_ref() => {
                faults.push(format!("{error:#}"));
                continue;
            }
            findings => findings?,
        };
        faults.extend(describe(place, &findings));
        let mut breaks: Vec<Break> = Vec::new();
        for run in &findings.breaks {
            breaks.push(Break {
                start: run.start,
                end: run.end,
                reach: reach_before(archiver, place, &findings, run.start).await?,
            });
        }
        let damage = Damage {
            backups: findings.damaged_backups,
            breaks,
        };
        damage.mark(place);
        match current {
            Some(_) => drop(
                archiver
                    .catalog
                    .amend(&place.name, |it| damage.mark(it))
                    .await?,
            ),
            None => archiver.catalog.remember(&place.name, damage),
        }
    }

    let mut restored = None;
    if let Ok(way) = span::find(&places, cluster, Target::Latest) {
        let tried = async {
            let scratch = Scratch::open(
                &archiver.repository,
                way,
                Target::Latest,
                Pace::Gentle,
                step,
            )
            .await?;
            step("read every table and index".to_owned());
            scratch.check().await
        };
        match tried.await {
            Ok(None) => restored = Some((way.backup.clone(), way.reach.time)),
            Ok(Some(fault)) => faults.push(format!("the restored data is corrupt: {fault}")),
            Err(error) => faults.push(format!("the restore failed: {error:#}")),
        }
        scratch::clear().await?;
    } else {
        faults.push("nothing can be restored".to_owned());
    }
    if let Some(current) = current {
        let record = |place: &mut Place| {
            let verification = &mut place.verification;
            (verification.tried_at, verification.faults) = (Some(now()), faults.clone());
            if faults.is_empty() {
                verification.passed_at = verification.tried_at;
            }
        };
        archiver.catalog.amend(&current.name, record).await?;
    }
    Ok(Verified { restored, faults })
}

fn describe(place: &Place, findings: &Findings) -> Vec<String> {
    let name: &str = &place.name;
    let breaks = findings.breaks.iter().map(|run| {
        let count: u64 = (run.end.0 - run.start.0) / SEGMENT_BYTES;
        format!(
            "{name}: the WAL from {} is missing or damaged, for {count} segment(s)",
            run.start
        )
    });
    let backups = (findings.damaged_backups.iter())
        .map(|label| format!("{name}: the base backup {label} is missing or damaged"));
    breaks.chain(backups).collect()
}

/// The last commit in the unbroken WAL that ends at `end`.
async fn reach_before(
    archiver: &Archiver,
    place: &Place,
    findings: &Findings,
    mut end: Lsn,
) -> anyhow::Result<Option<Reach>> {
    while let Some((segment, file)) = findings.sound.get(&Lsn(end.0 - SEGMENT_BYTES)) {
        let bytes = archiver.repository.get(place, file).await;
        let reach: Option<Reach> = wal::read(*segment, &bytes.context(*segment)?).reach;
        if reach.is_some() {
            return Ok(reach);
        }
        end = segment.start;
    }
    Ok(None)
}
