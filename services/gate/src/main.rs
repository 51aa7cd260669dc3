//! `devral-gate`, and `devral-gate probe PATH` for health checks.

use std::{io::ErrorKind, pin::pin, process::ExitCode, time::Duration};

use anyhow::{Context, bail};
use devral_cluster::api::POSTGRES_PORT;
use devral_gate::{Config, Gate, Identity};
use devral_service::{Settings, admin, http, logging, shutdown};

const TOKEN_FILE: &str = "/run/devral/store/control-token";
const IDENTITY_FILE: &str = "/var/lib/devral/gate.json";

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    match run(&arguments).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("devral-gate: {error:#}");
            ExitCode::FAILURE
        }
    }
}

async fn run(arguments: &[String]) -> anyhow::Result<()> {
    match arguments {
        [] => {}
        [command, path] if command == "probe" => return admin::probe(path).await,
        _ => bail!("usage: devral-gate [probe PATH]; its settings are DEVRAL_* variables"),
    }
    logging::init();
    let mut shutdown = pin!(shutdown::signal());
    let config = Config::read(Settings::from_env())?;
    let identity = Identity::open(IDENTITY_FILE)?;
    http::raise_file_limit()?;
    let (clients, operators) = (http::bind(POSTGRES_PORT)?, http::bind(admin::PORT)?);
    let gate = tokio::select! {
        token = token() => Gate::new(config, &token?),
        () = &mut shutdown => return Ok(()),
    };
    tokio::spawn(admin::serve(operators, gate.clone()));
    tokio::spawn(devral_gate::follow(gate.clone(), identity));
    devral_gate::serve(clients, gate, shutdown).await;
    Ok(())
}

/// On a stack's first start the store nodes may not have written it yet.
async fn token() -> anyhow::Result<String> {
    let mut said = false;
    loop {
        match std::fs::read_to_string(TOKEN_FILE) {
            Err(error) if error.kind() == ErrorKind::NotFound => {}
            read => return read.with_context(|| format!("cannot read {TOKEN_FILE}")),
        }
        if !std::mem::replace(&mut said, true) {
            tracing::info!("waiting for a store node to write {TOKEN_FILE}");
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}
