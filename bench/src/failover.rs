//! Outages as a writing client feels them, writes lost, and memory.

use std::iter::repeat_n;
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use tokio::time::sleep;

use crate::cluster::{Cluster, Fault, Make};
use crate::report::{Report, Unit};
use crate::stack::docker;
use crate::writer::{Route, Writer, query};
use crate::{Options, eventually};

/// Nothing is asked of Docker this long after a fault: a takeover may need the CPU.
const HANDS_OFF: Duration = Duration::from_millis(1500);

pub async fn devral(options: &Options, report: &Report) -> anyhow::Result<()> {
    let (kills, runs) = (options.kills.into(), options.runs.into());
    let quick = [Fault::Kill, Fault::Switchover].repeat(kills);
    if options.kills_only {
        return endure(&Cluster::up(Make::Devral).await?, None, quick, report).await;
    }
    let faults = [quick, [Fault::Freeze, Fault::Isolate].repeat(runs)].concat();

    // Patroni has no app in front of it, so this is the one to compare.
    let cluster = Cluster::up(Make::Devral).await?;
    endure(&cluster, None, faults.clone(), report).await?;
    memory(&cluster, ["devral-store", "devral-gate"], report).await?;
    drop(cluster);

    let cluster = Cluster::up(Make::DevralShortWindow).await?;
    endure(&cluster, None, repeat_n(Fault::Isolate, runs), report).await?;
    drop(cluster);

    let cluster = Cluster::up(Make::DevralWithApp).await?;
    let port = cluster.stack.published("distributor", "8080").await?;
    endure(&cluster, Some(port), faults, report).await?;
    replica(&cluster, options, report).await
}

pub async fn patroni(options: &Options, report: &Report) -> anyhow::Result<()> {
    let runs = options.patroni_runs();
    let measure = async |make| {
        let cluster = Cluster::up(make).await?;
        let faults = [Fault::Switchover, Fault::Kill, Fault::Isolate].repeat(runs.into());
        endure(&cluster, None, faults, report).await?;
        memory(&cluster, ["patroni", "haproxy"], report).await
    };
    let (fastest, defaults) = (
        measure(Make::PatroniFastest),
        measure(Make::PatroniDefaults),
    );
    let outcomes = match options.together {
        true => tokio::join!(fastest, defaults),
        false => (fastest.await, defaults.await),
    };
    outcomes.0.and(outcomes.1)
}

/// A writer, and the query that lists what it has stored.
struct Client {
    name: &'static str,
    writer: Writer,
    stored: &'static str,
}

pub async fn endure(
    cluster: &Cluster,
    http_port: Option<u16>,
    faults: impl IntoIterator<Item = Fault>,
    report: &Report,
) -> anyhow::Result<()> {
    let subject = cluster.make.name();
    let port = cluster.stack.published(cluster.front(), "5432").await?;
    let url = cluster.url("127.0.0.1", port);
    let create = "CREATE TABLE IF NOT EXISTS writes (number bigint PRIMARY KEY)";
    query(&url, create).await?;
    let mut clients = vec![Client {
        name: "SQL",
        writer: Writer::start(Route::sql(url.clone())),
        stored: "SELECT number FROM writes",
    }];
    clients.extend(http_port.map(|port| Client {
        name: "HTTP",
        writer: Writer::start(Route::http(port)),
        stored: "SELECT book_id FROM loans",
    }));
    all_write(&clients).await?;
    let failed = |clients: &[Client]| clients.get(1).map(|http| http.writer.log().failures);
    let failed_at_start = failed(&clients);

    for fault in faults {
        one_fault(cluster, fault, &clients, report).await?;
    }
    cluster.healthy_primary().await?;
    for client in &mut clients {
        client.writer.stop().await;
        let stored = query(&url, client.stored).await?;
        let lost = client.writer.log().missing_from(&stored);
        report.add_lost_writes(client.name, subject, lost);
    }
    if let Some((after, before)) = failed(&clients).zip(failed_at_start) {
        let failed = f64::from(after - before);
        report.add("Failed HTTP requests", Unit::Count, subject, failed);
    }
    Ok(())
}

async fn one_fault(
    cluster: &Cluster,
    fault: Fault,
    clients: &[Client],
    report: &Report,
) -> anyhow::Result<()> {
    let subject = cluster.make.name();
    let primary = cluster.healthy_primary().await?;
    all_write(clients).await?;
    let began = Instant::now();
    cluster.inflict(fault, &primary).await?;
    sleep(HANDS_OFF).await;
    all_write(clients).await?;
    // An isolated primary that waits for no standby takes writes until it gives up.
    let status = cluster.succession(&primary).await?;
    all_write(clients).await?;
    for client in clients {
        let gap = client.writer.log().longest_gap_since(began);
        let measure = format!("Outage, {}, {}", fault.name(), client.name);
        report.add(&measure, Unit::Seconds, subject, gap.as_secs_f64());
    }
    let occasion = match fault {
        Fault::Kill => Some("after a kill"),
        Fault::Switchover => Some("in a switchover"),
        Fault::Freeze | Fault::Isolate => None,
    };
    for phase in ["detect", "elect", "fence", "promote", "repoint"] {
        let took = status["last_takeover"][phase].as_f64();
        if let Some((occasion, took)) = occasion.zip(took) {
            let measure = format!("Takeover {occasion}: {phase}");
            report.add(&measure, Unit::Milliseconds, subject, took * 1e3);
        }
    }
    cluster.mend(fault, &primary).await
}

/// Waits until every client has had a write acknowledged that cannot have been on its way already.
async fn all_write(clients: &[Client]) -> anyhow::Result<()> {
    let soon = Instant::now() + Duration::from_millis(300);
    eventually("writes to be acknowledged", async || {
        let writes = |client: &Client| client.writer.log().has_written_since(soon);
        ensure!(clients.iter().all(writes), "none was");
        Ok(())
    })
    .await
}

async fn memory(
    cluster: &Cluster,
    [manager, front]: [&str; 2],
    report: &Report,
) -> anyhow::Result<()> {
    let (stack, subject) = (&cluster.stack, cluster.make.name());
    let primary = cluster.healthy_primary().await?;
    let size = stack.megabytes(&primary, manager).await?;
    report.add("Memory, manager", Unit::Megabytes, subject, size);
    let size = stack.megabytes(cluster.front(), front).await?;
    report.add("Memory, gate or HAProxy", Unit::Megabytes, subject, size);
    Ok(())
}

/// Time to ready with the default pool, and with one login as the least that can be measured.
async fn replica(cluster: &Cluster, options: &Options, report: &Report) -> anyhow::Result<()> {
    let size = cluster.stack.megabytes("replica", "devral-replica").await?;
    report.add("Memory, replica", Unit::Megabytes, "devral", size);
    for pool in [8, 1].repeat(options.runs.into()) {
        let script = format!(
            "export DEVRAL_LISTEN_PORT=8081 DEVRAL_ADMIN_PORT=9181 DEVRAL_POOL_SIZE={pool}
             devral-replica 2>/dev/null & sleep 0.5; devral-replica probe /metrics; kill -9 $!"
        );
        let container = cluster.stack.container("replica");
        let metrics = docker(&["exec", &container, "sh", "-c", &script]).await?;
        let mut lines = metrics.lines();
        let seconds = lines.find_map(|line| line.strip_prefix("devral_replica_ready_seconds "));
        let seconds: f64 = seconds.context("the replica gave no metrics")?.parse()?;
        ensure!(seconds > 0.0, "a replica was not ready in 0.5 s");
        let measure = format!("Replica's time to ready, pool of {pool}");
        report.add(&measure, Unit::Milliseconds, "devral", seconds * 1e3);
    }
    Ok(())
}
