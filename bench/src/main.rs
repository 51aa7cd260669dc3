//! Measures devral and its peers with the same clients. `scripts/bench` builds the images first.

mod apps;
mod archive;
mod cluster;
mod failover;
mod http;
mod pgbench;
mod pooling;
mod report;
mod stack;
mod writer;

use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::Context;
use clap::{Parser, ValueEnum, value_parser};
use devral_testkit::Patience;

use report::Report;

/// Measures devral against Patroni, HAProxy, PgBouncer and nginx. The table goes to standard output.
///
/// It exits with 1 if devral loses an acknowledged write, an app on devral fails a request in a
/// switchover, or a measurement cannot be made.
#[derive(Parser)]
#[command(name = "scripts/bench", bin_name = "scripts/bench")]
pub struct Options {
    /// What to measure [default: everything]
    sections: Vec<Section>,
    /// Repetitions of each measurement
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u16).range(1..=100))]
    runs: u16,
    /// Repetitions of each of Patroni's outages, which are long [default: --runs]
    #[arg(long, value_parser = value_parser!(u16).range(1..=100))]
    patroni_runs: Option<u16>,
    /// Rounds of wrk and of pgbench, in each of which every subject has a turn [default: --runs]
    #[arg(long, value_parser = value_parser!(u16).range(1..=100))]
    rounds: Option<u16>,
    /// Kills of devral's primary, and as many switchovers
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u16).range(1..=100))]
    kills: u16,
    /// In `takeover`, only those kills and switchovers, with no app running
    #[arg(long)]
    kills_only: bool,
    /// In `apps`, only this side [default: both]
    #[arg(long, value_name = "SIDE")]
    only: Option<Side>,
    /// In `archive`, a Compose file that gives the archiver another repository [default: a volume]
    #[arg(long, value_name = "FILE")]
    archive_overlay: Option<String>,
    /// The length of each run of wrk and of pgbench
    #[arg(long, default_value_t = 10, value_parser = value_parser!(u16).range(1..=600))]
    seconds: u16,
    /// Let the two Patroni clusters wait out their timers at the same time
    #[arg(long)]
    together: bool,
    /// Also write every sample to this file, as JSON
    #[arg(long, value_name = "FILE")]
    json: Option<PathBuf>,
}

impl Options {
    fn rounds(&self) -> u16 {
        self.rounds.unwrap_or(self.runs)
    }

    fn patroni_runs(&self) -> u16 {
        self.patroni_runs.unwrap_or(self.runs)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
enum Section {
    /// The distributor, HAProxy and nginx under wrk
    Http,
    /// pgbench through the gate, through release 0.1.0's, and through HAProxy to Patroni
    Pgbench,
    /// pgbench on 20 shared backends, through the gate and through PgBouncer
    Pooling,
    /// devral's outages, memory and time to ready
    Takeover,
    /// Patroni's outages and memory, at its fastest and at its defaults
    Patroni,
    /// The requests that Django and Miniflux fail across switchovers and kills
    Apps,
    /// pgbench and outages with the archive on, beside the same without
    Archive,
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Side {
    Devral,
    Patroni,
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<ExitCode> {
    let options = Options::parse();
    let report = Report::new()?;
    let save = || match &options.json {
        Some(path) => std::fs::write(path, report.json()?)
            .with_context(|| format!("cannot write {}", path.display())),
        None => Ok(()),
    };
    // A bad path should not cost a whole run.
    save()?;
    tokio::select! {
        () = measure(&options, &report) => {}
        () = devral_service::shutdown::signal() => report.failed("interrupted".into()),
    }
    print!("{}", report.table());
    save()?;
    Ok(report.exit_code())
}

async fn measure(options: &Options, report: &Report) {
    let wanted =
        |section: &&Section| options.sections.is_empty() || options.sections.contains(section);
    for section in Section::value_variants().iter().filter(wanted) {
        let outcome = match section {
            Section::Http => http::measure(options, report).await,
            Section::Pgbench => pgbench::measure(options, report).await,
            Section::Pooling => pooling::measure(options, report).await,
            Section::Takeover => failover::devral(options, report).await,
            Section::Patroni => failover::patroni(options, report).await,
            Section::Archive => archive::measure(options, report).await,
            Section::Apps => {
                apps::measure(options, report).await;
                Ok(())
            }
        };
        if let Err(error) = outcome {
            report.failed(format!("{section:?}: {error:#}"));
        }
    }
}

/// Tries until `attempt` succeeds, for three minutes at most.
async fn eventually<T>(
    what: &str,
    attempt: impl AsyncFn() -> anyhow::Result<T>,
) -> anyhow::Result<T> {
    let (limit, pause) = (Duration::from_secs(180), Duration::from_millis(700));
    let tries = Patience { limit, pause }.retry(what, attempt);
    // An attempt that hangs is cut short too.
    let outcome = tokio::time::timeout(limit + Duration::from_secs(10), tries).await;
    outcome.with_context(|| format!("gave up waiting for {what}"))?
}
