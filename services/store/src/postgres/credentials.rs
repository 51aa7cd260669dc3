//! What a gate needs to log a client in. It is read for each login, so it is never out of date.

use super::session::{connect, is_crowded};
use devral_cluster::api::{Credentials, FormerPassword};
use tokio::sync::Mutex;
use tokio_postgres::{Client, Row, Statement};

const QUERY: &str = "SELECT rolpassword, extract(epoch FROM current_setting('authentication_timeout')::interval)::int,
        CASE WHEN NOT rolsuper THEN nullif(rolconnlimit, -1) END, former, key
    FROM (SELECT) AS one LEFT JOIN pg_authid ON rolname = $1::text::name
    LEFT JOIN devral.former_passwords ON role = oid AND present = rolpassword AND until > now()";

#[derive(Default)]
pub struct Registry {
    session: Mutex<Option<(Client, Statement)>>,
}

impl Registry {
    /// Nothing if PostgreSQL is too crowded to say. The client had better hear that from PostgreSQL.
    pub async fn credentials(&self, role: &str) -> anyhow::Result<Option<Credentials>> {
        let row: Row = match self.look_up(role).await {
            Err(error) if is_crowded(&error).is_some() => return Ok(None),
            row => row?,
        };
        let limit: Option<i32> = row.try_get(2)?;
        let former: Option<(String, String)> = Option::zip(row.try_get(3)?, row.try_get(4)?);
        Ok(Some(Credentials {
            former: former.map(|(verifier, present_key)| FormerPassword {
                verifier,
                present_key,
            }),
            verifier: row.try_get(0)?,
            timeout_seconds: row.try_get::<_, i32>(1)?.try_into()?,
            connection_limit: limit.map(usize::try_from).transpose()?,
        }))
    }

    async fn look_up(&self, role: &str) -> anyhow::Result<Row> {
        let mut session = self.session.lock().await;
        session.take_if(|(client, _)| client.is_closed());
        let (client, statement) = match &mut *session {
            Some(open) => open,
            slot => {
                let client: Client = connect().await?;
                let statement: Statement = client.prepare(QUERY).await?;
                slot.insert((client, statement))
            }
        };
        Ok(client.query_one(statement, &[&role]).await?)
    }
}
