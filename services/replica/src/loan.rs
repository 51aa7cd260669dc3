//! Loans, what can be asked about them, and the answers.

use serde::Serialize;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Loan {
    pub id: i64,
    #[serde(flatten)]
    pub terms: Terms,
    pub lent_at: String,
    pub returned_at: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Terms {
    pub book_id: i64,
    pub member_id: i64,
    pub branch_id: i64,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct IdempotencyKey(pub String);

impl IdempotencyKey {
    /// For a request that came with none: the replica's own retries still need one.
    pub fn random() -> Self {
        Self(format!("auto-{:032x}", rand::random::<u128>()))
    }
}

/// Each has the same effect, and gets the same answer, however often it is run.
#[derive(Debug, PartialEq, Eq)]
pub enum Operation {
    Lend(Terms, IdempotencyKey),
    Return(i64),
    Get(i64),
    List { after: i64, limit: usize },
}

impl Operation {
    pub fn writes(&self) -> bool {
        matches!(self, Self::Lend(..) | Self::Return(_))
    }
}

#[derive(Debug)]
pub enum Outcome {
    Lent(Loan),
    BookOut { book_id: i64 },
    KeyReused,
    Found(Loan),
    NoSuchLoan(i64),
    Page(Page),
}

#[derive(Debug, Serialize)]
pub struct Page {
    pub loans: Vec<Loan>,
    /// The `after` of the next page, if there is one.
    pub next: Option<i64>,
}
