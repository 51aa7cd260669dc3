//! Restores to random moments of a workload, and compares each copy with what its clients were told.

use std::collections::HashSet;
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};
use devral_cluster::archive::Timestamp;
use devral_history::{Mismatch, Moment, Operation, as_of};
use rand::RngExt;

use crate::drill::file::{Command, Text};
use crate::drill::session::Session;
use crate::drill::workload::READ_BACK;

const COPY: &str = "devral_drill_past";

impl Session<'_> {
    /// Yields the count of writes that the copies had to hold, in all.
    pub(super) async fn go_back(&self, count: u32, workload: &str) -> Result<String> {
        let operations: Option<Vec<Operation>> = self.recorder.with(|run| {
            let trace = run.workloads.iter().find(|trace| trace.name == workload)?;
            Some(trace.operations.clone())
        });
        let operations: Vec<Operation> =
            operations.with_context(|| format!("workload {workload} has not run"))?;
        let ends = || {
            operations
                .iter()
                .filter(|it| it.acknowledged())
                .map(|it| it.end)
        };
        let (first, last) = ends()
            .min()
            .zip(ends().max())
            .context("it has no acknowledged write")?;
        let mut owed: usize = 0;
        for _ in 0..count {
            let moment = Moment(self.random.borrow_mut().random_range(first.0..=last.0));
            let time = Timestamp::from(SystemTime::now() - self.recorder.now().since(moment));
            self.devral(&["restore", "--to", &time.to_string(), "--as", COPY])
                .await?;
            let rows: String = self
                .devral(&["psql", "-d", COPY, "--", "-XAtc", READ_BACK])
                .await?;
            self.devral(&[
                "psql",
                "--",
                "-Xc",
                &format!("DROP DATABASE {COPY} (FORCE)"),
            ])
            .await?;
            let held: HashSet<&str> = rows.lines().collect();
            let Mismatch { missing, premature } = as_of(&operations, moment, &held);
            ensure!(
                missing.is_empty() && premature.is_empty(),
                "the copy as of {moment} ({time}) lacks {} writes that were acknowledged before, and has {} that were begun after",
                missing.len(),
                premature.len()
            );
            owed += ends().filter(|&end| end < moment).count();
        }
        Ok(owed.to_string())
    }

    async fn devral(&self, arguments: &[&str]) -> Result<String> {
        let command = Command::Devral {
            devral: arguments.iter().copied().map(Text::from).collect(),
            interrupt: None,
            field: None,
        };
        self.command(&command).await
    }
}
