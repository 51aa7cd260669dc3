//! Keeps the WAL that the archive has yet to take, and `archive.json`, which says where that starts.

use crate::{
    brain::Brain,
    files::{self, PG_WAL, VOLUME},
    postgres::{self, spare, wal},
};
use anyhow::Context;
use devral_cluster::{
    Lsn, Term,
    archive::{
        Notice, SEGMENT_BYTES, Segment, Standing,
        keep::{self, Stock},
    },
    node::Node,
};
use devral_format::stored::{self, Field};
use devral_link::{
    Link,
    archive::{Client, WalFile},
};
use serde::{Deserialize, Serialize};
use std::{fs, io::Write, net::IpAddr, path::Path, time::Duration};
use tokio::time::{Instant, sleep, timeout_at};
use tracing::{info, warn};

const PATH: &str = "/var/lib/devral/archive.json";
const FORMAT: u32 = 1;
const TICK: Duration = Duration::from_millis(500);
/// The most WAL that may be written in a tick and a survey, without risk to the backlog.
const BURST: u64 = 128 << 20;
/// An older position only keeps more WAL, and the peers tell a node of the newer one.
const SAVE_EVERY: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Stored {
    format: u32,
    notice: Notice,
}

pub struct Backlog {
    brain: Brain,
    link: Link,
    /// What PostgreSQL's own settings keep.
    usual: u64,
}

impl Backlog {
    /// Call it before PostgreSQL starts, whose first checkpoint would remove the backlog.
    pub fn open(brain: Brain, link: Link, usual: u64) -> anyhow::Result<Self> {
        if Path::new(PATH).exists() {
            match parse(&fs::read(PATH)?) {
                Ok(notice) => brain.tell(|node| node.heard_archive(&notice)),
                Err(error) => warn!("{PATH} is not used: {error}"),
            }
        }
        let backlog = Self { brain, link, usual };
        postgres::keep_wal(backlog.extra()?)?;
        Ok(backlog)
    }

    pub async fn run(self) {
        (self.brain.when(|node| node.archive_notice().is_some())).await;
        tokio::join!(self.hold(), self.save(), self.refill());
    }

    fn stock(&self) -> anyhow::Result<Stock> {
        Ok(Stock {
            end: self.brain.ask(Node::wal_end),
            usual: self.usual,
            burst: BURST,
            room: files::volume_space()?.free + wal::bytes(),
        })
    }

    fn standing(&self) -> Option<Standing> {
        self.brain.ask(|node| node.archive_standing().cloned())
    }

    fn extra(&self) -> anyhow::Result<Option<u64>> {
        let extra = |standing| anyhow::Ok(keep::extra(&standing, self.stock()?));
        Ok(self.standing().map(extra).transpose()?.flatten())
    }

    async fn hold(&self) {
        loop {
            if let Err(error) = self.extra().and_then(postgres::keep_wal) {
                warn!("cannot keep WAL for the archive: {error:#}");
            }
            sleep(TICK).await;
        }
    }

    async fn save(&self) {
        let needs = |node: &Node| node.archive_standing().map(|standing| standing.needs);
        loop {
            let (notice, saved) = self
                .brain
                .ask(|node| (node.archive_notice().cloned(), needs(node)));
            if let Some(Err(error)) = notice.map(write) {
                warn!("{error:#}");
            }
            let pause: Instant = Instant::now() + SAVE_EVERY;
            self.brain.when(|node| needs(node) != saved).await;
            if saved.flatten().is_some() {
                // No peer would put right an archive that came back after it was turned off.
                let is_off = self.brain.when(|node| needs(node).is_none());
                let _either = timeout_at(pause, is_off).await;
            }
        }
    }

    /// The newest first, so that a node's WAL never has a gap.
    async fn refill(&self) {
        let mut fetched: u32 = 0;
        loop {
            // Any failure is tried again. The archiver says so if it ever misses the segment.
            if let Ok(Some(())) = self.fetch_earlier_segment().await {
                fetched += 1;
                continue;
            }
            if fetched > 0 {
                info!("fetched {fetched} earlier WAL segments for the archive");
            }
            fetched = 0;
            sleep(TICK * 2).await;
        }
    }

    async fn fetch_earlier_segment(&self) -> anyhow::Result<Option<()>> {
        let oldest: Lsn = wal::oldest()?;
        let (Some(standing), Some((node, term))) = (self.standing(), self.primary()) else {
            return Ok(None);
        };
        if !keep::lacks(&standing, self.stock()?, oldest) {
            return Ok(None);
        }
        let wanted = |node: &Node| {
            let (lineage, start) = (node.holds_wal(term, oldest)?, oldest.0 - SEGMENT_BYTES);
            Some(Segment::holding(lineage, Lsn(start), oldest))
        };
        let segment: Segment = self.brain.ask(wanted).context("it no longer follows")?;
        let primary = Client {
            link: &self.link,
            node,
        };
        let bytes = primary
            .read(term, WalFile::Segment(segment, oldest))
            .await?;
        let mut draft = tempfile::NamedTempFile::with_prefix_in(spare::PREFIX, VOLUME)?;
        draft.write_all(&bytes.context("the primary lacks it too")?)?;
        draft.as_file().sync_all()?;
        self.brain.ask(wanted).context("it no longer follows")?;
        draft.persist_noclobber(format!("{PG_WAL}/{segment}"))?;
        Ok(Some(()))
    }

    fn primary(&self) -> Option<(IpAddr, Term)> {
        let (name, term) =
            (self.brain).ask(|node| node.follows().map(|it| (it.0.clone(), it.1)))?;
        Some((self.brain.address(&name)?, term))
    }
}

fn parse(json: &[u8]) -> Result<Notice, stored::Unreadable> {
    stored::from_json(json, Field::Format, FORMAT).map(|stored: Stored| stored.notice)
}

fn write(notice: Notice) -> anyhow::Result<()> {
    let stored = Stored {
        format: FORMAT,
        notice,
    };
    files::write_durably(PATH, &serde_json::to_string(&stored)?, 0o600)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_of_format_1_opens_and_a_later_one_is_refused() {
        let notice = parse(include_bytes!("../../tests/formats/archive-1.json")).unwrap();
        assert_eq!(
            notice.standing.unwrap().needs,
            Some(Lsn(10 * SEGMENT_BYTES))
        );
        assert!(parse(br#"{"format": 2}"#).is_err());
    }
}
