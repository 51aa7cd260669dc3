//! One PostgreSQL connection. Dropping it closes the socket and never cancels: a stock
//! PostgreSQL reports a commit that is cancelled while it waits for a standby as a success.

use std::time::Duration;

use tokio::task::JoinSet;
use tokio_postgres::{Client, Config, NoTls};

use super::{Database, Setback, cause};

/// SQLSTATE classes that roll the statement back: bad data, constraints, a read-only node, and
/// syntax or rights.
const REFUSALS: [&str; 4] = ["22", "23", "25", "42"];

pub struct Connection {
    pub client: Client,
    _socket: JoinSet<Result<(), tokio_postgres::Error>>,
}

impl Connection {
    pub async fn open(config: &Config, limit: Duration) -> Result<Connection, Setback> {
        let (client, connection) = within(limit, config.connect(NoTls))
            .await
            .map_err(Setback::failed)?;
        let mut socket = JoinSet::new();
        socket.spawn(connection);
        Ok(Connection {
            client,
            _socket: socket,
        })
    }
}

pub fn is_refusal(sqlstate: &str) -> bool {
    REFUSALS.iter().any(|class| sqlstate.starts_with(class))
}

pub async fn within<T>(
    limit: Duration,
    work: impl Future<Output = Result<T, tokio_postgres::Error>>,
) -> Result<T, Setback> {
    let result = tokio::time::timeout(limit, work)
        .await
        .map_err(|_| Setback::unknown("timed out"))?;
    result.map_err(|error| match error.as_db_error() {
        Some(said) if is_refusal(said.code().code()) => Setback::failed(said.message()),
        Some(said) => Setback::unknown(said.message()),
        None => Setback::unknown(cause(&error)),
    })
}

impl Database {
    pub(super) fn config(&self) -> Config {
        let mut config = Config::new();
        let address = self.endpoint.0;
        config.hostaddr(address.ip()).port(address.port());
        config
            .user(&self.user)
            .password(&self.password)
            .dbname(&self.name);
        config
    }
}
