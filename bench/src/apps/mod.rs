//! The requests that Django and Miniflux fail across takeovers, for clients that do not retry.

mod load;
mod visitor;

use std::time::{Duration, Instant};

use anyhow::ensure;
use tokio::time::sleep;

use crate::cluster::{Cluster, Fault, Make};
use crate::report::{Report, Unit};
use crate::stack::Stack;
use crate::writer::query;
use crate::{Options, Side, eventually};
use load::{Load, Tally};
use visitor::{App, Visitor};

/// A stack that fails is reported at once, and the others go on.
pub async fn measure(options: &Options, report: &Report) {
    let run = async |make: Make, runs: u16| {
        if let Err(error) = endure(make, runs, report).await {
            report.failed(format!("Apps: {}: {error:#}", make.name()));
        }
    };
    if options.only != Some(Side::Patroni) {
        run(Make::Devral, options.runs).await;
    }
    if options.only != Some(Side::Devral) {
        let haproxy = run(Make::PatroniFastest, options.patroni_runs());
        let pgbouncer = run(Make::PatroniPgBouncer, options.patroni_runs());
        match options.together {
            true => tokio::join!(haproxy, pgbouncer),
            false => (haproxy.await, pgbouncer.await),
        };
    }
}

async fn endure(make: Make, runs: u16, report: &Report) -> anyhow::Result<()> {
    let (cluster, subject) = (Cluster::up(make).await?, make.name());
    let port: u16 = cluster.stack.published(cluster.front(), "5432").await?;
    let url: String = cluster.url("127.0.0.1", port);
    let apps: Stack = start_apps(&cluster, &url).await?;
    let mut loads: Vec<Load> = Vec::new();
    for app in App::ALL {
        let port: u16 = apps.published(app.service(), "8080").await?;
        let log_in = async || Visitor::log_in(app, port, &cluster.password, &url).await;
        loads.push(Load::start(eventually(app.name(), log_in).await?));
    }
    all_are_served(&loads).await?;
    for load in &loads {
        let (app, tally): (&str, Tally) = (load.app.name(), load.take_tally());
        ensure!(
            tally.failures.is_empty(),
            "{app} fails on {subject} with no fault: {:?}",
            tally.failures
        );
    }

    // One kind after the other, since a pool may find a dead connection long after its fault.
    for fault in [Fault::Switchover, Fault::Kill] {
        for _ in 0..runs {
            one_fault(&cluster, fault, &loads).await?;
        }
        let measure: String = format!("Apps, {}: faults", fault.name());
        report.add(&measure, Unit::Count, subject, runs.into());
        for load in &loads {
            record(load.app, fault, &load.take_tally(), make, report);
        }
    }
    for load in loads {
        let app: App = load.app;
        let acknowledged = load.stop().await;
        let stored = query(&url, app.stored()).await?;
        let lost: usize = acknowledged.difference(&stored).count();
        report.add_lost_writes(app.name(), subject, lost);
    }
    Ok(())
}

async fn start_apps(cluster: &Cluster, url: &str) -> anyhow::Result<Stack> {
    // Each app migrates as it starts, and tries only once.
    query(url, "SELECT 1::bigint").await?;
    let network: String = cluster.stack.network();
    let mut variables: Vec<(&str, &str)> = vec![
        ("NETWORK", &network),
        ("FRONT", cluster.front()),
        ("ROLE", cluster.role()),
        ("PASSWORD", &cluster.password),
    ];
    let is_pooled: bool = cluster.make == Make::PatroniPgBouncer;
    variables.push(("POOLED", if is_pooled { "yes" } else { "" }));
    Stack::up(&["bench/apps.yaml"], &variables, &[]).await
}

async fn one_fault(cluster: &Cluster, fault: Fault, loads: &[Load]) -> anyhow::Result<()> {
    let primary: String = cluster.healthy_primary().await?;
    // So that the faults do not all fall at one point of a visit.
    sleep(Duration::from_millis(rand::random_range(0..1000))).await;
    cluster.inflict(fault, &primary).await?;
    cluster.succession(&primary).await?;
    cluster.mend(fault, &primary).await?;
    cluster.healthy_primary().await?;
    all_are_served(loads).await
}

/// Waits until every client has ended the request that it has in flight, and then written again.
async fn all_are_served(loads: &[Load]) -> anyhow::Result<()> {
    let now: Instant = Instant::now();
    eventually("the apps to serve every client", async || {
        for load in loads {
            let app: &str = load.app.name();
            ensure!(load.all_have_written_since(now), "{app} does not");
        }
        Ok(())
    })
    .await
}

/// A failure on devral in a switchover fails the run. Any other is a figure.
fn record(app: App, fault: Fault, tally: &Tally, make: Make, report: &Report) {
    let (case, subject) = (format!("{}, {}", app.name(), fault.name()), make.name());
    for (failure, count) in &tally.failures {
        eprintln!("{case}: {subject}: {count} x {failure}");
    }
    for (what, count) in [
        ("requests", tally.requests),
        ("500s", tally.server_errors()),
        ("other failures", tally.failed() - tally.server_errors()),
    ] {
        let measure: String = format!("{case}: {what}");
        report.add(&measure, Unit::Count, subject, count.into());
    }
    if make == Make::Devral && fault == Fault::Switchover && tally.failed() > 0 {
        let failed: u32 = tally.failed();
        report.failed(format!("{case}: {failed} request(s) failed on {subject}"));
    }
}

#[cfg(test)]
mod tests {
    use std::process::ExitCode;

    use super::visitor::Failure;
    use super::*;

    #[test]
    fn only_a_failure_on_devral_in_a_switchover_fails_the_run() {
        for (make, fault, status, code) in [
            (Make::Devral, Fault::Switchover, 500, ExitCode::FAILURE),
            (Make::Devral, Fault::Switchover, 401, ExitCode::FAILURE),
            (Make::Devral, Fault::Kill, 500, ExitCode::SUCCESS),
            (
                Make::PatroniFastest,
                Fault::Switchover,
                500,
                ExitCode::SUCCESS,
            ),
        ] {
            let mut tally = Tally::default();
            tally.count(Ok(()));
            let report = Report::new().unwrap();
            record(App::Django, fault, &tally, make, &report);
            assert_eq!(report.exit_code(), ExitCode::SUCCESS);

            tally.count(Err(Failure::Answer(status, String::new())));
            let report = Report::new().unwrap();
            record(App::Django, fault, &tally, make, &report);
            let table = report.table();
            assert_eq!(report.exit_code(), code, "{table}");
            for (what, count) in [
                ("requests", 2),
                ("500s", u8::from(status == 500)),
                ("other failures", u8::from(status != 500)),
            ] {
                let row = format!(": {what} | {} | {count} |", make.name());
                assert!(table.contains(&row), "{table}");
            }
        }
    }
}
