//! Adds up what the gates say that takeovers made of their sessions.

use std::collections::{BTreeMap, HashMap};

use devral_history::SessionFate;

use super::metrics::labelled;

const METRIC: &str = "devral_gate_takeover_sessions_total";
/// In the order in which reports list them.
pub const OUTCOMES: [&str; 4] = ["moved", "run_again", "resolved", "cut"];

/// By outcome and reason.
type Counts = BTreeMap<(String, String), u64>;

#[derive(Default)]
pub struct Fates {
    /// Each gate's last reading. What its first one holds came before the run.
    last: HashMap<String, Counts>,
    total: Counts,
}

impl Fates {
    pub fn read(&mut self, gate: &str, page: &str) {
        let now: Counts = labelled(page, METRIC)
            .filter_map(|series| {
                let [outcome, reason] = ["outcome", "reason"].map(|key| series.label(key));
                Some(((outcome?.into(), reason?.into()), series.value as u64))
            })
            .collect();
        // A gate of release 0.1 has no such metric.
        if now.is_empty() {
            return;
        }
        let Some(mut before) = self.last.insert(gate.to_owned(), now.clone()) else {
            return;
        };
        let has_restarted: bool = before.iter().any(|(key, old)| now.get(key) < Some(old));
        if has_restarted {
            before.clear();
        }
        for (key, count) in now {
            let added: u64 = count - before.get(&key).unwrap_or(&0);
            *self.total.entry(key).or_default() += added;
        }
    }

    /// Those that happened. `None` if no gate has had the metric.
    pub fn counts(&self) -> Option<Vec<SessionFate>> {
        let mut fates: Vec<SessionFate> = (self.total.iter())
            .filter(|(_, count)| **count > 0)
            .map(|((outcome, reason), count)| SessionFate {
                outcome: outcome.clone(),
                reason: reason.clone(),
                count: *count,
            })
            .collect();
        fates.sort_by_key(|fate| OUTCOMES.iter().position(|known| *known == fate.outcome));
        (!self.last.is_empty()).then_some(fates)
    }
}

/// As in "5 moved (4 idle, 1 only begun), 1 cut (1 listen)". Those of one outcome must be adjacent.
pub fn sentence(fates: &[SessionFate]) -> String {
    let clause = |group: &[SessionFate]| {
        let total: u64 = group.iter().map(|fate| fate.count).sum();
        let reasons: Vec<String> = (group.iter())
            .map(|fate| format!("{} {}", fate.count, fate.reason))
            .collect();
        format!("{total} {} ({})", group[0].outcome, reasons.join(", "))
    };
    let groups = fates.chunk_by(|one, next| one.outcome == next.outcome);
    Vec::from_iter(groups.map(clause))
        .join(", ")
        .replace('_', " ")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn page(idle: u64, begun: u64, listen: u64) -> String {
        format!(
            "# TYPE {METRIC} counter\n\
             {METRIC}{{outcome=\"cut\",reason=\"listen\"}} {listen}\n\
             {METRIC}{{outcome=\"moved\",reason=\"idle\"}} {idle}\n\
             {METRIC}{{outcome=\"moved\",reason=\"only_begun\"}} {begun}\n"
        )
    }

    #[test]
    fn counts_start_with_the_run_and_add_up_over_gates_and_restarts() {
        let mut fates = Fates::default();
        fates.read("old", "devral_gate_connections 3\n");
        assert_eq!(fates.counts(), None);
        fates.read("a", &page(100, 0, 7));
        fates.read("b", &page(0, 0, 0));
        assert_eq!(fates.counts(), Some(vec![]));
        fates.read("a", &page(103, 1, 7));
        fates.read("b", &page(2, 0, 1));
        fates.read("a", &page(0, 1, 0));
        fates.read("a", &page(4, 1, 0));
        assert_eq!(
            sentence(&fates.counts().unwrap()),
            "11 moved (9 idle, 2 only begun), 1 cut (1 listen)"
        );
    }
}
