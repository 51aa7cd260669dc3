//! One long-lived connection, and what its errors prove.

use std::time::Duration;

use devral_history::{Outcome, SERIALIZATION_FAILURE, SessionError, Value};
use futures_util::future::try_join_all;
use tokio_postgres::error::{DbError, Severity, SqlState};
use tokio_postgres::types::{ToSql, Type};
use tokio_postgres::{Config, Error, Row};

use super::super::connection::{Connection, is_refusal};
use super::super::{Setback, cause, sql};
use super::form::{GREETING, Protocol, Statement};

/// Before each statement of a transaction, so that takeovers also meet sessions idle inside one.
const THINKING: Duration = Duration::from_millis(5);

pub struct Client {
    connection: Connection,
    /// One for each of [`Statement::ALL`].
    prepared: Vec<tokio_postgres::Statement>,
    timeout: Duration,
}

/// Where an error came.
#[derive(Clone, Copy, PartialEq)]
enum Place {
    /// Outside a transaction, before anything was sent that could write.
    Before,
    /// A statement that commits by itself.
    Alone,
    /// Inside a transaction whose `COMMIT` is never sent.
    Inside,
    Commit,
}

pub struct Mishap {
    pub setback: Setback,
    pub error: SessionError,
}

impl Mishap {
    fn new(place: Place, sqlstate: Option<&str>, message: &str, cut: bool) -> Mishap {
        let could_commit: bool = matches!(place, Place::Alone | Place::Commit);
        let is_denied: bool =
            sqlstate.is_some_and(|code| code == SERIALIZATION_FAILURE || is_refusal(code));
        Mishap {
            setback: Setback {
                outcome: match could_commit && !is_denied {
                    true => Outcome::Unknown,
                    false => Outcome::Failed,
                },
                reason: sqlstate.map_or(message.to_owned(), |code| format!("{code}: {message}")),
            },
            error: SessionError {
                sqlstate: sqlstate.map(str::to_owned),
                in_transaction: matches!(place, Place::Inside | Place::Commit),
                cut,
            },
        }
    }

    fn of(place: Place, error: &Error) -> Mishap {
        let said: Option<&DbError> = error.as_db_error();
        let Some(said) = said else {
            return Mishap::new(place, None, &cause(error), true);
        };
        // The gate sends 08007 as a plain error, and closes just after it.
        let cut: bool = said.parsed_severity() != Some(Severity::Error)
            || *said.code() == SqlState::TRANSACTION_RESOLUTION_UNKNOWN;
        Mishap::new(place, Some(said.code().code()), said.message(), cut)
    }
}

impl Client {
    pub async fn open(config: &Config, timeout: Duration) -> Result<Client, Mishap> {
        let failure = |setback: Setback| Mishap::new(Place::Before, None, &setback.reason, false);
        let connection: Connection = Connection::open(config, timeout).await.map_err(failure)?;
        let prepare = async {
            connection.client.batch_execute(GREETING).await?;
            let texts = Statement::ALL.map(Statement::text);
            try_join_all(texts.map(|text| connection.client.prepare(text))).await
        };
        Ok(Client {
            prepared: bounded(timeout, Place::Before, prepare).await?,
            connection,
            timeout,
        })
    }

    /// Yields the first column of its rows.
    pub async fn alone(
        &self,
        protocol: Protocol,
        statement: Statement,
        value: &str,
    ) -> Result<Vec<String>, Mishap> {
        self.run(Place::Alone, protocol, statement, Some(value))
            .await
    }

    /// Inserts each row with a statement of its own. Yields what they returned.
    pub async fn transaction(
        &self,
        protocol: Protocol,
        rows: &[Value],
    ) -> Result<Vec<String>, Mishap> {
        let run = |place: Place, statement, value| self.run(place, protocol, statement, value);
        run(Place::Before, Statement::Begin, None).await?;
        let mut seen: Vec<String> = Vec::new();
        let inserts = [Statement::Insert, Statement::InsertReturning];
        for (row, insert) in rows.iter().zip(inserts.into_iter().cycle()) {
            tokio::time::sleep(THINKING).await;
            match run(Place::Inside, insert, Some(&row.0)).await {
                Ok(returned) => seen.extend(returned),
                Err(mishap) if mishap.error.cut => return Err(mishap),
                Err(mishap) => {
                    let ended = run(Place::Inside, Statement::Rollback, None).await;
                    return Err(ended.err().map_or(mishap, |mut worse| {
                        // Nothing else could end the transaction.
                        worse.error.cut = true;
                        worse
                    }));
                }
            }
        }
        tokio::time::sleep(THINKING).await;
        // A `COMMIT` that fails must leave the session idle, so no `ROLLBACK` follows it.
        run(Place::Commit, Statement::Commit, None).await?;
        Ok(seen)
    }

    async fn run(
        &self,
        place: Place,
        protocol: Protocol,
        statement: Statement,
        value: Option<&str>,
    ) -> Result<Vec<String>, Mishap> {
        let client: &tokio_postgres::Client = &self.connection.client;
        let parameters = value.iter().map(|value| value as &(dyn ToSql + Sync));
        let exchange = async {
            let rows: Vec<Row> = match protocol {
                Protocol::Simple => {
                    // Values are letters and digits.
                    let literal: String = format!("'{}'", value.unwrap_or_default());
                    let text: String = statement.text().replace("$1", &literal);
                    return Ok(sql::first_column(&client.simple_query(&text).await?));
                }
                Protocol::Extended => {
                    let typed: Vec<_> = parameters.map(|value| (value, Type::TEXT)).collect();
                    client.query_typed(statement.text(), &typed).await?
                }
                Protocol::Prepared => {
                    let named: &tokio_postgres::Statement = &self.prepared[statement as usize];
                    client.query(named, &Vec::from_iter(parameters)).await?
                }
            };
            rows.iter().map(|row| row.try_get(0)).collect()
        };
        let rows: Vec<String> = bounded(self.timeout, place, exchange).await?;
        if statement == Statement::InsertReturning && rows.len() != 1 {
            let message: String = format!("an INSERT of one row returned {}", rows.len());
            return Err(Mishap::new(place, None, &message, false));
        }
        Ok(rows)
    }
}

async fn bounded<T>(
    limit: Duration,
    place: Place,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Mishap> {
    match tokio::time::timeout(limit, work).await {
        Ok(result) => result.map_err(|error| Mishap::of(place, &error)),
        Err(_) => Err(Mishap::new(place, None, "timed out", true)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_outcome_is_unknown_only_if_a_commit_was_asked_for_and_not_denied() {
        use Outcome::{Failed, Unknown};
        for (place, sqlstate, outcome, in_transaction) in [
            (Place::Before, None, Failed, false),
            (Place::Alone, Some("40001"), Failed, false),
            (Place::Alone, Some("08007"), Unknown, false),
            (Place::Alone, Some("57P01"), Unknown, false),
            (Place::Inside, Some("08007"), Failed, true),
            (Place::Commit, Some("40001"), Failed, true),
            (Place::Commit, None, Unknown, true),
        ] {
            let mishap = Mishap::new(place, sqlstate, "", false);
            assert_eq!(mishap.setback.outcome, outcome, "{sqlstate:?}");
            assert_eq!(mishap.error.in_transaction, in_transaction);
        }
    }
}
