//! `devral url`.

use anyhow::{Result, anyhow};
use devral_cluster::api::POSTGRES_PORT;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::json;

use super::Global;
use crate::docker::engine::{Container, Part};
use crate::ops::store;
use crate::outcome::Outcome;
use crate::output;

const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Print the app's PostgreSQL URL, password included
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  psql \"$(devral url)\"      From this machine, through the gate's published port
  devral url --internal    As the project's containers use it
  devral url --user shop --database reports")]
pub struct Args {
    /// Name the gate as the project's containers know it
    #[arg(long)]
    internal: bool,
    #[arg(long, short, default_value = "app", value_name = "NAME")]
    database: String,
    /// The role. devral knows only the password of app, so any other's URL has none
    #[arg(long, short = 'U', default_value = "app", value_name = "ROLE")]
    user: String,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    let mut url = store::url(&project).await?;
    let escaped = |name: &str| utf8_percent_encode(name, RESERVED).to_string();
    url.set_path(&escaped(&args.database));
    // After `adopt`, the gate has the old database's name.
    let gate: Option<Container> = project.playing(&[Part::Gate]).await?.pop();
    let gate: &str = gate.as_ref().map_or("gate", |gate| &gate.service);
    let mut changed: Result<(), ()> = url.set_host(Some(gate)).map_err(drop);
    if args.user != "app" {
        changed = (changed.and(url.set_username(&escaped(&args.user)))).and(url.set_password(None));
    }
    if !args.internal {
        let gate = project.published(gate, POSTGRES_PORT).await?;
        changed = (changed.and(url.set_ip_host(gate.ip()))).and(url.set_port(Some(gate.port())));
    }
    changed.map_err(|()| anyhow!("the store's URL has no host"))?;
    match global.json {
        true => output::print_json(&json!({ "url": url.as_str() }))?,
        false => output::print(url)?,
    }
    Ok(Outcome::Holds)
}
