//! Each operation in SQL.
//!
//! A transaction that writes nothing waits for no standby, so it can see a row that a takeover
//! will lose. Every answer to a loan or a return therefore comes from a statement that wrote the
//! row it reports, even when that changed nothing: its commit confirms all the WAL before it.

use tokio_postgres::error::SqlState;
use tokio_postgres::types::ToSql;
use tokio_postgres::{Client, Error, Row, Statement};

use crate::loan::{IdempotencyKey, Loan, Operation, Outcome, Page, Terms};

const COLUMNS: &str = "id, book_id, member_id, branch_id, to_json(lent_at) #>> '{}', \
                       to_json(returned_at) #>> '{}', idempotency_key";

pub struct Statements {
    insert: Statement,
    confirm_obstacle: Statement,
    give_back: Statement,
    get: Statement,
    list: Statement,
}

impl Statements {
    /// Creates the table if it is missing.
    pub async fn prepare(client: &Client) -> Result<Self, Error> {
        match Self::prepare_all(client).await {
            Err(error) if error.code() == Some(&SqlState::UNDEFINED_TABLE) => {
                client.batch_execute(include_str!("schema.sql")).await?;
                Self::prepare_all(client).await
            }
            prepared => prepared,
        }
    }

    async fn prepare_all(client: &Client) -> Result<Self, Error> {
        let prepare = async |sql: &str| client.prepare(&sql.replace("$LOAN", COLUMNS)).await;
        let (insert, confirm_obstacle, give_back, get, list) = tokio::try_join!(
            prepare(
                "INSERT INTO loans (book_id, member_id, branch_id, idempotency_key)
                 VALUES ($1, $2, $3, $4) ON CONFLICT DO NOTHING RETURNING $LOAN"
            ),
            prepare(
                "UPDATE loans SET lent_at = lent_at WHERE id = coalesce(
                     (SELECT id FROM loans WHERE idempotency_key = $1),
                     (SELECT id FROM loans WHERE book_id = $2 AND returned_at IS NULL)
                 ) RETURNING $LOAN"
            ),
            prepare(
                "UPDATE loans SET returned_at = coalesce(returned_at, now())
                 WHERE id = $1 RETURNING $LOAN"
            ),
            prepare("SELECT $LOAN FROM loans WHERE id = $1"),
            prepare("SELECT $LOAN FROM loans WHERE id > $1 ORDER BY id LIMIT $2"),
        )?;
        Ok(Self {
            insert,
            confirm_obstacle,
            give_back,
            get,
            list,
        })
    }

    pub async fn run(&self, client: &Client, operation: &Operation) -> Result<Outcome, Error> {
        let (statement, id) = match operation {
            Operation::Lend(terms, key) => return self.lend(client, terms, key).await,
            Operation::List { after, limit } => return self.page(client, *after, *limit).await,
            Operation::Return(id) => (&self.give_back, id),
            Operation::Get(id) => (&self.get, id),
        };
        Ok(match first(client, statement, &[id]).await? {
            Some(row) => Outcome::Found(loan(&row)?),
            None => Outcome::NoSuchLoan(*id),
        })
    }

    async fn lend(
        &self,
        client: &Client,
        terms: &Terms,
        IdempotencyKey(key): &IdempotencyKey,
    ) -> Result<Outcome, Error> {
        let book_id = terms.book_id;
        let values: [&(dyn ToSql + Sync); 4] = [&book_id, &terms.member_id, &terms.branch_id, key];
        // It goes round again only if the book came back between the two statements.
        let row = loop {
            if let Some(row) = first(client, &self.insert, &values).await? {
                break row;
            }
            if let Some(row) = first(client, &self.confirm_obstacle, &[key, &book_id]).await? {
                break row;
            }
        };
        let loan = loan(&row)?;
        Ok(if row.try_get::<_, Option<&str>>(6)? != Some(key) {
            Outcome::BookOut { book_id }
        } else if loan.terms == *terms {
            Outcome::Lent(loan)
        } else {
            Outcome::KeyReused
        })
    }

    async fn page(&self, client: &Client, after: i64, limit: usize) -> Result<Outcome, Error> {
        let one_more = limit as i64 + 1;
        let rows = client.query(&self.list, &[&after, &one_more]).await?;
        let loans = rows.iter().take(limit).map(loan);
        let loans = loans.collect::<Result<Vec<_>, _>>()?;
        let next = loans.last().filter(|_| rows.len() > limit).map(|it| it.id);
        Ok(Outcome::Page(Page { loans, next }))
    }
}

/// Reads the response to its end: the rows arrive before the commit does.
async fn first(
    client: &Client,
    statement: &Statement,
    values: &[&(dyn ToSql + Sync)],
) -> Result<Option<Row>, Error> {
    Ok(client.query(statement, values).await?.pop())
}

fn loan(row: &Row) -> Result<Loan, Error> {
    Ok(Loan {
        id: row.try_get(0)?,
        terms: Terms {
            book_id: row.try_get(1)?,
            member_id: row.try_get(2)?,
            branch_id: row.try_get(3)?,
        },
        lent_at: row.try_get(4)?,
        returned_at: row.try_get(5)?,
    })
}
