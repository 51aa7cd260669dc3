//! Copies one database with PostgreSQL's own tools, all from one snapshot. Data is streamed, and
//! only the definitions are kept in a file.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanBytes;
use serde::Serialize;

use super::compare::{self, Fingerprints, LARGE_OBJECTS, Sequences};
use super::source::{Inventory, Table};
use super::workshop::Workshop;
use crate::docker::engine::ExecOutput;
use crate::ops::postgres::{PSQL, literal};
use crate::output::Progress;

/// The session stays open, and so the snapshot valid, for as long as the workshop runs.
const HOLD_SNAPSHOT: &str = r#"
    exec 3< <(exec $PSQL --dbname="$1" 2>"/tmp/$2.error" < <(exec 2>/dev/null
        echo 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot();'
        exec sleep infinity))
    read -r name <&3 || { cat "/tmp/$2.error" >&2; exit 1; }
    printf %s "$name""#;

/// Rows that are loaded frozen are never written a second time, on any node.
const COPY_TABLE: &str = r#"
    $PSQL --dbname="$1" --command="$3" --command="COPY $4 ($5) TO STDOUT (FORMAT $6)" |
        $PSQL --dbname="$2" --single-transaction --command="$7; TRUNCATE ONLY $4" \
            --command="COPY $4 ($5) FROM STDIN (FORMAT $6, FREEZE)""#;

/// What pg_dump sets so that any server reads back what another wrote.
const AS_IN_A_DUMP: &str = "SET client_encoding = UTF8; SET search_path = ''; SET datestyle = ISO; \
    SET intervalstyle = postgres; SET extra_float_digits = 3; SET xmloption = content; SET array_nulls = on";

const COPY_THE_REST: &str = r#"
    pg_dump --format=custom --compress=0 --section=data --dbname="$1" "${@:3}" |
        { pg_restore --exit-on-error --dbname="$2" && cat >/dev/null; }"#;

#[derive(Debug, Serialize)]
pub struct Copied {
    pub name: String,
    pub tables: usize,
    pub rows: u64,
    pub large_objects: u64,
}

pub struct Copy<'a> {
    workshop: &'a Workshop,
    pub name: &'a str,
    /// The store's name for it, until the import is whole.
    covered: String,
    inventory: &'a Inventory,
    snapshot: String,
    sequences: Sequences,
}

impl<'a> Copy<'a> {
    /// Takes the snapshot, and dumps the definitions.
    pub async fn begin(
        workshop: &'a Workshop,
        name: &'a str,
        covered: String,
        inventory: &'a Inventory,
    ) -> Result<Self> {
        let mut copy = Self {
            sequences: compare::sequences(&workshop.source, name).await?,
            snapshot: String::new(),
            workshop,
            name,
            covered,
            inventory,
        };
        let source: String = workshop.source.conninfo(name);
        copy.snapshot = copy
            .run(HOLD_SNAPSHOT, &[&source, &copy.covered])
            .await?
            .checked()?;
        let dump = r#"pg_dump --format=custom --section=pre-data --section=post-data --no-subscriptions \
            --no-tablespaces --dbname="$1" --file="/tmp/$2" "${@:3}""#;
        let selection: Vec<String> = copy.selection();
        let arguments = [&source, &copy.covered].into_iter().chain(&selection);
        let arguments: Vec<&str> = arguments.map(String::as_str).collect();
        copy.run(dump, &arguments).await?.checked()?;
        Ok(copy)
    }

    async fn run(&self, script: &str, arguments: &[&str]) -> Result<ExecOutput> {
        let script: String = format!("PSQL='{PSQL}'\n{script}");
        self.workshop.store.shell(&script, arguments).await
    }

    fn selection(&self) -> Vec<String> {
        let managers = (self.name == "postgres").then(|| "--exclude-schema=devral".to_owned());
        [format!("--snapshot={}", self.snapshot)]
            .into_iter()
            .chain(managers)
            .collect()
    }

    fn in_snapshot(&self) -> String {
        format!(
            "BEGIN ISOLATION LEVEL REPEATABLE READ; SET TRANSACTION SNAPSHOT {};",
            literal(&self.snapshot)
        )
    }

    /// Restores the definitions of a section, `pre-data` or `post-data`, and returns every error.
    pub async fn define(&self, section: &str, jobs: usize) -> Result<Vec<String>> {
        let script =
            r#"pg_restore --no-tablespaces --dbname="$1" --section="$3" --jobs="$4" "/tmp/$2""#;
        let store: String = self.workshop.store.conninfo(&self.covered);
        let ended: ExecOutput = self
            .run(script, &[&store, &self.covered, section, &jobs.to_string()])
            .await?;
        if ended.succeeded() {
            return Ok(Vec::new());
        }
        let complaint: String = ended.complaint();
        let errors = complaint
            .split("pg_restore: ")
            .filter(|it| !it.is_empty() && !it.starts_with("warning"));
        let brief = |error: &str| {
            let error: &str = error
                .trim_start_matches("error: could not execute query: ERROR:")
                .trim();
            let (cause, command) = error.split_once("\nCommand was: ").unwrap_or((error, ""));
            let first_line = |text: &str| text.lines().next().unwrap_or_default().to_owned();
            format!(
                "in {:?}: {} ({})",
                self.name,
                first_line(cause),
                first_line(command)
            )
        };
        let errors: Vec<String> = errors.map(brief).collect();
        ensure!(!errors.is_empty(), "pg_restore failed: {complaint}");
        Ok(errors)
    }

    pub async fn load(&self, jobs: usize, progress: &Progress) -> Result<()> {
        let (source, store) = (&self.workshop.source, &self.workshop.store);
        let (source, store) = (source.conninfo(self.name), store.conninfo(&self.covered));
        let large: &[Table] = &self.inventory.large_tables;
        let opening: String = format!("{} {AS_IN_A_DUMP}", self.in_snapshot());
        let exclusions = large
            .iter()
            .map(|table| format!("--exclude-table-data={}", table.name));
        let selection: Vec<String> = self.selection().into_iter().chain(exclusions).collect();
        let done: Cell<usize> = Cell::new(0);
        let part = async |table: Option<&Table>| {
            let (script, more): (&str, Vec<&str>) = match table {
                Some(table) => {
                    let format: &str = if table.is_portable { "binary" } else { "text" };
                    (
                        COPY_TABLE,
                        vec![&opening, &table.name, &table.columns, format, AS_IN_A_DUMP],
                    )
                }
                None => (
                    COPY_THE_REST,
                    selection.iter().map(String::as_str).collect(),
                ),
            };
            let what: String = table.map_or_else(
                || "the small tables, sequences and large objects".to_owned(),
                |table| format!("{} ({})", table.name, HumanBytes(table.bytes)),
            );
            let ended = self
                .run(script, &[&[&*source, &store], &more[..]].concat())
                .await?;
            ended
                .checked()
                .with_context(|| format!("cannot copy {what}"))?;
            done.set(done.get() + 1);
            progress.step(format!(
                "{}: copied {what}, part {} of {}",
                self.name,
                done.get(),
                large.len() + 1
            ));
            anyhow::Ok(())
        };
        // The size of the rest is not known, so it starts first.
        let parts = [None].into_iter().chain(large.iter().map(Some));
        stream::iter(parts)
            .map(part)
            .buffer_unordered(jobs)
            .try_collect()
            .await
    }

    pub async fn source_fingerprints(&self) -> Result<Fingerprints> {
        compare::fingerprints(&self.workshop.source, self.name, &self.in_snapshot()).await
    }

    /// Also gives the planner its statistics.
    pub async fn compare(&self, theirs: &Fingerprints) -> Result<Copied> {
        let Workshop { source, store, .. } = self.workshop;
        let (ours, copied, now, _) = tokio::try_join!(
            compare::fingerprints(store, &self.covered, ""),
            compare::sequences(store, &self.covered),
            compare::sequences(source, self.name),
            store.sql(&self.covered, "ANALYZE"),
        )?;
        let mut differences: Vec<String> = compare::table_differences(theirs, &ours);
        differences.extend(compare::sequence_differences(
            &self.sequences,
            &copied,
            &now,
        ));
        ensure!(
            differences.is_empty(),
            "the copy of {:?} differs from the source:\n  {}",
            self.name,
            differences.join("\n  ")
        );
        let tables = || ours.iter().filter(|(name, _)| *name != LARGE_OBJECTS);
        Ok(Copied {
            name: self.name.to_owned(),
            tables: tables().count(),
            rows: tables().map(|(_, (rows, _))| rows).sum(),
            large_objects: ours.get(LARGE_OBJECTS).map_or(0, |(count, _)| *count),
        })
    }
}
