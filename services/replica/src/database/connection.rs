//! One open connection, with its statements prepared.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;

use tokio::task::JoinSet;
use tokio_postgres::error::Severity;
use tokio_postgres::{AsyncMessage, Client};

use super::failure::{ConnectError, Failure, describe};
use super::{Database, statements::Statements};
use crate::loan::{Operation, Outcome};

/// Long, because a gate holds a new connection until there is a primary.
const LOGIN_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Connection {
    client: Client,
    statements: Statements,
    warned: Arc<AtomicBool>,
    /// The one task that owns the socket. Dropping it closes that, and cancels nothing.
    driver: JoinSet<()>,
}

impl Connection {
    pub async fn open(database: &Database) -> Result<Self, ConnectError> {
        let opened = tokio::time::timeout(LOGIN_TIMEOUT, Self::log_in(database)).await;
        Ok(opened.map_err(|_| ConnectError {
            reason: format!("no answer in {LOGIN_TIMEOUT:?}"),
            refused: false,
        })??)
    }

    async fn log_in(database: &Database) -> Result<Self, tokio_postgres::Error> {
        let (client, mut socket) = database.config.connect(database.tls.clone()).await?;
        let warned = Arc::new(AtomicBool::new(false));
        let (mut driver, warning) = (JoinSet::new(), warned.clone());
        driver.spawn(async move {
            while let Some(Ok(message)) = poll_fn(|cx| socket.poll_message(cx)).await {
                if let AsyncMessage::Notice(notice) = message
                    && notice.parsed_severity() == Some(Severity::Warning)
                {
                    tracing::warn!("the database warns: {}", notice.message());
                    warning.store(true, SeqCst);
                }
            }
        });
        Ok(Self {
            statements: Statements::prepare(&client).await?,
            client,
            warned,
            driver,
        })
    }

    /// A commit whose wait for a standby is cancelled reports success, with a warning. That has no
    /// SQLSTATE of its own and its text is translated, so any warning puts the outcome in doubt.
    pub async fn run(&self, operation: &Operation) -> Result<Outcome, Failure> {
        self.warned.store(false, SeqCst);
        match self.statements.run(&self.client, operation).await {
            Ok(_) if self.warned.load(SeqCst) => Err(Failure::Doubtful),
            Ok(outcome) => Ok(outcome),
            Err(error) => {
                let failure = Failure::of(&error);
                tracing::warn!("{failure:?}: {}", describe(error));
                Err(failure)
            }
        }
    }

    /// Resolves when the server or the network closes the connection.
    pub async fn closed(&mut self) {
        self.driver.join_next().await;
    }
}
