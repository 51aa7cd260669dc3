//! The archiver, which keeps the store's WAL and base backups in a pgBackRest repository.
//!
//! It runs in a container of its own and takes what it needs from the nodes. So it alone has the
//! repository's credentials and a way out, and nothing that befalls it can stop PostgreSQL.

mod archiver;
mod backup;
mod catalog;
mod config;
mod desk;
mod feed;
mod program;
mod repository;
mod room;
mod rounds;
mod scratch;
mod store;
mod verify;
mod wal;

use anyhow::Context;
use archiver::Archiver;
use catalog::Catalog;
use clap::Parser;
use config::Config;
use devral_cluster::archive::Place;
use devral_service::{Settings, admin, http, logging, shutdown};
use repository::Repository;
use std::{os::unix::process::CommandExt, rc::Rc};
use tokio::{process::Command, task::LocalSet};

/// Runs the archiver. `devral archive` and `devral restore --to` are the way to use it.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    #[command(subcommand)]
    command: Option<Subcommand>,
}

#[derive(clap::Subcommand)]
enum Subcommand {
    /// Pass a request from standard input to the running archiver
    Ask,
    /// Stand in for ssh, as pgBackRest's way to the primary
    Tunnel {
        #[arg(last = true)]
        ssh_arguments: Vec<String>,
    },
    /// Run pgBackRest with the repository's address and credentials
    Pgbackrest {
        /// A folder of the repository. Without one, only the commands repo-* work
        #[arg(long)]
        place: Option<String>,
        #[arg(last = true)]
        arguments: Vec<String>,
    },
    /// Print a page of the admin port, and fail unless it is 200
    Probe { path: String },
}

async fn serve() -> anyhow::Result<()> {
    let stop = shutdown::signal();
    logging::init();
    let config: Config = Config::read(Settings::from_env())?;
    store::await_secrets().await;
    let archiver: Rc<Archiver> = Rc::new(Archiver::new(config)?);
    tracing::info!("the repository is {}", archiver.config.location);
    tokio::select! {
        () = stop => Ok(()),
        () = admin::serve(http::bind(admin::PORT)?, archiver.readiness()) => Ok(()),
        () = rounds::run(&archiver) => Ok(()),
        failed = desk::serve(archiver.clone()) => failed,
    }
}

async fn by_hand(folder: Option<String>, arguments: &[String]) -> anyhow::Result<()> {
    let config: Rc<Config> = Rc::new(Config::read(Settings::from_env())?);
    let place: Option<Place> = match folder {
        Some(folder) => {
            let places: Vec<Place> = Catalog::new(Repository(config.clone())).read().await?;
            let place = places.into_iter().find(|place| place.name == folder);
            Some(place.context("there is no such folder; `devral archive --json` names them")?)
        }
        None => None,
    };
    let mut command = Command::new("pgbackrest");
    Repository(config).lend(place.as_ref(), command.args(arguments))?;
    Err(command.as_std_mut().exec()).context("cannot run pgbackrest")
}

async fn run(command: Option<Subcommand>) -> anyhow::Result<()> {
    match command {
        None => LocalSet::new().run_until(serve()).await,
        Some(Subcommand::Ask) => desk::ask().await,
        Some(Subcommand::Tunnel { ssh_arguments }) => {
            store::tunnel(&Config::read(Settings::from_env())?, &ssh_arguments).await
        }
        Some(Subcommand::Pgbackrest { place, arguments }) => by_hand(place, &arguments).await,
        Some(Subcommand::Probe { path }) => admin::probe(&path).await,
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let Err(error) = run(Arguments::parse().command).await else {
        // Returning would wait for a read of standard input, or for a lookup.
        std::process::exit(0);
    };
    eprintln!("{error:#}");
    std::process::exit(1);
}
