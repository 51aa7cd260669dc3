//! What a gate needs to log a client in. It is read for each login, so it is never out of date.

use super::session::{Session, is_crowded};
use anyhow::Context;
use devral_cluster::api::Credentials;
use postgres_protocol::escape::escape_literal;
use tokio::sync::Mutex;

#[derive(Default)]
pub struct Registry {
    session: Mutex<Session>,
}

impl Registry {
    /// Nothing if PostgreSQL is too crowded to say. The client had better hear that from PostgreSQL.
    pub async fn credentials(&self, role: &str) -> anyhow::Result<Option<Credentials>> {
        let role: String = escape_literal(role);
        let sql: String = format!(
            "SELECT rolpassword, extract(epoch FROM current_setting('authentication_timeout')::interval)::int,
                CASE WHEN NOT rolsuper THEN nullif(rolconnlimit, -1) END
                FROM (SELECT) AS one LEFT JOIN pg_authid ON rolname = {role}::name"
        );
        let row = match self.session.lock().await.rows(&sql).await {
            Err(error) if is_crowded(&error).is_some() => return Ok(None),
            rows => rows?.pop().context("no rows")?,
        };
        Ok(Some(Credentials {
            verifier: row.get(0).map(str::to_owned),
            timeout_seconds: row.get(1).context("no timeout")?.parse()?,
            connection_limit: row.get(2).map(str::parse).transpose()?,
        }))
    }
}
