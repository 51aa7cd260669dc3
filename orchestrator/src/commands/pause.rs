//! `devral pause`.

use anyhow::Result;

use super::{Global, status};
use crate::outcome::Outcome;
use crate::store;

/// Turn automatic takeover off, for maintenance
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  devral pause && ./maintenance && devral resume")]
pub struct Args {}

pub async fn run(_: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    let _lock = project.lock().await?;
    status::print_store(&store::set_paused(&project, true).await?, global)
}
