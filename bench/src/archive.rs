//! What the archive costs: throughput and outages with it, beside the same cluster without.

use std::time::Duration;

use crate::cluster::{Cluster, Fault, Make};
use crate::failover::endure;
use crate::pgbench::{SCRIPTS, fill, pgbench, tps};
use crate::report::{Report, Unit};
use crate::{Options, eventually};

/// The archiver's last segments must not be stored in the other cluster's turn.
const SETTLE: Duration = Duration::from_secs(2);

pub async fn measure(options: &Options, report: &Report) -> anyhow::Result<()> {
    let (ours, plain) = tokio::try_join!(
        Cluster::up_with(Make::DevralArchiving, options.archive_overlay.as_deref()),
        Cluster::up(Make::Unarchived)
    )?;
    tokio::try_join!(fill(&ours), fill(&plain))?;
    is_archiving(&ours).await?;
    let (time, (name, script)) = (format!("--time={}", options.seconds), SCRIPTS[0]);
    let mut clusters: [&Cluster; 2] = [&ours, &plain];
    for _ in 0..options.rounds() {
        for cluster in clusters {
            tokio::time::sleep(SETTLE).await;
            let load = [
                "--client=8",
                "--protocol=prepared",
                "--no-vacuum",
                &time,
                "-b",
                script,
            ];
            let rate: f64 =
                tps(&pgbench(cluster, &cluster.url(cluster.front(), 5432), &load).await?)?;
            let measure: String = format!("pgbench, {name}, for the archive");
            report.add_turn(&measure, Unit::PerSecond, cluster.make.name(), rate);
        }
        clusters.reverse();
    }
    for cluster in clusters {
        let faults: Vec<Fault> = [Fault::Kill, Fault::Switchover].repeat(options.kills.into());
        endure(cluster, None, faults, report).await?;
    }
    is_archiving(&ours).await
}

/// The figures mean nothing if it has not kept up.
async fn is_archiving(cluster: &Cluster) -> anyhow::Result<()> {
    eventually("an archive with a base backup and no hole", async || {
        let archive = cluster.status("store-1").await?["archive"].take();
        let is_sound: bool = archive["backup_at"].is_string()
            && archive["trouble"].is_null()
            && archive["hole_at"].is_null();
        anyhow::ensure!(is_sound, "its standing is {archive}");
        Ok(())
    })
    .await
}
