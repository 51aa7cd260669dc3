use std::pin::pin;
use std::time::Instant;

use clap::{Parser, Subcommand};
use devral_replica::Config;
use devral_service::{Settings, admin, http, logging, shutdown};

/// Serves the loan API. Settings come from the environment.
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
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> anyhow::Result<()> {
    let started = Instant::now();
    let command = Arguments::parse().command;
    let config = Config::read(Settings::from_env())?;
    if let Some(Command::Probe { path }) = command {
        return admin::probe_on(config.admin_port, &path).await;
    }
    let mut shutdown = pin!(shutdown::signal());
    logging::init();
    http::raise_file_limit()?;
    if !config.start_delay.is_zero() {
        tokio::select! {
            () = tokio::time::sleep(config.start_delay) => {}
            () = &mut shutdown => return Ok(()),
        }
    }
    let (public, admin) = (http::bind(config.port)?, http::bind(config.admin_port)?);
    tracing::info!(
        "listening on {}, admin on {}",
        public.local_addr()?,
        admin.local_addr()?
    );
    devral_replica::serve(config, started, public, admin, shutdown).await;
    // Dropping the runtime would wait for any name lookup that is still blocked.
    std::process::exit(0)
}
