//! Steady throughput through the gate, through the first release's, and through HAProxy to Patroni
//! with quorum commit.

use anyhow::Context;

use crate::cluster::{Cluster, Make};
use crate::report::{Report, Unit};
use crate::stack::docker;
use crate::{Options, eventually};

pub const SCRIPTS: [(&str, &str); 2] =
    [("read-write", "tpcb-like"), ("select-only", "select-only")];

pub async fn measure(options: &Options, report: &Report) -> anyhow::Result<()> {
    let prepare = async |make| {
        let cluster = Cluster::up(make).await?;
        fill(&cluster).await?;
        anyhow::Ok(cluster)
    };
    let (ours, released, patroni) = tokio::join!(
        prepare(Make::Devral),
        prepare(Make::Released),
        prepare(Make::PatroniFastest)
    );
    let mut clusters: [Cluster; 3] = [ours?, released?, patroni?];
    let time = format!("--time={}", options.seconds);
    for (name, script) in SCRIPTS {
        for round in 0..options.rounds() {
            for cluster in &clusters {
                let load = ["--client=8", "--protocol=prepared", "--no-vacuum", &time];
                let url: String = cluster.url(cluster.front(), 5432);
                let output = pgbench(cluster, &url, &[&load[..], &["-b", script]].concat()).await?;
                let rate = tps(&output)?;
                let measure = format!("pgbench, {name}");
                report.add_turn(&measure, Unit::PerSecond, cluster.make.name(), rate);
            }
            // Six rounds go through all six orders, so none always runs in one other's wake.
            clusters.swap(usize::from(round % 2), 2);
        }
    }
    Ok(())
}

pub async fn fill(cluster: &Cluster) -> anyhow::Result<()> {
    let (url, arguments) = (
        cluster.url(cluster.front(), 5432),
        ["--initialize", "--scale=8", "--init-steps=dtGvp"],
    );
    eventually("pgbench's tables", async || {
        pgbench(cluster, &url, &arguments).await
    })
    .await
    .map(drop)
}

pub async fn pgbench(cluster: &Cluster, url: &str, arguments: &[&str]) -> anyhow::Result<String> {
    let network: String = cluster.stack.network();
    let run = ["run", "--rm", "--network", &network, "devral-bench-peers"];
    docker(&[&run[..], &["pgbench"], arguments, &[url]].concat()).await
}

pub fn tps(output: &str) -> anyhow::Result<f64> {
    let rate = output
        .split_once("\ntps = ")
        .and_then(|(_, rest)| rest.split(' ').next()?.parse().ok());
    rate.with_context(|| format!("pgbench printed {output}"))
}
