//! `devral status`.

use std::io::{IsTerminal, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use devral_cluster::api::ClusterStatus;

use super::Global;
use crate::docker::Deployment;
use crate::interrupt::Interrupt;
use crate::ops::status::{self, site::Site};
use crate::outcome::Outcome;
use crate::output;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[J";

/// Show the store's roles, term, lag and quorum, the replicas, and the gate's clients
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral status --watch
  devral status --json | jq -r .primary

It exits with 1 while the store has no primary, or the site is down: its
distributor is not running, or has no ready replica.")]
pub struct Args {
    /// Keep looking until Ctrl-C. A pipe gets each change
    #[arg(long, short)]
    watch: bool,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let deployment = global.deployment().await?;
    if args.watch {
        let interrupt = Interrupt::listen()?;
        return tokio::select! {
            () = interrupt.wait() => Ok(Outcome::Holds),
            ended = watch(&deployment, global) => ended,
        };
    }
    let View { holds, json, text } = view(&deployment).await?;
    match global.json {
        true => output::print_json(&json)?,
        false => output::print(text)?,
    }
    Ok(Outcome::holds_if(holds))
}

struct View {
    holds: bool,
    json: serde_json::Value,
    text: String,
}

async fn view(deployment: &Deployment) -> Result<View> {
    let (status, gates, site) = tokio::try_join!(
        deployment.status(),
        deployment.gates(),
        Site::of(deployment)
    )?;
    let (mut json, mut text) = (status.json()?, status.text());
    json["gates"] = serde_json::to_value(&gates)?;
    text.extend(gates.iter().map(|gate| format!("\n\n{gate}")));
    json["site"] = site.as_ref().map(Site::json).into();
    let outage: Option<Site> = site.filter(|site| *site != Site::Up);
    text.extend(outage.iter().map(|outage| format!("\n\n{outage}")));
    Ok(View {
        holds: status.holds() && outage.is_none(),
        json,
        text,
    })
}

/// How the commands that steer the store end.
pub fn print_store(store: &ClusterStatus, global: &Global) -> Result<Outcome> {
    match global.json {
        true => output::print_json(store)?,
        false => output::print(status::store_text(store))?,
    }
    Ok(Outcome::Holds)
}

async fn watch(deployment: &Deployment, global: &Global) -> Result<Outcome> {
    let mut last = String::new();
    loop {
        let View { json, text, .. } = view(deployment).await?;
        let view = if global.json { json.to_string() } else { text };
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
