//! Copies databases with PostgreSQL's own tools, each from one snapshot. Data is streamed, and
//! only the definitions are kept in a file.

use std::cell::Cell;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use indicatif::HumanBytes;
use serde::Serialize;

use super::compare::{self, Fingerprints, LARGE_OBJECTS, Sequences};
use super::names::covered;
use super::source::{Inventory, Table};
use super::space::{self, Disk};
use crate::docker::engine::ExecOutput;
use crate::interrupt::Interrupt;
use crate::ops::postgres::{PSQL, Server, literal};
use crate::output::Progress;

/// The session stays open, and so the snapshot valid, for as long as its container and its server run.
const HOLD_SNAPSHOT: &str = r#"
    exec 3< <(exec 2>"/tmp/$2.error"; exec $PSQL --dbname="$1" < <(
        echo 'BEGIN ISOLATION LEVEL REPEATABLE READ; SELECT pg_export_snapshot();'
        while sleep 2; do echo ';' || exit; done))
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

/// Both servers are reached from one container.
pub struct Order<'a> {
    pub source: &'a Server,
    pub store: &'a Server,
    /// By the source's names, in the order of the plan.
    pub databases: Vec<(&'a str, &'a Inventory)>,
    pub jobs: usize,
    /// Only the definitions.
    pub dry_run: bool,
}

/// Fills the covered databases, and compares each with its source.
pub async fn all(
    order: &Order<'_>,
    disks: &[Disk],
    progress: &Progress,
    interrupt: &Interrupt,
) -> Result<Vec<Copied>> {
    tokio::select! {
        copied = interrupt.or(each(order, progress)) => copied,
        Err(full) = space::watch(&order.store.engine, disks) => Err(full),
    }
}

async fn each(order: &Order<'_>, progress: &Progress) -> Result<Vec<Copied>> {
    let refuse = |errors: Vec<String>| {
        ensure!(
            errors.is_empty(),
            "these definitions fail:\n- {}",
            errors.join("\n- ")
        );
        Ok(())
    };
    // Every database's definitions come before any data, so that all their errors show at once.
    let (mut copies, mut errors): (Vec<Copy<'_>>, Vec<String>) = Default::default();
    for (index, &(name, inventory)) in order.databases.iter().enumerate() {
        progress.step(format!("{name}: create the tables"));
        let copy = Copy::begin(order, name, covered(index), inventory).await;
        let copy: Copy<'_> = copy.with_context(|| format!("cannot dump {name:?}"))?;
        errors.extend(copy.define("pre-data", 1).await?);
        if order.dry_run {
            errors.extend(copy.define("post-data", 1).await?);
        }
        copies.push(copy);
    }
    refuse(errors)?;
    let mut copied: Vec<Copied> = Vec::new();
    for copy in copies.iter().filter(|_| !order.dry_run) {
        let name: &str = copy.name;
        let fill = async {
            progress.step(format!("{name}: copy the data"));
            copy.load(order.jobs, progress).await?;
            progress.step(format!("{name}: build the indexes and constraints"));
            refuse(copy.define("post-data", order.jobs).await?)
        };
        let ((), theirs) = tokio::try_join!(fill, copy.source_fingerprints())?;
        progress.step(format!("{name}: compare the copy with the source"));
        copied.push(copy.compare(&theirs).await?);
    }
    Ok(copied)
}

struct Copy<'a> {
    order: &'a Order<'a>,
    name: &'a str,
    /// The store's name for it, until the transfer is whole.
    covered: String,
    inventory: &'a Inventory,
    snapshot: String,
    sequences: Sequences,
}

impl<'a> Copy<'a> {
    /// Takes the snapshot, and dumps the definitions.
    async fn begin(
        order: &'a Order<'a>,
        name: &'a str,
        covered: String,
        inventory: &'a Inventory,
    ) -> Result<Self> {
        let mut copy = Self {
            sequences: compare::sequences(order.source, name).await?,
            snapshot: String::new(),
            order,
            name,
            covered,
            inventory,
        };
        let source: String = order.source.conninfo(name);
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
        self.order.store.shell(&script, arguments).await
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
    async fn define(&self, section: &str, jobs: usize) -> Result<Vec<String>> {
        let script =
            r#"pg_restore --no-tablespaces --dbname="$1" --section="$3" --jobs="$4" "/tmp/$2""#;
        let store: String = self.order.store.conninfo(&self.covered);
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

    async fn load(&self, jobs: usize, progress: &Progress) -> Result<()> {
        let (source, store) = (self.order.source, self.order.store);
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

    async fn source_fingerprints(&self) -> Result<Fingerprints> {
        compare::fingerprints(self.order.source, self.name, &self.in_snapshot()).await
    }

    /// Also gives the planner its statistics.
    async fn compare(&self, theirs: &Fingerprints) -> Result<Copied> {
        let Order { source, store, .. } = self.order;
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
