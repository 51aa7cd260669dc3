//! What an error from PostgreSQL leaves known.

use tokio_postgres::Error;
use tokio_postgres::error::{Severity, SqlState};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Failure {
    /// The outcome is unknown, or the cause will pass. Run it again.
    Doubtful,
    /// The same, but on another connection.
    Lost,
    /// The database refused the statement, and will again.
    Refused,
}

impl Failure {
    pub fn of(error: &Error) -> Self {
        match error.as_db_error() {
            Some(error) if error.parsed_severity() == Some(Severity::Error) => {
                Self::of_code(error.code().code())
            }
            _ => Self::Lost,
        }
    }

    fn of_code(code: &str) -> Self {
        match code {
            // A write on a standby, and a table that a new connection will create.
            "25006" | "42P01" => Self::Lost,
            // Serialisation failure, deadlock, and a cancelled statement.
            "40001" | "40P01" | "57014" => Self::Doubtful,
            // Connection trouble (08007, outcome unknown, included), and a server that is out of
            // resources, stopping or failing: another may take over.
            _ if matches!(code.get(..2), Some("08" | "53" | "57" | "58")) => Self::Lost,
            _ => Self::Refused,
        }
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectError {
    pub reason: String,
    /// The server is there and said no, as opposed to being away for a moment.
    pub refused: bool,
}

impl From<Error> for ConnectError {
    fn from(error: Error) -> Self {
        let refusal = |code: &SqlState| {
            *code == SqlState::TOO_MANY_CONNECTIONS
                || matches!(code.code().get(..2), Some("28" | "3D" | "42"))
        };
        Self {
            refused: error.code().is_some_and(refusal),
            reason: describe(error),
        }
    }
}

/// With its causes: alone, the driver's error says no more than "db error".
pub fn describe(error: Error) -> String {
    format!("{:#}", anyhow::Error::from(error))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_error_that_would_recur_is_final() {
        for code in ["08007", "08006", "57P01", "25006", "53100"] {
            assert_eq!(Failure::of_code(code), Failure::Lost, "{code}");
        }
        assert_eq!(Failure::of_code("57014"), Failure::Doubtful);
        assert_eq!(Failure::of_code("42501"), Failure::Refused);
    }
}
