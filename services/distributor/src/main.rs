use clap::{Parser, Subcommand};
use devral_distributor::{Action, Config, Target};
use devral_service::{Settings, admin, http, logging, shutdown};

/// Spreads HTTP requests over the replicas that can do work. Settings come from the environment.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// With none, serve.
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Exit 0 if PATH on the admin port answers 200
    Probe { path: String },
    /// Stop choosing a replica (IP or IP:PORT), and wait for its requests to finish
    Drain { address: Target },
    /// Choose a drained replica again
    Undrain { address: Target },
    /// Wait until a replica is ready and in rotation
    Await { address: Target },
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let command = Arguments::parse().command;
    let config = || Config::read(Settings::from_env());
    let (action, target) = match command {
        None => return serve(config()?).await,
        Some(Command::Probe { path }) => return admin::probe_on(config()?.admin_port, &path).await,
        Some(Command::Drain { address }) => (Action::Drain, address),
        Some(Command::Undrain { address }) => (Action::Undrain, address),
        Some(Command::Await { address }) => (Action::Await, address),
    };
    print!("{}", action.request(config()?.local_admin(), target).await?);
    Ok(())
}

async fn serve(config: Config) -> anyhow::Result<()> {
    let shutdown = shutdown::signal();
    logging::init();
    http::raise_file_limit()?;
    let (public, admin) = (http::bind(config.port)?, http::bind(config.admin_port)?);
    tracing::info!(
        "listening on {}, admin on {}",
        public.local_addr()?,
        admin.local_addr()?
    );
    // Spawned, because waking the runtime's main future costs more than waking a task.
    tokio::spawn(devral_distributor::serve(config, public, admin, shutdown)).await?;
    // Dropping the runtime would wait for any name lookup that is still blocked.
    std::process::exit(0)
}
