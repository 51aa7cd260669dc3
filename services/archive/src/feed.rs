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
    NodeName, Position, Term, Timeline,
    archive::{
        Origin, PLACE_FORMAT, Place, Reach, SEGMENT_BYTES, Segment, Timestamp, Verification,
        feed::{self, Course, Proof},
    },
};
use devral_link::archive::WalFile;
use futures_util::{StreamExt, stream};
use std::{
    cell::Cell,
    io,
    time::{Duration, SystemTime},
};
use tokio::time::Instant;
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
    switched_at: Cell<Option<Instant>>,
    missing_since: Cell<Option<Instant>>,
}

enum Taken {
    Stored(Option<Reach>),
    /// These nodes do not have it.
    Missing(Vec<NodeName>),
    Conflict,
}

pub fn now() -> Timestamp {
    SystemTime::now().into()
}

impl Feed<'_> {
    /// Only one of these may run at a time.
    pub async fn advance(&self, urge: Urge) -> anyhow::Result<Place> {
        let (asked_at, primary): (Timestamp, Primary) = (now(), self.store.view().primary()?);
        tokio::select! {
            place = self.advance_with(primary, urge) => {
                let place: Place = place?;
                if urge != Urge::Full {
                    self.memory.complete_at.set(Some(asked_at));
                }
                Ok(place)
            }
            () = self.store.loses(primary.term) => bail!("the primary has changed"),
        }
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
        let places: Vec<Place> = self.catalog.places();
        let origin: Origin = match Place::current(&places, primary.cluster) {
            None => {
                ensure!(
                    self.memory.may_begin.get() || places.iter().all(|it| it.backups.is_empty()),
                    "the repository holds another cluster's archive. `devral restore --to latest` brings \
                     that cluster's data here, and `devral archive backup` begins this one's beside it"
                );
                Origin::Start
            }
            Some(place) if place.encrypted != self.config.passphrase.is_some() => {
                Origin::Encryption
            }
            Some(place) => match proof.course(place.archived) {
                Course::Continues => return Ok(place.clone()),
                Course::Stale => bail!(
                    "the archive is past term {}, which the store is in",
                    primary.term
                ),
                Course::Parted => Origin::Parted,
            },
        };
        self.begin(primary, proof, origin).await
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
            let mut setback: Option<(anyhow::Result<Taken>, Segment)> = None;
            while let Some((taken, &segment)) = takes.next().await {
                let Ok(Taken::Stored(reach)) = taken else {
                    setback = Some((taken, segment));
                    break;
                };
                self.memory.missing_since.set(None);
                extend(&mut place, primary.term, segment, reach);
            }
            drop(takes);
            if place != before {
                let (archived, reach) = (place.archived, place.reach);
                let change = |it: &mut Place| (it.archived, it.reach) = (archived, reach);
                place = self.catalog.amend(&before.name, change).await?;
            }
            if let Some((taken, segment)) = setback {
                let origin: Origin = self.give_up(taken?, segment, &view)?;
                place = self.begin(primary, proof, origin).await?;
            }
        }
    }

    /// Fails while the place may yet go on.
    fn give_up(&self, taken: Taken, segment: Segment, view: &View) -> anyhow::Result<Origin> {
        let Taken::Missing(lacking) = taken else {
            return Ok(Origin::Parted);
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

    async fn take(
        &self,
        place: &Place,
        view: &View,
        term: Term,
        segment: Segment,
    ) -> anyhow::Result<Taken> {
        let (file, mut lacking) = (WalFile::Segment(segment, segment.end()), Vec::new());
        for name in feed::sources(&view.statuses, term) {
            let node = self.store.call(view.address(name).context("no address")?);
            let mut bytes: Option<Vec<u8>> = match node.read(term, file).await {
                // Only once the primary has said that it lacks the segment can that be lost.
                Err(error) if lacking.is_empty() => return Err(error.context(name.clone())),
                Err(_) => continue,
                Ok(bytes) => bytes,
            };
            match bytes.as_mut().map(|bytes| wal::settle(segment, bytes)) {
                Some(Ok(Contents { reach, .. })) => {
                    let pushed = self
                        .repository
                        .push(place, &file.name(), bytes.as_deref().unwrap_or_default())
                        .await?;
                    return Ok(match pushed {
                        Pushed::Stored => Taken::Stored(reach),
                        Pushed::Conflict => Taken::Conflict,
                    });
                }
                Some(Err(error)) => warn!("{name}: {error}"),
                None => {}
            }
            lacking.push(name.clone());
        }
        ensure!(!lacking.is_empty(), "term {term} has no primary");
        Ok(Taken::Missing(lacking))
    }
}

fn extend(place: &mut Place, term: Term, segment: Segment, reach: Option<Reach>) {
    place.archived = Position {
        term,
        lsn: segment.end(),
    };
    let latest: Option<Timestamp> = place.reach.map(|reach| reach.time);
    let reach = reach.map(|reach| Reach {
        time: latest.map_or(reach.time, |latest| latest.max(reach.time)),
        ..reach
    });
    place.reach = reach.or(place.reach);
}
