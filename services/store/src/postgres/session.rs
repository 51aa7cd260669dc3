//! The manager's superuser sessions, over the local socket.

use super::conf::{SESSION_OPTIONS, SOCKET_DIR};
use devral_cluster::api::POSTGRES_PORT;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::UnixStream,
};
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

/// Asks for TLS, which is the first thing that a new backend answers. It reads no catalog for that.
pub async fn postmaster_forks() -> anyhow::Result<()> {
    const TLS_REQUEST: [u8; 8] = [0, 0, 0, 8, 4, 210, 22, 47];
    let mut socket = UnixStream::connect(format!("{SOCKET_DIR}/.s.PGSQL.{POSTGRES_PORT}")).await?;
    socket.write_all(&TLS_REQUEST).await?;
    socket.read_u8().await?;
    Ok(())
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

    pub async fn open(&mut self) -> anyhow::Result<&Client> {
        let client: Client = match self.0.take().filter(|client| !client.is_closed()) {
            Some(client) => client,
            None => connect().await?,
        };
        Ok(self.0.insert(client))
    }

    /// Runs statements, and returns their rows as text.
    pub async fn rows(&mut self, sql: &str) -> anyhow::Result<Vec<SimpleQueryRow>> {
        let client: &Client = self.open().await?;
        let row = |message| match message {
            SimpleQueryMessage::Row(row) => Some(row),
            _ => None,
        };
        let messages: Vec<SimpleQueryMessage> = client.simple_query(sql).await?;
        Ok(messages.into_iter().filter_map(row).collect())
    }
}
