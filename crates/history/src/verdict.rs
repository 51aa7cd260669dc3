//! Whether a drill passed.

use serde::Serialize;

use crate::{Analysis, Check, History, Run, SessionFate, Table, check};

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Verdict {
    pub passed: bool,
    /// Every reason for failing: those of the runs, and of the tables.
    pub reasons: Vec<String>,
    /// In the order of the history's runs.
    pub runs: Vec<RunVerdict>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct RunVerdict {
    pub name: String,
    pub passed: bool,
    pub reasons: Vec<String>,
    pub unsafe_mode: Option<String>,
    pub checks: Vec<Check>,
    pub analysis: Analysis,
    pub sessions: Option<Vec<SessionFate>>,
}

pub fn judge(history: &History) -> Verdict {
    let runs: Vec<_> = history.runs.iter().map(judge_run).collect();
    let mut reasons = Vec::new();
    for run in &runs {
        let prefix = if runs.len() > 1 {
            format!("{}: ", run.name)
        } else {
            String::new()
        };
        reasons.extend(run.reasons.iter().map(|reason| format!("{prefix}{reason}")));
    }
    reasons.extend(history.tables.iter().flat_map(mismatches));
    if !has_evidence(history) {
        reasons.push("nothing was recorded that could pass or fail".to_owned());
    }
    Verdict {
        passed: reasons.is_empty(),
        reasons,
        runs,
    }
}

fn judge_run(run: &Run) -> RunVerdict {
    let analysis = check(run);
    let stopped = run
        .error
        .iter()
        .map(|error| format!("stopped early: {error}"));
    let unwanted = analysis
        .findings
        .iter()
        .filter(|finding| {
            !run.must_find.contains(&finding.kind) && !run.may_find.contains(&finding.kind)
        })
        .map(|finding| format!("{}: {}", finding.kind, finding.count));
    let missing = run
        .must_find
        .iter()
        .filter(|kind| analysis.count(**kind) == 0)
        .map(|kind| format!("{kind}: expected some, found none"));
    let unmet = run
        .checks
        .iter()
        .filter(|check| !check.passed)
        .map(|check| {
            format!(
                "{}: {}, expected {}",
                check.name, check.measured, check.expected
            )
        });
    let reasons: Vec<_> = stopped
        .chain(unwanted)
        .chain(missing)
        .chain(unmet)
        .collect();
    RunVerdict {
        name: run.name.clone(),
        passed: reasons.is_empty(),
        reasons,
        unsafe_mode: run.unsafe_mode.clone(),
        checks: run.checks.clone(),
        analysis,
        sessions: run.sessions.clone(),
    }
}

/// A row goes by its first cell.
pub(crate) fn mismatches(table: &Table) -> Vec<String> {
    let mut reasons = Vec::new();
    for row in &table.rows {
        for (position, cell) in row.iter().enumerate().filter(|(_, cell)| !cell.passed) {
            let prefix = match table.rows.len() {
                1 => String::new(),
                _ => format!("{}, ", row[0].measured),
            };
            reasons.push(format!(
                "{prefix}{}: {}, expected {}",
                table.columns.get(position).unwrap_or(&table.title),
                cell.measured,
                cell.expected.as_deref().unwrap_or("something else")
            ));
        }
    }
    reasons
}

fn has_evidence(history: &History) -> bool {
    let mut cells = history
        .tables
        .iter()
        .flat_map(|table| &table.rows)
        .flatten();
    let observed =
        |run: &Run| !(run.workloads.is_empty() && run.probes.is_empty() && run.checks.is_empty());
    cells.any(|cell| cell.expected.is_some()) || history.runs.iter().any(observed)
}
