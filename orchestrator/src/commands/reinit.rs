//! `devral reinit`.

use anyhow::Result;
use devral_cluster::NodeName;

use super::{Global, status};
use crate::outcome::Outcome;
use crate::output::Progress;
use crate::store;
use crate::swarm;

/// Replace a standby's data with a new copy of the primary's
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Example:
  devral reinit store-3")]
pub struct Args {
    /// The node to rebuild. The primary is refused
    node: NodeName,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    if let Some(stack) = swarm::Stack::find(global).await? {
        return status::print_store(
            &stack.control(&["reinit", args.node.as_str()]).await?,
            global,
        );
    }
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let progress = Progress::stderr();
    progress.step(format!("copy the primary's data to {}", args.node));
    let status = store::reinit(&project, &args.node).await?;
    progress.clear();
    status::print_store(&status, global)
}
