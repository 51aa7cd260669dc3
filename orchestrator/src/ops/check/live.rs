//! Asks a running database for its limit, and for the address of each client.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use devral_budget::{Database, Kind, Number, Source};
use devral_cluster::api::POSTGRES_PORT;
use serde::Deserialize;

use crate::docker::engine::{Container, Engine, Part};

/// Stands for clients that are no container of the project. No service can have this name.
pub const OUTSIDE: &str = "(outside)";
const PATIENCE: Duration = Duration::from_secs(10);

/// Logs in as the image's superuser, so that no password leaves the container.
const PSQL: &str = r#"
export PGUSER="${POSTGRES_USER:-${PGUSER:-postgres}}" PGPASSWORD="${POSTGRES_PASSWORD:-${POSTGRESQL_PASSWORD:-$PGPASSWORD}}"
exec psql -XAtw -d postgres -c "$1""#;
const QUERY: &str = "
SELECT json_build_object(
    'limit', current_setting('max_connections')::int,
    'reserved', current_setting('superuser_reserved_connections')::int
        + coalesce(current_setting('reserved_connections', true)::int, 0),
    'clients', array(SELECT coalesce(host(client_addr), '127.0.0.1') FROM pg_stat_activity
        WHERE backend_type = 'client backend' AND pid <> pg_backend_pid()))";
/// Behind a gate, PostgreSQL sees only the gate's address. The gate's kernel knows the clients'.
const SOCKETS: &str = r#"echo "${DEVRAL_CLIENT_LIMIT:-$DEVRAL_CONNECTION_LIMIT}"; cat /proc/net/tcp /proc/net/tcp6 2>/dev/null; true"#;
const ESTABLISHED: &str = "01";

#[derive(Deserialize)]
struct Reading {
    limit: u64,
    reserved: u64,
    clients: Vec<IpAddr>,
}

/// Puts the real limit into `database`, and counts its open connections by service.
pub async fn inspect(
    database: &mut Database,
    engine: &Engine,
    running: &[Container],
) -> Result<BTreeMap<String, u64>> {
    let serves = |container: &&Container| match database.kind {
        Kind::Gate => container.is(Part::Gate),
        Kind::Postgres => container.service == database.service,
    };
    let servers: Vec<_> = running.iter().filter(serves).collect();
    ensure!(
        !servers.is_empty(),
        "it is not running; start it, or leave out --live"
    );
    let mut open = BTreeMap::new();
    for server in servers {
        let reading = read(database.kind, engine, server).await?;
        let real = |value| Number {
            value,
            source: Source::Derived("running"),
        };
        database.limit = Some(real(reading.limit));
        database.reserved = (reading.reserved > 0)
            .then(|| real(reading.reserved))
            .into_iter()
            .collect();
        for address in reading.clients {
            let owner = running.iter().find(|container| {
                container
                    .addresses
                    .values()
                    .any(|own| *own == address.to_canonical())
            });
            *open
                .entry(
                    owner
                        .map_or(OUTSIDE, |container| &container.service)
                        .to_owned(),
                )
                .or_default() += 1;
        }
    }
    Ok(open)
}

async fn read(kind: Kind, engine: &Engine, server: &Container) -> Result<Reading> {
    let script = if kind == Kind::Gate { SOCKETS } else { PSQL };
    let text = engine
        .exec_within(server, &["sh", "-c", script, "sh", QUERY], PATIENCE)
        .await?
        .checked()?;
    match kind {
        Kind::Postgres => Ok(serde_json::from_str(&text)?),
        Kind::Gate => Ok(Reading {
            limit: text
                .lines()
                .next()
                .and_then(|line| line.trim().parse().ok())
                .context("it has no DEVRAL_CONNECTION_LIMIT")?,
            reserved: 0,
            clients: text.lines().filter_map(client).collect(),
        }),
    }
}

/// The peer in a line of /proc/net/tcp, if it is connected to PostgreSQL's port here.
fn client(line: &str) -> Option<IpAddr> {
    let [_, local, peer, ESTABLISHED, ..] = line.split_whitespace().collect::<Vec<_>>()[..] else {
        return None;
    };
    let port = u16::from_str_radix(local.split_once(':')?.1, 16).ok()?;
    // An IPv6 socket shows an IPv4 peer in its last word.
    let words = peer.split_once(':')?.0;
    let word = u32::from_str_radix(words.get(words.len().checked_sub(8)?..)?, 16).ok()?;
    (port == POSTGRES_PORT).then(|| Ipv4Addr::from(word.to_le_bytes()).into())
}
