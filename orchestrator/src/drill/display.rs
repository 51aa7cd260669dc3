//! What `devral drill` prints.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use anyhow::Result;
use serde_json::json;

use super::campaign::{Finished, Planned};
use super::file::Drill;
use super::{catalog, fates, table};
use crate::output;

const ERRORS_SHOWN: usize = 3;

pub fn list(json: bool) -> Result<()> {
    let names = catalog::builtin()?.into_iter().map(|(name, _)| name);
    let drills: Vec<_> = names
        .map(|name| catalog::load(&name, &[]))
        .collect::<Result<_>>()?;
    if json {
        let entry = |drill: &Drill| json!({"drill": drill.name, "description": drill.description, "on_request": drill.on_request});
        output::print_json(&json!({"drills": Vec::from_iter(drills.iter().map(entry))}))?;
    } else {
        let rows = drills.into_iter().map(|drill| {
            let note = if drill.on_request {
                " (on request)"
            } else {
                ""
            };
            vec![drill.name, drill.description + note]
        });
        output::print(output::table(&["DRILL", "WHAT IT SHOWS"], rows))?;
    }
    Ok(())
}

pub fn plans(plans: &[Planned], json: bool) -> Result<()> {
    let mut cases = Vec::new();
    for case in plans.iter().flat_map(|plan| &plan.drill.cases) {
        let steps: Vec<_> = case.steps.iter().map(|step| step.title.as_str()).collect();
        if !json {
            output::print(format!("{}\n  {}", case.name, steps.join("\n  ")))?;
        }
        cases.push(json!({"name": case.name, "steps": steps}));
    }
    if json {
        output::print_json(&json!({"cases": cases}))?;
    }
    Ok(())
}

pub fn summary(
    Finished {
        history,
        verdict,
        folder,
        ..
    }: &Finished,
) -> String {
    let word = if verdict.passed { "PASSED" } else { "FAILED" };
    let mut lines = vec![format!("{}: {word}", history.drill)];
    lines.extend(history.tables.iter().map(table::render));
    for run in &verdict.runs {
        if let Some(sessions @ [_, ..]) = run.sessions.as_deref() {
            let sentence: String = fates::sentence(sessions);
            lines.push(format!("Sessions in {}: {sentence}", run.name));
        }
        for workload in &run.analysis.workloads {
            let (name, errors) = (&workload.name, commonest(&workload.errors));
            lines
                .extend(errors.map(|errors| format!("Errors of {name} in {}: {errors}", run.name)));
        }
        let mode = run
            .unsafe_mode
            .as_ref()
            .map(|mode| format!(" (UNSAFE mode {mode})"));
        let found = run
            .analysis
            .findings
            .iter()
            .map(|f| format!("{}: {}", f.kind, f.count));
        let found = Vec::from_iter(found).join("; ");
        if !found.is_empty() {
            lines.push(format!(
                "The checker failed {}{}: {found}",
                run.name,
                mode.unwrap_or_default()
            ));
        }
    }
    lines.extend(verdict.reasons.iter().map(|reason| format!("- {reason}")));
    lines.push(format!(
        "Report: {}\n",
        folder.join(devral_history::REPORT_FILE).display()
    ));
    lines.join("\n")
}

/// `None` if there were no errors.
fn commonest(errors: &BTreeMap<String, usize>) -> Option<String> {
    let mut errors: Vec<(&String, &usize)> = errors.iter().collect();
    errors.sort_by_key(|(_, count)| Reverse(**count));
    let (shown, rest) = errors.split_at(errors.len().min(ERRORS_SHOWN));
    let mut parts: Vec<String> = (shown.iter())
        .map(|(error, count)| format!("{count} x {error}"))
        .collect();
    let others: usize = rest.iter().map(|(_, count)| **count).sum();
    parts.extend((others > 0).then(|| format!("{others} others")));
    (!parts.is_empty()).then(|| parts.join("; "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_commonest_errors_are_named_and_the_rest_counted() {
        let errors = [("a", 1), ("HTTP 404", 90), ("b", 5), ("c", 2), ("d", 1)];
        let errors = errors.map(|(error, count)| (error.to_owned(), count));
        let text = "90 x HTTP 404; 5 x b; 2 x c; 2 others";
        assert_eq!(commonest(&errors.into()).unwrap(), text);
        assert_eq!(commonest(&BTreeMap::new()), None);
    }
}
