//! `devral roll`.

use anyhow::{Result, bail};
use devral_cluster::NodeName;
use devral_cluster::api::{ClusterStatus, Role};
use serde_json::json;

use super::scale::{self, Options};
use super::{Global, status};
use crate::docker::Deployment;
use crate::docker::engine::{Container, Part, label};
use crate::docker::project::Project;
use crate::interrupt::Interrupt;
use crate::ops::store::{self, roll::Step};
use crate::outcome::{Outcome, failure};
use crate::output::{self, Progress};

/// Replace a service's containers one at a time, picking up new images and settings
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  docker compose build web && devral roll web    Deploy a new image
  devral roll replica --stop-first               When one more replica would not fit the limit
  devral roll store                              The standbys, a switchover, then the old primary")]
pub struct Args {
    /// A service, or `store` for all the store's nodes
    service: String,
    #[command(flatten)]
    options: Options,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    if args.service == "store" && !project.playing(&[Part::Store]).await?.is_empty() {
        return roll_store(&project, args.options, global).await;
    }
    let request = scale::request(args.service, None, args.options);
    scale::change(&Deployment::Compose(project), &request, global).await
}

async fn roll_store(project: &Project, options: Options, global: &Global) -> Result<Outcome> {
    if options.fit
        || options.stop_first
        || options.pool.is_some()
        || options.cpus.is_some()
        || options.memory.is_some()
    {
        bail!(
            "`roll store` takes only --force, --dry-run and --timeout; set anything else in the Compose files first"
        );
    }
    let _lock = if options.dry_run {
        None
    } else {
        Some(project.lock().await?)
    };
    let before: ClusterStatus = store::status(project).await?;
    let nodes: Vec<Container> = store::nodes(project).await?;
    let steps: Vec<Step> =
        store::roll::plan_for(&before, &nodes, options.force).map_err(failure)?;
    let serving: Vec<NodeName> = (before.nodes.iter())
        .filter(|node| matches!(node.role, Role::Primary | Role::Standby))
        .map(|node| node.name.clone())
        .collect();
    let mut warnings: Vec<String> = store::slots::warnings(&project.engine, &nodes, &serving).await;
    warnings.extend(store::password::warning(project).await?);
    output::warn(&warnings);
    if options.dry_run {
        let lines: Vec<_> = steps
            .iter()
            .enumerate()
            .map(|(index, step)| format!("{}. {step}", index + 1))
            .collect();
        match global.json {
            true => output::print_json(
                &json!({ "dry_run": true, "steps": steps, "warnings": warnings }),
            )?,
            false => output::print(lines.join("\n"))?,
        }
        return Ok(Outcome::Holds);
    }
    store::roll::run(
        project,
        &steps,
        options.timeout,
        &Progress::stderr(),
        &Interrupt::listen()?,
    )
    .await?;
    let image = store::primary(project).await?.image_id;
    for gate in project.playing(&[Part::Gate]).await? {
        let hash = project.compose.config_hash(&gate.service).await?;
        if gate.label(label::CONFIG_HASH) != Some(&hash) || gate.image_id != image {
            eprintln!(
                "note: the gate still has its old image or settings; `docker compose up -d {}` restarts it",
                gate.service
            );
        }
    }
    status::print_store(&store::status(project).await?, global)
}
