//! What the archiver does unasked.

use crate::{
    archiver::{Archiver, Job},
    backup,
    feed::{Urge, now},
    scratch,
    store::View,
    verify,
};
use devral_cluster::{
    Term,
    archive::{Notice, Place, SEGMENT_BYTES, Standing, schedule},
};
use std::time::Duration;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

const FIRST_RETRY: Duration = Duration::from_secs(2);
const LAST_RETRY: Duration = Duration::from_secs(300);

pub async fn run(archiver: &Archiver) {
    archiver.note(Job::Verification, &scratch::clear().await);
    tokio::join!(
        archiver.store.watch(),
        feed(archiver),
        back_up(archiver),
        expire(archiver),
        check(archiver),
        tell(archiver)
    );
}

/// A look at the store costs it no commit, so the feed runs only when there is cause.
async fn feed(archiver: &Archiver) {
    let mut completed: Option<Instant> = None;
    loop {
        let (view, began): (View, Instant) = (archiver.store.next_view().await, Instant::now());
        let written = view.primary().ok().and_then(|primary| primary.lsn);
        let is_full =
            |place: Place| written.is_some_and(|it| it.0 >= place.archived.lsn.0 + SEGMENT_BYTES);
        let urge: Urge = if completed.is_none_or(|at| at.elapsed() >= archiver.config.interval) {
            Urge::Work
        } else if archiver.has_trouble(Job::Wal) || archiver.current().is_none_or(is_full) {
            Urge::Full
        } else {
            continue;
        };
        let result: anyhow::Result<Place> = archiver.advance(urge).await;
        archiver.note(Job::Wal, &result);
        match result {
            Ok(_) if urge == Urge::Work => completed = Some(began),
            Ok(_) => {}
            Err(_) => sleep(FIRST_RETRY).await,
        }
    }
}

/// Waits twice as long after each failure in a row.
struct Retry(Duration);

impl Retry {
    async fn after<T>(&mut self, result: &anyhow::Result<T>) {
        if result.is_ok() {
            self.0 = FIRST_RETRY;
        } else {
            sleep(self.0).await;
            self.0 = (self.0 * 2).min(LAST_RETRY);
        }
    }
}

/// The current place, once WAL reaches it.
async fn next_turn(archiver: &Archiver) -> Place {
    loop {
        archiver.store.next_view().await;
        if let Some(place) = archiver
            .current()
            .filter(|_| !archiver.has_trouble(Job::Wal))
        {
            return place;
        }
    }
}

async fn back_up(archiver: &Archiver) {
    let (mut retry, mut tried_in): (Retry, Option<Term>) = (Retry(FIRST_RETRY), None);
    loop {
        next_turn(archiver).await;
        let turn = archiver.backing.lock().await;
        let is_due = |it: Place| schedule::backup_is_due(&it, archiver.config.backup_every, now());
        if archiver.current().is_some_and(is_due) {
            let term: Option<Term> = archiver.store.view().term();
            let result = backup::take(archiver).await;
            drop(turn);
            archiver.note(Job::Backup, &result);
            // Takeovers in a row are no reason to wait longer.
            if std::mem::replace(&mut tried_in, term) != term {
                retry = Retry(FIRST_RETRY);
            }
            retry.after(&result).await;
        }
    }
}

/// It goes on whatever else fails, since the cure may be the room that it makes.
async fn expire(archiver: &Archiver) {
    let mut retry = Retry(FIRST_RETRY);
    loop {
        archiver.store.next_view().await;
        let backing = archiver.backing.lock().await;
        let Some((current, scratch)) = archiver.current().zip(archiver.scratch.try_lock().ok())
        else {
            continue;
        };
        let result = backup::expire(archiver, &current).await;
        drop((backing, scratch));
        archiver.note(Job::Expiry, &result);
        retry.after(&result).await;
    }
}

async fn check(archiver: &Archiver) {
    let mut retry = Retry(FIRST_RETRY);
    loop {
        let current: Place = next_turn(archiver).await;
        let is_due: bool =
            schedule::verification_is_due(&current, archiver.config.verify_every, now());
        let Some(turn) = archiver.scratch.try_lock().ok().filter(|_| is_due) else {
            continue;
        };
        let result = tokio::select! {
            biased;
            () = archiver.scratch_wanted.notified() => continue,
            result = verify::run(archiver, &|_| {}) => result,
        };
        drop(turn);
        match result.as_ref().map(|verified| &verified.faults[..]) {
            Ok([]) => info!("a test restore has passed"),
            Ok(faults) => warn!("a test restore has failed: {}", faults.join("; ")),
            Err(_) => {}
        }
        archiver.note(Job::Verification, &result);
        retry.after(&result).await;
    }
}

/// Any one node will do, as they tell each other.
async fn tell(archiver: &Archiver) {
    for turn in (0..usize::MAX).cycle() {
        let view: View = archiver.store.next_view().await;
        let standing: Option<Standing> = Some(archiver.standing());
        let is_known = Notice::newest(&view.statuses).is_some_and(|it| it.standing == standing);
        let listener = view.statuses.get(turn % view.statuses.len().max(1));
        if let Some(node) = listener
            .and_then(|it| view.address(&it.name))
            .filter(|_| !is_known)
        {
            let told = archiver
                .store
                .call(node)
                .tell(Notice::after(&view.statuses, standing));
            let _another_is_told_next = timeout(FIRST_RETRY, told).await;
        }
    }
}
