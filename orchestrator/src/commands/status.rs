//! `devral status`.

use std::io::{IsTerminal, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use devral_cluster::api::ClusterStatus;

use super::Global;
use crate::interrupt::Interrupt;
use crate::outcome::Outcome;
use crate::output;
use crate::status::{self, Status};
use crate::swarm;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Show the store's roles, term, lag and quorum, and the replicas
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral status --watch
  devral status --json | jq -r .primary

It exits with 1 while the store has no primary.")]
pub struct Args {
    /// Keep looking until Ctrl-C. A pipe gets each change
    #[arg(long, short)]
    watch: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    if let Some(stack) = swarm::Stack::find(global).await? {
        return show(args, global, async || stack.status().await).await;
    }
    let project = global.project().await?;
    show(args, global, async || Status::of(&project).await).await
}

async fn show(
    args: Args,
    global: &Global,
    look: impl AsyncFn() -> Result<Status>,
) -> Result<Outcome> {
    if args.watch {
        let interrupt = Interrupt::listen()?;
        return tokio::select! {
            () = interrupt.wait() => Ok(Outcome::Holds),
            ended = watch(look, global) => ended,
        };
    }
    let status = look().await?;
    match global.json {
        true => output::print_json(&status.json()?)?,
        false => output::print(status.text())?,
    }
    Ok(Outcome::holds_if(status.holds()))
}

/// How the commands that steer the store end.
pub fn print_store(store: &ClusterStatus, global: &Global) -> Result<Outcome> {
    match global.json {
        true => output::print_json(store)?,
        false => output::print(status::store_text(store))?,
    }
    Ok(Outcome::Holds)
}

async fn watch(look: impl AsyncFn() -> Result<Status>, global: &Global) -> Result<Outcome> {
    let mut last = String::new();
    loop {
        let status = look().await?;
        let view = if global.json {
            status.json()?.to_string()
        } else {
            status.text()
        };
        let now = humantime::format_rfc3339_seconds(SystemTime::now());
        let frame = match (global.json, std::io::stdout().is_terminal()) {
            (false, true) => format!("{CLEAR_SCREEN}{now}\n{view}\n"),
            _ if view == last => String::new(),
            (true, _) => format!("{view}\n"),
            (false, false) => format!("{now}\n{view}\n\n"),
        };
        // The reader has gone.
        if std::io::stdout().write_all(frame.as_bytes()).is_err() {
            return Ok(Outcome::Holds);
        }
        last = view;
        tokio::time::sleep(Duration::from_secs(1)).await;
    }
}
