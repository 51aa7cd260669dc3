//! `devral partition`

use std::num::NonZeroU32;

use anyhow::{Context, Result, ensure};
use serde_json::json;

use super::Global;
use crate::engine::Container;
use crate::faults::{Cut, Network, Percent, Toolbox, targets};
use crate::interrupt::Interrupt;
use crate::outcome::Outcome;
use crate::output;
use crate::project::Project;

/// Cut the network between groups of a project's containers, until `devral heal`
#[derive(Debug, clap::Args)]
#[command(after_help = "\
Examples:
  devral partition primary                     Cut the primary off from the rest of the project
  devral partition store-1 store-2,store-3     Two groups; the gate still reaches both
  devral partition web db --loss 20 --for 30s  Lose packets for a while, then heal
  devral partition standby --kbit 500          Cap what a standby can send")]
pub struct Args {
    /// Services, SERVICE#NUMBER, primary, standby, standbys or nodes, with commas within a group
    #[arg(value_name = "GROUP", required = true)]
    groups: Vec<String>,
    /// Drop only packets from the first group to the others
    #[arg(long)]
    one_way: bool,
    /// Drop only packets to or from this port
    #[arg(long = "port", value_name = "PORT")]
    ports: Vec<u16>,
    /// Drop only this share of the packets
    #[arg(long, value_name = "PERCENT")]
    loss: Option<Percent>,
    /// Cut nothing, and cap what each container of the groups sends, in kilobits a second
    #[arg(long, value_name = "RATE", conflicts_with_all = ["one_way", "ports", "loss"])]
    kbit: Option<NonZeroU32>,
    /// Stay, restore the cut in containers that restart, and heal after this time or on Ctrl-C
    #[arg(long = "for", value_name = "TIME")]
    time: Option<humantime::Duration>,
}

pub async fn run(args: Args, global: &Global) -> Result<Outcome> {
    let project = global.project().await?;
    let _lock = project.lock().await?;
    let all = project.containers().await?;
    let groups = resolve(&args, &project, &all).await?;
    let names =
        |group: &Vec<Container>| Vec::from_iter(group.iter().map(|c| targets::name_of(c, &all)));
    let names: Vec<_> = groups.iter().map(names).collect();
    let shown = Vec::from_iter(names.iter().map(|group| group.join(","))).join(" / ");
    Toolbox::prepare(&project.engine).await?;

    let (interrupt, network) = (Interrupt::listen()?, Network::new(&project));
    let mut result = inflict(&args, &network, groups).await;
    if let (Ok(()), Some(time)) = (&result, args.time) {
        eprintln!("In force for {time}: {shown}");
        let hold = async {
            tokio::time::timeout(time.into(), network.guard())
                .await
                .ok()
                .transpose()
        };
        result = interrupt.or(hold).await.map(drop);
    }
    let result = result.and(interrupt.or(async { Ok(()) }).await);
    if result.is_err() || args.time.is_some() {
        let healed = network
            .heal()
            .await
            .and(Toolbox::new(&project).clear().await);
        healed.context("cannot heal; try `devral heal`")?;
    }
    result?;
    match (global.json, args.time) {
        (true, _) => output::print_json(&json!({"groups": names, "healed": args.time.is_some()})),
        (false, Some(_)) => output::print("Healed."),
        (false, None) => output::print(format!("In force until `devral heal`: {shown}")),
    }?;
    Ok(Outcome::Holds)
}

/// A lone group is set against the rest of the project.
async fn resolve(args: &Args, project: &Project, all: &[Container]) -> Result<Vec<Vec<Container>>> {
    let mut words = args.groups.iter().flat_map(|group| group.split(','));
    let status = match words.any(|word| targets::needs_status(word.trim(), all)) {
        true => Some(crate::store::status(project).await?),
        false => None,
    };
    let mut groups = Vec::new();
    for group in &args.groups {
        let members = group
            .split(',')
            .map(|word| targets::select(word.trim(), all, status.as_ref()));
        groups.push(members.collect::<Result<Vec<_>>>()?.concat());
    }
    if let ([only], None) = (&groups[..], args.kbit) {
        let rest: Vec<_> = all.iter().filter(|c| !only.contains(c)).cloned().collect();
        ensure!(
            !rest.is_empty(),
            "one group holds every container, so there is nothing to cut"
        );
        groups.push(rest);
    }
    Ok(groups)
}

async fn inflict(args: &Args, network: &Network, groups: Vec<Vec<Container>>) -> Result<()> {
    if let Some(kbit) = args.kbit {
        return network.throttle(&groups.concat(), kbit).await;
    }
    let first = Cut::between(&groups[0], &groups[1..].concat());
    let mut cuts = Cut::partition(groups)?;
    if args.one_way {
        cuts = vec![first];
    }
    for cut in &mut cuts {
        cut.one_way = args.one_way;
        cut.ports.clone_from(&args.ports);
        cut.share = args.loss.unwrap_or(Percent::ALL);
    }
    network.cut(cuts).await?;
    network.reinforce().await
}
