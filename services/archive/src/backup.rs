//! Base backups, and their removal.

use crate::{archiver::Archiver, config::FOLDER, feed::now, room, store::Primary};
use anyhow::{Context, bail, ensure};
use devral_cluster::archive::{Backup, Place, schedule};
use tracing::info;

/// Its caller holds [`Archiver::backing`].
pub async fn take(archiver: &Archiver) -> anyhow::Result<Backup> {
    let place: Place = archiver.catch_up().await?;
    let primary: Primary = archiver.store.view().primary()?;
    let copy = async {
        let copy = archiver.repository.back_up(&place, primary);
        if !archiver.repository.is_local() {
            return copy.await;
        }
        let expected: u64 = place.backups.last().map_or(0, |last| last.stored_bytes);
        room::check(FOLDER, expected + room::FOR_A_COPY)?;
        room::guard(FOLDER, copy).await
    };
    archiver.is_untidy.set(true);
    let mut backup: Backup = tokio::select! {
        backup = copy => backup?,
        () = archiver.store.loses(primary.term) => bail!("the primary was lost meanwhile"),
        () = archiver.memory.place_ends.notified() => bail!("the WAL broke off meanwhile"),
    };
    // A deposed primary can finish a backup too. It counts once its own term's WAL is in past its end.
    let after: Place = archiver.catch_up().await?;
    ensure!(after.name == place.name, "the WAL broke off meanwhile");
    ensure!(
        after.archived.term == primary.term,
        "the primary changed meanwhile"
    );
    let reach = after.reach.filter(|reach| reach.lsn >= backup.stop);
    backup.time = reach.context("its WAL is not archived")?.time;
    let add = |place: &mut Place| place.backups.push(backup.clone());
    archiver.catalog.amend(&place.name, add).await?;
    info!("base backup {} is in {}", backup.label, place.name);
    Ok(backup)
}

/// Removes what retention no longer needs, and what a failed backup has left. Its caller holds
/// [`Archiver::backing`] and [`Archiver::scratch`].
pub async fn expire(archiver: &Archiver, current: &Place) -> anyhow::Result<()> {
    let (catalog, repository) = (&archiver.catalog, &archiver.repository);
    if archiver.is_untidy.get() {
        repository.tidy(current).await?;
        archiver.is_untidy.set(false);
    }
    for place in catalog.places() {
        let expired = schedule::expired(&place, current, archiver.config.retention, now());
        let Some(count) = expired else {
            continue;
        };
        archiver.is_untidy.set(true);
        let forget = |place: &mut Place| {
            place.backups.drain(..count);
            let first = place.backups.first().map(|backup| backup.start);
            place.breaks.retain(|it| Some(it.end) > first);
        };
        let place: Place = catalog.amend(&place.name, forget).await?;
        if place.backups.is_empty() {
            repository.remove(&place).await?;
            catalog.read().await?;
        } else {
            repository.tidy(&place).await?;
        }
        info!("{count} of the base backups in {} have expired", place.name);
    }
    Ok(())
}
