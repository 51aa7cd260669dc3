//! What each operation sends, and how.

use std::fmt;

use devral_history::Value;

/// No constraint is unique, so a statement that runs twice leaves two rows. An insert fails in a
/// session that has lost [`GREETING`]'s setting.
pub const SETUP: &str = "
    CREATE TABLE IF NOT EXISTS devral_sessions (
        value text NOT NULL,
        stamp text NOT NULL DEFAULT left(gen_random_uuid()::text, 8),
        greeted boolean NOT NULL DEFAULT current_setting('drill.greeted')::boolean
    );
    CREATE INDEX IF NOT EXISTS devral_sessions_value ON devral_sessions (value)";
pub const GREETING: &str = "SET drill.greeted = true";
pub const READ_BACK: &str = "SELECT value || '@' || stamp FROM devral_sessions";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Statement {
    Begin,
    Commit,
    Rollback,
    Insert,
    InsertReturning,
    Select,
}

impl Statement {
    /// In the order of their discriminants.
    pub const ALL: [Statement; 6] = [
        Self::Begin,
        Self::Commit,
        Self::Rollback,
        Self::Insert,
        Self::InsertReturning,
        Self::Select,
    ];

    pub fn text(self) -> &'static str {
        match self {
            Self::Begin => "BEGIN",
            Self::Commit => "COMMIT",
            Self::Rollback => "ROLLBACK",
            Self::Insert => "INSERT INTO devral_sessions (value) VALUES ($1)",
            Self::InsertReturning => {
                "INSERT INTO devral_sessions (value) VALUES ($1) RETURNING value || '@' || stamp"
            }
            Self::Select => {
                "SELECT value || '@' || stamp FROM devral_sessions WHERE value < $1 \
                 ORDER BY value DESC LIMIT 4"
            }
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Job {
    Insert,
    InsertReturning,
    Transaction,
    /// Of the latest rows, which a takeover is the most likely to lose.
    Read,
}

impl Job {
    /// The values that it stores.
    pub fn rows(self, id: &str) -> Vec<Value> {
        let parts: &[char] = match self {
            Job::Read => &[],
            Job::Insert | Job::InsertReturning => &['a'],
            Job::Transaction => &['a', 'b', 'c'],
        };
        (parts.iter().map(|part| Value(format!("{id}{part}")))).collect()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Simple,
    /// With the unnamed statement.
    Extended,
    /// With a named statement, prepared once when the client connected.
    Prepared,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Form {
    pub job: Job,
    pub protocol: Protocol,
}

impl Form {
    /// Any twelve in a row are all different, so a stall catches clients in many forms.
    pub fn nth(number: u64) -> Form {
        use Job::{Insert, InsertReturning, Read, Transaction};
        use Protocol::{Extended, Prepared, Simple};
        Form {
            job: [Insert, InsertReturning, Transaction, Read][(number % 4) as usize],
            protocol: [Simple, Extended, Prepared][(number % 3) as usize],
        }
    }
}

impl fmt::Display for Form {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let protocol: &str = match self.protocol {
            Protocol::Simple => "simple",
            Protocol::Extended => "parameterised",
            Protocol::Prepared => "prepared",
        };
        let job: &str = match self.job {
            Job::Insert => "INSERT",
            Job::InsertReturning => "INSERT RETURNING",
            Job::Transaction => "transaction",
            Job::Read => "SELECT",
        };
        write!(f, "{protocol} {job}")
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn twelve_operations_in_a_row_send_every_job_in_every_protocol() {
        let forms: BTreeSet<_> = (5..17).map(|n| Form::nth(n).to_string()).collect();
        assert_eq!(forms.len(), 12);
    }
}
