//! Single-statement writes to any PostgreSQL.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use devral_history::{Action, Row, Value};
use tokio_postgres::config::SslMode;
use tokio_postgres::types::Type;
use tokio_postgres::{Config, SimpleQueryMessage};

use super::connection::{Connection, within};
use super::{Performed, Setback, Spec, Targets, UniqueValues, cause, retry};

const SETUP: &str = "CREATE TABLE IF NOT EXISTS devral_drill (value text NOT NULL)";
const WRITE: &str = "INSERT INTO devral_drill VALUES ($1)";
pub const READ_BACK: &str = "SELECT value FROM devral_drill";
/// For each host of a URL that states none, so that a dead host does not hide the next.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);

pub struct Statements {
    config: Config,
    timeout: Duration,
    write: String,
    read_back: String,
    values: UniqueValues,
    idle: Mutex<Vec<Connection>>,
}

pub fn validate(spec: &Spec) -> Result<()> {
    spec.url.as_deref().map(parse).transpose()?;
    ensure!(
        spec.write.is_some() == spec.read_back.is_some(),
        "`write` and `read_back` go together: one stores $1, the other selects all that was stored"
    );
    ensure!(
        spec.write.as_ref().is_none_or(|write| write.contains("$1")),
        "`write` must store $1, the value of each write"
    );
    Ok(())
}

fn parse(url: &str) -> Result<Config> {
    let config: Config = url
        .parse()
        .map_err(|error| anyhow!("`url` is no PostgreSQL URL: {}", cause(&error)))?;
    ensure!(
        config.get_ssl_mode() != SslMode::Require,
        "this workload does not speak TLS; remove sslmode=require from `url`"
    );
    Ok(config)
}

/// The workload's `url`, or else the stack's gate.
pub fn config(spec: &Spec, targets: &Targets) -> Result<Config> {
    let mut config: Config = match (&spec.url, &targets.database) {
        (Some(url), _) => parse(url)?,
        (None, database) => database
            .as_ref()
            .context("the stack has no gate, so this workload needs a `url`")?
            .config(),
    };
    if config.get_connect_timeout().is_none() {
        config.connect_timeout(CONNECT_TIMEOUT);
    }
    Ok(config)
}

/// The first column of a query on a new connection. It may keep failing for `patience`.
pub async fn select(
    config: &Config,
    query: &str,
    timeout: Duration,
    patience: Duration,
) -> Result<Vec<String>, Setback> {
    let attempt = || async {
        let connection: Connection = Connection::open(config, timeout).await?;
        within(timeout.max(patience), connection.client.simple_query(query)).await
    };
    Ok(first_column(&retry(patience, attempt).await?))
}

pub fn first_column(messages: &[SimpleQueryMessage]) -> Vec<String> {
    let texts = messages.iter().filter_map(|message| match message {
        SimpleQueryMessage::Row(row) => row.try_get(0).ok()?,
        _ => None,
    });
    texts.map(str::to_owned).collect()
}

impl Statements {
    pub async fn set_up(spec: &Spec, targets: &Targets) -> Result<Statements> {
        let config: Config = config(spec, targets)?;
        let connection = Connection::open(&config, spec.timeout())
            .await
            .context("the sql workload cannot connect")?;
        if let Some(setup) = spec
            .setup
            .as_deref()
            .or(spec.write.is_none().then_some(SETUP))
        {
            within(spec.timeout(), connection.client.batch_execute(setup))
                .await
                .context("the sql workload's `setup` failed")?;
        }
        Ok(Statements {
            config,
            timeout: spec.timeout(),
            write: spec.write.as_deref().unwrap_or(WRITE).to_owned(),
            read_back: spec.read_back.as_deref().unwrap_or(READ_BACK).to_owned(),
            values: UniqueValues::new(),
            idle: Mutex::new(vec![connection]),
        })
    }

    pub async fn perform(&self, number: u64) -> Performed {
        let value = self.values.nth(number);
        let result = self.store(&value).await;
        (
            Action::Write {
                value: Value(value),
                book: None,
            },
            result,
        )
    }

    /// A connection that met an error is dropped, so that the next one looks for the primary again.
    async fn store(&self, value: &str) -> Result<(), Setback> {
        let kept = self
            .idle()
            .pop()
            .filter(|connection| !connection.client.is_closed());
        let connection = match kept {
            Some(connection) => connection,
            None => Connection::open(&self.config, self.timeout).await?,
        };
        within(
            self.timeout,
            connection
                .client
                .query_typed(&self.write, &[(&value, Type::TEXT)]),
        )
        .await?;
        self.idle().push(connection);
        Ok(())
    }

    pub async fn read_back(&self, patience: Duration) -> Result<Vec<Row>> {
        self.idle().clear();
        let texts: Vec<String> =
            select(&self.config, &self.read_back, self.timeout, patience).await?;
        let own = texts
            .iter()
            .filter_map(|text| self.values.within(text).next());
        Ok(own.map(|value| Value(value.to_owned()).into()).collect())
    }

    fn idle(&self) -> MutexGuard<'_, Vec<Connection>> {
        self.idle.lock().unwrap_or_else(PoisonError::into_inner)
    }
}
