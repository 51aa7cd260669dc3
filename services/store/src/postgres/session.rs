//! The manager's superuser sessions, over the local socket.

use super::conf::{SESSION_OPTIONS, SOCKET_DIR};
use tokio_postgres::{Client, NoTls, SimpleQueryMessage, SimpleQueryRow, error::SqlState};

pub async fn connect() -> anyhow::Result<Client> {
    let mut config = tokio_postgres::Config::new();
    config
        .host_path(SOCKET_DIR)
        .user("postgres")
        .application_name("devral")
        .options(SESSION_OPTIONS);
    let (client, connection) = config.connect(NoTls).await?;
    tokio::spawn(connection);
    Ok(client)
}

/// What clients have used up, and the cure, if that is all that the error says.
pub fn is_crowded(error: &anyhow::Error) -> Option<&'static str> {
    match *error.downcast_ref::<tokio_postgres::Error>()?.code()? {
        SqlState::OUT_OF_MEMORY => Some(
            "its lock table or its memory is full, so logins and writes can fail: stop the client \
             that holds the locks, or raise max_locks_per_transaction",
        ),
        SqlState::TOO_MANY_CONNECTIONS => {
            Some("even its reserved connections are in use: close some superusers' sessions")
        }
        _ => None,
    }
}

/// A session that is kept, and opened again when it has ended.
#[derive(Default)]
pub struct Session(Option<Client>);

impl Session {
    pub fn close(&mut self) {
        self.0 = None;
    }

    /// Runs statements, and returns their rows as text.
    pub async fn rows(&mut self, sql: &str) -> anyhow::Result<Vec<SimpleQueryRow>> {
        let client: &Client = match &mut self.0 {
            Some(client) if !client.is_closed() => client,
            slot => slot.insert(connect().await?),
        };
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        };
        let messages: Vec<SimpleQueryMessage> = client.simple_query(sql).await?;
        Ok(messages.into_iter().filter_map(row).collect())
    }
}
