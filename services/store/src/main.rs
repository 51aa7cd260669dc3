//! The cluster manager, which supervises PostgreSQL and an etcd member.

mod brain;
mod client;
mod config;
mod control;
mod disk;
mod drain;
mod etcd;
mod files;
mod manager;
mod metrics;
mod parameters;
mod postgres;
mod processes;
mod secrets;
mod state;
mod watchers;

use clap::Parser;
use devral_cluster::api::Request;
use devral_link::control::Command;

/// Runs a store node. The subcommands work from any store node's or gate's container.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
}

async fn run(command: Option<Command>) -> anyhow::Result<()> {
    match command {
        None => manager::run().await,
        Some(Command::Status) => client::status().await,
        Some(Command::Switchover { node }) => client::switchover(node).await,
        Some(Command::Pause) => client::send(Request::Pause).await,
        Some(Command::Resume) => client::send(Request::Resume).await,
        Some(Command::Reinit { node }) => client::reinit(node).await,
        Some(Command::Url) => client::url(),
        Some(Command::Recover) => state::mark_survivor(),
        Some(Command::Probe { path }) => devral_service::admin::probe(&path).await,
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let result: anyhow::Result<()> = run(Arguments::parse().command).await;
    if let Err(error) = &result {
        eprintln!("{error:#}");
    }
    // Returning would wait for any lookup of a dead node's name that is still blocked.
    std::process::exit(i32::from(result.is_err()));
}

#[cfg(test)]
mod tests {
    use super::*;
    use clap::CommandFactory;

    #[test]
    fn each_command_is_parsed_from_the_line_that_release_0_1_takes() {
        for line in [
            "devral-store status",
            "devral-store switchover",
            "devral-store switchover store-2",
            "devral-store pause",
            "devral-store resume",
            "devral-store reinit store-2",
            "devral-store url",
            "devral-store recover",
            "devral-store probe /readyz",
        ] {
            let parsed = Arguments::try_parse_from(line.split(' ')).unwrap();
            assert_eq!(parsed.command.unwrap().line().join(" "), line);
        }
    }

    #[test]
    fn the_help_opens_with_what_the_program_does() {
        let help: String = Arguments::command().render_long_help().to_string();
        assert!(help.starts_with("Runs a store node."), "{help}");
    }
}
