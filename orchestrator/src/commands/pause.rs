//! `devral pause`.

use anyhow::Result;

use super::{Global, status};
use crate::outcome::Outcome;
use crate::store;
use crate::swarm;

/// Turn automatic takeover off, for maintenance
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  devral pause && ./maintenance && devral resume")]
pub struct Args {}

pub async fn run(_: Args, global: &Global) -> Result<Outcome> {
    set_paused(true, global).await
}

pub(super) async fn set_paused(paused: bool, global: &Global) -> Result<Outcome> {
    if let Some(stack) = swarm::Stack::find(global).await? {
        let command: &str = if paused { "pause" } else { "resume" };
        return status::print_store(&stack.control(&[command]).await?, global);
    }
    let project = global.project().await?;
    let _lock = project.lock().await?;
    status::print_store(&store::set_paused(&project, paused).await?, global)
}
