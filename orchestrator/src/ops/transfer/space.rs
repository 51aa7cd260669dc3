//! Room on the nodes' disks. A full one would stop every database of the store.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures_util::future::try_join_all;
use indicatif::HumanBytes;

use crate::docker::engine::{Container, Engine};

/// A transfer stops when less is free. At 200 MB a second, that is what arrives between two looks.
const RESERVE: u64 = 256 << 20;
const LOOK: Duration = Duration::from_secs(1);

/// One file system, which several nodes may share.
pub struct Disk {
    nodes: Vec<Container>,
    free: u64,
}

pub async fn disks(engine: &Engine, nodes: &[Container]) -> Result<Vec<Disk>> {
    let looks = try_join_all(nodes.iter().map(|node| look(engine, node))).await?;
    let mut disks: BTreeMap<String, Disk> = BTreeMap::new();
    for (node, (id, free)) in nodes.iter().zip(looks) {
        let nodes: Vec<Container> = Vec::new();
        disks
            .entry(id)
            .or_insert(Disk { nodes, free })
            .nodes
            .push(node.clone());
    }
    Ok(disks.into_values().collect())
}

async fn look(engine: &Engine, node: &Container) -> Result<(String, u64)> {
    let script = "cd /var/lib/devral; stat --format=%d .; stat --file-system --format='%a %S' .";
    let said: String = engine.exec(node, &["sh", "-ec", script]).await?.checked()?;
    let words: Option<[&str; 3]> = Vec::from_iter(said.split_whitespace()).try_into().ok();
    let [id, blocks, size] = words.context("cannot read a node's free space")?;
    Ok((id.to_owned(), blocks.parse::<u64>()? * size.parse::<u64>()?))
}

impl Disk {
    fn names(&self) -> String {
        Vec::from_iter(self.nodes.iter().map(|node| node.service.as_str())).join(", ")
    }

    /// `bytes` is the source's size, bloat included.
    pub fn obstacle(&self, bytes: u64) -> Option<String> {
        let needed: u64 = bytes * self.nodes.len() as u64 + RESERVE;
        (self.free < needed).then(|| {
            format!(
                "the disk of {} has {} free, and needs {}; free some space, or pass --force if the source is mostly bloat",
                self.names(),
                HumanBytes(self.free),
                HumanBytes(needed)
            )
        })
    }
}

/// Fails once a disk is nearly full.
pub async fn watch(engine: &Engine, disks: &[Disk]) -> Result<Infallible> {
    loop {
        tokio::time::sleep(LOOK).await;
        for disk in disks {
            // A node that has gone is no reason to stop.
            if let Ok((_, free @ ..RESERVE)) = look(engine, &disk.nodes[0]).await {
                bail!(
                    "the disk of {} is nearly full, with {} left; free some space, and try again",
                    disk.names(),
                    HumanBytes(free)
                );
            }
        }
    }
}
