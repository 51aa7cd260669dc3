//! A PostgreSQL server, as its own tools reach it from inside some container.

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;

use super::store;
use crate::docker::engine::{Container, Engine, ExecOutput};
use crate::docker::project::Project;

pub use postgres_protocol::escape::{escape_identifier as identifier, escape_literal as literal};

/// They keep a server's, a role's or a database's own settings out of devral's way.
const NEUTRAL: [(&str, &str); 5] = [
    ("statement_timeout", "0"),
    ("lock_timeout", "0"),
    ("idle_in_transaction_session_timeout", "0"),
    ("row_security", "off"),
    ("client_min_messages", "warning"),
];
/// With this on both sides of a copy, amounts of money arrive digit for digit.
const MONEY: (&str, &str) = ("lc_monetary", "C");
/// For a server that is not ours.
pub const READING: &str = "-c default_transaction_read_only=on";
/// For a store node. Statements can hold passwords' hashes, and are not logged.
pub const WRITING: &str = "-c default_transaction_read_only=off -c transaction_timeout=0 -c idle_session_timeout=0 \
    -c event_triggers=off -c role=postgres -c synchronous_commit=on -c maintenance_work_mem=256MB \
    -c log_statement=none -c log_min_duration_statement=-1 -c log_min_error_statement=panic";

/// Tells devral's sessions from those of clients.
pub const APPLICATION: &str = "devral transfer";

/// Whether the schema `nspname` holds users' objects.
pub const USERS_SCHEMA: &str = "nspname !~ '^(pg_|information_schema$)' \
    AND (current_database(), nspname) <> ('postgres', 'devral')";

/// Gives a psql script [`USERS_SCHEMA`] as `:own`, and names that are quoted alike by every version.
pub fn prelude() -> String {
    format!("SET quote_all_identifiers = on; SELECT $${USERS_SCHEMA}$$ AS own \\gset\n")
}

/// Users' tables, for a `FROM`.
pub fn users_tables() -> String {
    format!(
        "(SELECT schemaname, tablename FROM pg_tables) AS tables (nspname, relname) WHERE {USERS_SCHEMA}"
    )
}

/// The tables that hold a row. Empty ones are no data: apps create them at start.
pub fn filled_tables_query() -> String {
    format!(
        "SELECT format('%I.%I', nspname, relname) FROM {}
           AND query_to_xml(format('SELECT 1 AS one FROM %I.%I LIMIT 1', nspname, relname), false, true, '')::text <> ''
         ORDER BY 1",
        users_tables()
    )
}

/// The tables of a database that hold a row.
pub async fn filled_tables(server: &Server, database: &str) -> Result<Vec<String>> {
    let query: String = format!("SELECT to_json(ARRAY({}))", filled_tables_query());
    server.json(database, &query).await
}

pub const PSQL: &str =
    "psql --no-psqlrc --no-password --quiet --tuples-only --no-align --set=ON_ERROR_STOP=1";

#[derive(Clone)]
pub struct Server {
    pub engine: Engine,
    /// Where the tools run.
    pub container: Container,
    address: String,
    options: String,
    /// For [`Server::sql`], where the container has no file for it.
    pub password: Option<String>,
}

impl Server {
    /// `keywords` are libpq's, and hold no password.
    pub fn new(
        engine: &Engine,
        container: &Container,
        keywords: &[(&str, &str)],
        options: &str,
    ) -> Self {
        let own = keywords.iter().rfind(|(name, _)| *name == "options");
        let all = ([("connect_timeout", "10")].iter().chain(keywords))
            .chain(&[("application_name", APPLICATION)]);
        Self {
            engine: engine.clone(),
            container: container.clone(),
            password: None,
            address: Vec::from_iter(all.map(|(name, value)| keyword(name, value))).join(" "),
            options: format!("{} {options}", own.map_or("", |own| own.1)),
        }
    }

    /// The primary, from its own container.
    pub async fn primary(project: &Project) -> Result<Self> {
        let primary: Container = store::primary(project).await?;
        Ok(Self::new(&project.engine, &primary, &[], WRITING))
    }

    /// What to give a tool that copies, as `--dbname`.
    pub fn conninfo(&self, database: &str) -> String {
        let options = NEUTRAL
            .iter()
            .chain([&MONEY])
            .map(|(name, value)| format!(" -c {name}={value}"));
        self.with_options(database, &options.collect::<String>())
    }

    fn with_options(&self, database: &str, more: &str) -> String {
        let options: String = keyword("options", &format!("{} {more}", self.options));
        format!("{} {options} {}", self.address, keyword("dbname", database))
    }

    /// Runs a psql script, and returns its rows.
    pub async fn sql(&self, database: &str, script: &str) -> Result<String> {
        let conninfo: String = self.with_options(database, "") + " client_encoding=UTF8";
        // Set here and not at the start, so that a script can still see the server's own.
        let settings: String = NEUTRAL
            .map(|(name, value)| format!("SET {name} = {value};"))
            .concat();
        let mut script: String = format!("SET search_path = pg_catalog; {settings}\n{script}");
        let mut command: Vec<&str> = PSQL.split(' ').chain(["--dbname", &conninfo]).collect();
        if let Some(password) = &self.password {
            script = format!("{password}\n{script}");
            command.splice(
                ..0,
                [
                    "sh",
                    "-c",
                    r#"IFS= read -r word; PGPASSWORD=$word exec "$@""#,
                    "sh",
                ],
            );
        }
        let input = Some(&mut script.as_bytes() as _);
        let output = self.engine.exec_reading(&self.container, &command, input);
        output.await?.checked()
    }

    /// The one JSON value that a script selects.
    pub async fn json<T: DeserializeOwned>(&self, database: &str, script: &str) -> Result<T> {
        let text: String = self.sql(database, script).await?;
        serde_json::from_str(&text).context("PostgreSQL's answer is not as expected")
    }

    /// Runs a bash script that has `arguments` as `$1` and onwards.
    pub async fn shell(&self, script: &str, arguments: &[&str]) -> Result<ExecOutput> {
        let command: Vec<&str> = bash(script, arguments);
        self.engine.exec(&self.container, &command).await
    }
}

pub fn bash<'a>(script: &'a str, arguments: &[&'a str]) -> Vec<&'a str> {
    [
        &["bash", "-eo", "pipefail", "-c", script, "devral"],
        arguments,
    ]
    .concat()
}

/// One setting of a libpq connection string. A bare database name would be read as such a string.
pub fn keyword(name: &str, value: &str) -> String {
    let value: String = value.replace('\\', r"\\").replace('\'', r"\'");
    format!("{name}='{value}'")
}
