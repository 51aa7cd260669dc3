//! A restore replaces the app's database in one transaction, so it happens whole or not at all.

use std::path::Path;

use anyhow::{Context, Result, bail};
use tokio::io::{AsyncReadExt, AsyncSeekExt};

use crate::engine::Container;
use crate::outcome::failure;
use crate::project::Project;

const MAGIC: &[u8] = b"PGDMP";

/// The tables that hold a row, one a line. Empty ones are no data: apps create them at start.
const FILLED_TABLES: &str = "
    SELECT format('%I.%I', schemaname, tablename) FROM pg_tables
    WHERE schemaname !~ '^(pg_|information_schema$)'
      AND query_to_xml(format('SELECT 1 AS one FROM %I.%I LIMIT 1', schemaname, tablename), false, true, '')::text <> ''
    ORDER BY 1";

/// Locked in one statement and before anything is read, so no row arrives unseen.
const LOCK: &str = "
    DO $$ BEGIN
        EXECUTE coalesce((SELECT 'LOCK ' || string_agg(format('%I.%I', schemaname, tablename), ', ')
            FROM pg_tables WHERE schemaname !~ '^(pg_|information_schema$)'), 'SELECT');
    END $$;";

/// Leaves what a new database has. `pg_restore --clean` would keep whatever the backup lacks.
const ERASE: &str = "
    SELECT format('DROP SCHEMA IF EXISTS %I CASCADE', nspname) FROM pg_namespace
    WHERE nspname !~ '^(pg_|information_schema$)' \\gexec
    SELECT format('DROP EVENT TRIGGER %I', evtname) FROM pg_event_trigger \\gexec
    SELECT format('DROP PUBLICATION %I', pubname) FROM pg_publication \\gexec
    SELECT count(lo_unlink(oid)) FROM pg_largeobject_metadata;
    CREATE SCHEMA public AUTHORIZATION pg_database_owner;
    GRANT USAGE ON SCHEMA public TO PUBLIC;";

/// COMMIT is sent only after `pg_restore` has read the whole file, and only a commit prints the word.
const PIPELINE: &str = r#"
    { printf '%s\n' "$1"; pg_restore --file=- && printf '%s\n' 'COMMIT;' '\echo committed'; } |
    psql --no-psqlrc --quiet --set=ON_ERROR_STOP=1 --output=/dev/null --dbname=app"#;

/// A restore that has been checked and has changed nothing yet.
pub struct Restore {
    file: tokio::fs::File,
    primary: Container,
    /// The tables whose rows it would erase.
    pub filled_tables: Vec<String>,
}

impl Restore {
    pub async fn prepare(project: &Project, path: &Path) -> Result<Self> {
        let cannot_read = || format!("cannot read {}", path.display());
        let mut file = tokio::fs::File::open(path)
            .await
            .with_context(cannot_read)?;
        let mut start = Vec::new();
        (&mut file)
            .take(MAGIC.len() as u64)
            .read_to_end(&mut start)
            .await
            .with_context(cannot_read)?;
        if start != MAGIC {
            bail!(
                "{} is not a file from `devral backup` or `pg_dump --format=custom`; \
                 load plain SQL with `psql \"$(devral url)\" -f FILE`",
                path.display()
            );
        }
        file.rewind().await.with_context(cannot_read)?;
        let primary = super::primary(project).await?;
        let list = [
            "psql",
            "--no-psqlrc",
            "--tuples-only",
            "--no-align",
            "--dbname=app",
            "--command",
            FILLED_TABLES,
        ];
        let tables = project.engine.exec(&primary, &list).await?.checked()?;
        Ok(Self {
            file,
            primary,
            filled_tables: tables.lines().map(str::to_owned).collect(),
        })
    }

    /// Without `over_data` it fails if any table holds a row, even one written since `prepare`.
    pub async fn run(mut self, project: &Project, over_data: bool) -> Result<()> {
        let guard = format!(
            "DO $$ BEGIN IF EXISTS ({FILLED_TABLES}) THEN RAISE 'the database holds data; pass --yes to replace it'; END IF; END $$;"
        );
        let guard = if over_data { "" } else { &guard };
        let opening = format!("BEGIN; SET client_min_messages = warning; {LOCK} {guard} {ERASE}");
        let command = ["sh", "-c", PIPELINE, "restore", &opening];
        let mut said = Vec::new();
        let output = project
            .engine
            .exec_streams(&self.primary, &command, Some(&mut self.file), &mut said)
            .await;
        let unknown =
            "the restore was cut off, and happened whole or not at all; run it again to be sure";
        let output = output.context(unknown)?;
        // A cancelled wait for the standbys reports success with a warning.
        let unconfirmed = output.stderr.contains("synchronous replication");
        match output.code {
            0 if said.ends_with(b"committed\n") && !unconfirmed => Ok(()),
            // psql reached the end of its input, or an error, with the transaction still open.
            0 | 3 if !unconfirmed => Err(failure(format!(
                "nothing was changed: {}",
                output.complaint()
            ))),
            _ => Err(failure(format!("{unknown}: {}", output.complaint()))),
        }
    }
}
