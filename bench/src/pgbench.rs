//! Steady throughput through the gate, through the first release's, and through HAProxy to Patroni
//! with quorum commit.

use anyhow::Context;

use crate::cluster::{Cluster, Make};
use crate::report::{Report, Unit};
use crate::stack::docker;
use crate::{Options, eventually};

const SCRIPTS: [(&str, &str); 2] = [("read-write", "tpcb-like"), ("select-only", "select-only")];

pub async fn measure(options: &Options, report: &Report) -> anyhow::Result<()> {
    let prepare = async |make| {
        let cluster = Cluster::up(make).await?;
        let fill = async || {
            pgbench(
                &cluster,
                &["--initialize", "--scale=8", "--init-steps=dtGvp"],
            )
            .await
        };
        eventually("pgbench's tables", fill).await?;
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
                let output = pgbench(cluster, &[&load[..], &["-b", script]].concat()).await?;
                let rate = tps(&output).with_context(|| format!("pgbench printed {output}"))?;
                let measure = format!("pgbench, {name}");
                report.add_turn(&measure, Unit::PerSecond, cluster.make.name(), rate);
            }
            // Six rounds go through all six orders, so none always runs in one other's wake.
            clusters.swap(usize::from(round % 2), 2);
        }
    }
    Ok(())
}

async fn pgbench(cluster: &Cluster, arguments: &[&str]) -> anyhow::Result<String> {
    let (network, url) = (cluster.stack.network(), cluster.url(cluster.front(), 5432));
    let run = ["run", "--rm", "--network", &network, "devral-bench-peers"];
    docker(&[&run[..], &["pgbench"], arguments, &[&url]].concat()).await
}

fn tps(output: &str) -> Option<f64> {
    let (_, rest) = output.split_once("\ntps = ")?;
    rest.split(' ').next()?.parse().ok()
}
