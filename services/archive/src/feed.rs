//! Takes WAL from the nodes to the repository, by the rules of [`devral_cluster::archive::feed`].

use crate::{
    catalog::Catalog,
    config::Config,
    repository::{Pushed, Repository},
    store::{Primary, Store, View},
    wal::{self, Contents},
};
use anyhow::{Context, anyhow, bail, ensure};
use devral_cluster::{
    NodeName, Term, Timeline,
    archive::{
        Origin, PLACE_FORMAT, Place, Reach, SEGMENT_BYTES, Segment, Timestamp, Verification,
        feed::{self, Proof},
    },
};
use devral_link::archive::WalFile;
use futures_util::{StreamExt, stream};
use std::{
    cell::Cell,
    io,
    time::{Duration, SystemTime},
};
use tokio::{sync::Notify, time::Instant};
use tracing::{info, warn};

const AT_ONCE: usize = 4;
/// The most segments that are stored before the place's description says so.
const BATCH: usize = 32;
/// A switch costs each node the rest of a segment, so heartbeats alone get one only this often.
const IDLE_SWITCH: Duration = Duration::from_secs(900);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Urge {
    /// The segments that are full.
    Full,
    /// Also the open one, if a client has written to it.
    Work,
    /// All that has been acknowledged.
    All,
}

pub struct Feed<'a> {
    pub config: &'a Config,
    pub store: &'a Store,
    pub repository: &'a Repository,
    pub catalog: &'a Catalog,
    pub memory: &'a Memory,
}

#[derive(Default)]
pub struct Memory {
    /// A user has said that this cluster may begin beside another's archive.
    pub may_begin: Cell<bool>,
    pub complete_at: Cell<Option<Timestamp>>,
    /// A backup into a place that has ended holds a lock which the next place needs.
    pub place_ends: Notify,
    /// When the latest advance began, or last stored a segment.
    pub moved_at: Cell<Option<Instant>>,
    /// The last advance worked.
    is_steady: Cell<bool>,
    switched_at: Cell<Option<Instant>>,
    missing_since: Cell<Option<Instant>>,
}

/// Why a place does not go on with its next segment.
enum Setback {
    /// These nodes do not have it.
    Missing(Segment, Vec<NodeName>),
    /// It cannot follow what the place has.
    Unfit(Origin),
    Failed(anyhow::Error),
}

impl From<anyhow::Error> for Setback {
    fn from(error: anyhow::Error) -> Self {
        Self::Failed(error)
    }
}

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Feed<'_> {
    /// Only one of these may run at a time.
    pub async fn advance(&self, urge: Urge) -> anyhow::Result<Place> {
        let asked_at: Timestamp = now();
        let place: anyhow::Result<Place> = match self.store.view().primary() {
            Ok(primary) => tokio::select! {
                place = self.advance_with(primary, urge) => place,
                () = self.store.loses(primary.term) => Err(anyhow!("the primary has changed")),
            },
            Err(error) => Err(error),
        };
        self.memory.is_steady.set(place.is_ok());
        if place.is_ok() && urge != Urge::Full {
            self.memory.complete_at.set(Some(asked_at));
        }
        place
    }

    async fn advance_with(&self, primary: Primary, urge: Urge) -> anyhow::Result<Place> {
        let node = self.store.call(primary.address);
        let prove = async |switch: bool| {
            let proof = node.prove(primary.term, switch).await;
            proof.map_err(|error| match error.downcast_ref().map(io::Error::kind) {
                Some(io::ErrorKind::ConnectionRefused) => anyhow!(
                    "the primary refuses the connection; if it is of release 0.1, run `devral roll store`"
                ),
                _ => error.context("the primary makes no commit"),
            })
        };
        let proof: Proof = prove(false).await?;
        let place: Place = self.place_for(primary, &proof).await?;
        // A switch waits until the full segments are in, or each retry would waste one more.
        let place: Place = self.take_all(place, primary, &proof).await?;
        let has_idled: bool =
            (self.memory.switched_at.get()).is_none_or(|at| at.elapsed() >= IDLE_SWITCH);
        match urge {
            Urge::Full => return Ok(place),
            Urge::Work if !has_idled && !self.has_open_work(primary, &proof).await? => {
                return Ok(place);
            }
            Urge::Work | Urge::All => {}
        }
        let proof: Proof = prove(true).await?;
        self.memory.switched_at.set(Some(Instant::now()));
        self.take_all(place, primary, &proof).await
    }

    async fn has_open_work(&self, primary: Primary, proof: &Proof) -> anyhow::Result<bool> {
        let (start, end) = (proof.boundary(SEGMENT_BYTES).lsn, proof.acknowledged);
        let open: Segment = Segment::holding(&proof.lineage, start, end);
        let node = self.store.call(primary.address);
        let bytes = node.read(primary.term, WalFile::Segment(open, end)).await?;
        Ok(bytes.is_none_or(|bytes| wal::read(open, &bytes).has_work))
    }

    async fn place_for(&self, primary: Primary, proof: &Proof) -> anyhow::Result<Place> {
        let (places, is_asked): (Vec<Place>, bool) =
            (self.catalog.places(), self.memory.may_begin.get());
        let has_passphrase: bool = self.config.passphrase.is_some();
        let origin: Origin = match Place::current(&places, primary.cluster) {
            None if is_asked || places.iter().all(|it| it.backups.is_empty()) => Origin::Start,
            None => bail!(
                "the repository holds another cluster's archive. `devral restore --to latest` brings \
                 that cluster's data here, and `devral archive backup` begins this one's beside it"
            ),
            Some(place) if place.encrypted && !has_passphrase && !is_asked => bail!(
                "the archive is encrypted: set DEVRAL_ARCHIVE_PASSPHRASE again, or run \
                 `devral archive backup` to go on unencrypted"
            ),
            Some(place) if place.encrypted != has_passphrase => Origin::Reopened,
            Some(place) if is_asked && !self.repository.opens(place).await? => Origin::Reopened,
            Some(place)
                if proof.continues(place.archived)
                    && self.has_last_commit(primary, place).await? =>
            {
                return Ok(place.clone());
            }
            Some(_) => Origin::Parted,
        };
        self.begin(primary, proof, origin).await
    }

    /// Volumes that are put back from a snapshot go through the same terms and timelines again. They must
    /// have been stopped for that, so this is checked after a failure. It passes if the primary cannot tell.
    async fn has_last_commit(&self, primary: Primary, place: &Place) -> anyhow::Result<bool> {
        let Some(ours) = place.reach.filter(|_| !self.memory.is_steady.get()) else {
            return Ok(true);
        };
        let segment: Segment = Segment::at(ours.timeline, ours.lsn);
        let file = WalFile::Segment(segment, segment.end());
        let bytes = self
            .store
            .call(primary.address)
            .read(primary.term, file)
            .await?;
        let is_ours = |theirs: Reach| theirs.lsn == ours.lsn && theirs.time <= ours.time;
        Ok(bytes.is_none_or(|bytes| wal::read(segment, &bytes).reach.is_some_and(is_ours)))
    }

    async fn begin(
        &self,
        primary: Primary,
        proof: &Proof,
        origin: Origin,
    ) -> anyhow::Result<Place> {
        let (places, begun): (Vec<Place>, Timestamp) = (self.catalog.places(), now());
        let number: u32 = Place::current(&places, primary.cluster).map_or(1, |it| it.number + 1);
        let place = Place {
            format: PLACE_FORMAT,
            name: format!("{}-{}", primary.cluster, begun.0 / 1000),
            cluster: primary.cluster,
            number,
            origin,
            begun,
            encrypted: self.config.passphrase.is_some(),
            archived: proof.boundary(SEGMENT_BYTES),
            reach: None,
            backups: Vec::new(),
            breaks: Vec::new(),
            verification: Verification::default(),
        };
        self.memory.place_ends.notify_waiters();
        self.repository.create(&place, primary).await?;
        let place: Place = self.catalog.add(place).await?;
        match origin {
            Origin::Start => info!("the archive begins, in {}", place.name),
            _ => warn!(
                "the archive has a hole ({origin:?}), and goes on in {}",
                place.name
            ),
        }
        self.memory.missing_since.set(None);
        Ok(place)
    }

    async fn take_all(
        &self,
        mut place: Place,
        primary: Primary,
        proof: &Proof,
    ) -> anyhow::Result<Place> {
        loop {
            let due: Vec<Segment> = proof
                .due(place.archived.lsn, SEGMENT_BYTES)
                .take(BATCH)
                .collect();
            if due.is_empty() {
                return Ok(place);
            }
            let (view, before): (View, Place) = (self.store.view(), place.clone());
            self.take_histories(&before, primary, &due).await?;
            let takes = stream::iter(&due).map(|&it| self.take(&before, &view, primary.term, it));
            let mut takes = takes.buffered(AT_ONCE).zip(stream::iter(&due));
            let went: Result<(), Setback> = async {
                while let Some((reach, &segment)) = takes.next().await {
                    if !place.extend(primary.term, segment, reach?) {
                        return Err(Setback::Unfit(Origin::Clock));
                    }
                    self.memory.missing_since.set(None);
                    self.memory.moved_at.set(Some(Instant::now()));
                }
                Ok(())
            }
            .await;
            drop(takes);
            if place != before {
                let (archived, reach) = (place.archived, place.reach);
                let change = |it: &mut Place| (it.archived, it.reach) = (archived, reach);
                place = self.catalog.amend(&before.name, change).await?;
            }
            if let Err(setback) = went {
                place = self
                    .begin(primary, proof, self.give_up(setback, &view)?)
                    .await?;
            }
        }
    }

    /// Fails while the place may yet go on.
    fn give_up(&self, setback: Setback, view: &View) -> anyhow::Result<Origin> {
        let (segment, lacking): (Segment, Vec<NodeName>) = match setback {
            Setback::Missing(segment, lacking) => (segment, lacking),
            Setback::Unfit(origin) => return Ok(origin),
            Setback::Failed(error) => return Err(error),
        };
        let since: Instant = self.memory.missing_since.get().unwrap_or_else(Instant::now);
        self.memory.missing_since.set(Some(since));
        ensure!(
            feed::is_lost(&view.statuses, &lacking, since.elapsed()),
            "no node that follows the primary has {segment}, and another may"
        );
        Ok(Origin::WalLost)
    }

    /// A timeline's history goes in before its first segment.
    async fn take_histories(
        &self,
        place: &Place,
        primary: Primary,
        due: &[Segment],
    ) -> anyhow::Result<()> {
        let mut last: Timeline = place.reach.map_or(Timeline(1), |reach| reach.timeline);
        for segment in due {
            if std::mem::replace(&mut last, segment.timeline) != segment.timeline {
                let file = WalFile::History(segment.timeline);
                let text = self
                    .store
                    .call(primary.address)
                    .read(primary.term, file)
                    .await?;
                let text: Vec<u8> =
                    text.with_context(|| format!("the primary lacks {}", file.name()))?;
                self.repository.push(place, &file.name(), &text).await?;
            }
        }
        Ok(())
    }

    /// Stores a segment from the first node that has it whole, and returns its last commit.
    async fn take(
        &self,
        place: &Place,
        view: &View,
        term: Term,
        segment: Segment,
    ) -> Result<Option<Reach>, Setback> {
        let (file, mut lacking) = (WalFile::Segment(segment, segment.end()), Vec::new());
        for name in feed::sources(&view.statuses, term) {
            let node = self.store.call(view.address(name).context("no address")?);
            match node.read(term, file).await {
                // Only once the primary has said that it lacks the segment can that be lost.
                Err(error) if lacking.is_empty() => return Err(error.context(name.clone()).into()),
                Err(_) => continue,
                Ok(None) => {}
                Ok(Some(mut bytes)) => match wal::settle(segment, &mut bytes) {
                    Err(error) => warn!("{name}: {error}"),
                    Ok(Contents { reach, .. }) => {
                        return match self.repository.push(place, &file.name(), &bytes).await? {
                            Pushed::Stored => Ok(reach),
                            Pushed::Conflict => Err(Setback::Unfit(Origin::Parted)),
                        };
                    }
                },
            }
            lacking.push(name.clone());
        }
        match lacking.is_empty() {
            true => Err(anyhow!("term {term} has no primary").into()),
            false => Err(Setback::Missing(segment, lacking)),
        }
    }
}
