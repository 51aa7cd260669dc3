//! The cluster manager, which supervises PostgreSQL and an etcd member.

mod archive;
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
use config::Config;
use devral_cluster::api::Request;
use devral_link::control::Command;
use devral_service::Settings;
use std::time::Duration;

/// Runs a store node. The subcommands work from any store node's or gate's container.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    #[command(flatten)]
    Control(Command),
    /// Set a role's password from standard input (in the primary)
    Password {
        /// How long gates still accept the old one
        #[arg(long, value_parser = humantime::parse_duration)]
        keep_old: Duration,
        role: String,
    },
    /// Have the nodes forget an archive that has been removed (in a node)
    ForgetArchive,
}

async fn run(command: Option<Subcommand>) -> anyhow::Result<()> {
    match command {
        None => manager::run().await,
        Some(Subcommand::Control(command)) => control(command).await,
        Some(Subcommand::Password { keep_old, role }) => {
            let config: Config = Config::read(Settings::from_env())?;
            let password: String = std::io::read_to_string(std::io::stdin())?;
            let is_stale = postgres::change_password(&config, &role, &password, keep_old).await?;
            println!("{}", serde_json::json!({ "setting_is_stale": is_stale }));
            Ok(())
        }
        Some(Subcommand::ForgetArchive) => client::forget_archive().await,
    }
}

async fn control(command: Command) -> anyhow::Result<()> {
    match command {
        Command::Status => client::status().await,
        Command::Switchover { node } => client::switchover(node).await,
        Command::Pause => client::send(Request::Pause).await,
        Command::Resume => client::send(Request::Resume).await,
        Command::Reinit { node } => client::reinit(node).await,
        Command::Url => client::url(),
        Command::Recover => state::mark_survivor(),
        Command::Probe { path } => devral_service::admin::probe(&path).await,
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
            let Some(Subcommand::Control(command)) = parsed.command else {
                panic!("{line}");
            };
            assert_eq!(command.line().join(" "), line);
        }
    }

    #[test]
    fn the_help_opens_with_what_the_program_does() {
        let help: String = Arguments::command().render_long_help().to_string();
        assert!(help.starts_with("Runs a store node."), "{help}");
    }
}
