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
        match archiver.repository.is_local() {
            true => room::guard(FOLDER, copy).await,
            false => copy.await,
        }
    };
    let mut backup: Backup = tokio::select! {
        backup = copy => backup?,
        () = archiver.store.loses(primary.term) => bail!("the primary was lost meanwhile"),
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

/// Removes what retention no longer needs. With `tidy` it also looks for files that a failure has left.
/// Its caller holds [`Archiver::backing`] and [`Archiver::scratch`].
pub async fn expire(archiver: &Archiver, current: &Place, tidy: bool) -> anyhow::Result<()> {
    let (catalog, repository) = (&archiver.catalog, &archiver.repository);
    for place in catalog.places() {
        let expired = schedule::expired(&place, current, archiver.config.retention, now());
        let Some(count) = expired else {
            if tidy && place.name == current.name && !place.backups.is_empty() {
                repository.tidy(&place).await?;
            }
            continue;
        };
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
