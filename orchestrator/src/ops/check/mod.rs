//! A project's connection budget, alone or beside what its databases really have open.

pub(super) mod live;
mod text;

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Context, Result};
use devral_budget::{Budget, Database, Note, Uncounted, Verdict};
use serde_json::{Value, json};

use super::gates::{self, Gate};
use crate::docker::project::Project;

pub struct Assessment {
    accounts: Vec<Account>,
    uncounted: Vec<Uncounted>,
    gates: Vec<Gate>,
    notes: Vec<Note>,
}

struct Account {
    database: Database,
    /// Open connections by service, if they were counted.
    open: Option<BTreeMap<String, u64>>,
}

impl Assessment {
    pub fn of(budget: Budget) -> Assessment {
        let accounts = budget.databases.into_iter().map(|database| Account {
            database,
            open: None,
        });
        Assessment {
            accounts: accounts.collect(),
            uncounted: budget.uncounted,
            gates: Vec::new(),
            notes: Vec::new(),
        }
    }

    /// With what the budget's reading had to say.
    pub fn with_notes(self, notes: Vec<Note>) -> Assessment {
        Assessment { notes, ..self }
    }

    pub async fn live(mut budget: Budget, project: &Project) -> Result<Assessment> {
        let mut containers = project.containers().await?;
        containers.retain(|container| container.is_running());
        let clients = budget
            .databases
            .iter()
            .flat_map(|database| &database.clients);
        for service in clients
            .map(|client| client.service.clone())
            .collect::<BTreeSet<_>>()
        {
            let running = containers
                .iter()
                .filter(|container| container.service == service)
                .count();
            budget.set_running(&service, running as u64);
        }
        let mut assessment = Assessment::of(budget);
        for account in &mut assessment.accounts {
            let open = live::inspect(&mut account.database, &project.engine, &containers).await;
            account.open = Some(open.with_context(|| {
                format!(
                    "cannot count the connections of {}",
                    account.database.service
                )
            })?);
        }
        assessment.gates = gates::ask(&project.engine, &containers).await;
        Ok(assessment)
    }

    /// With no database found, nothing is known to fit.
    pub fn verdict(&self) -> Verdict {
        self.accounts
            .iter()
            .map(Account::verdict)
            .max()
            .unwrap_or(Verdict::Unknown)
    }

    pub fn to_json(&self) -> Value {
        json!({
            "verdict": self.verdict(),
            "databases": self.accounts.iter().map(Account::to_json).collect::<Vec<_>>(),
            "uncounted": self.uncounted,
            "gates": self.gates,
            "notes": self.notes,
        })
    }
}

impl Account {
    /// Each service with more open than the budget gives it, and by how many.
    fn surpluses(&self) -> impl Iterator<Item = (&str, u64)> {
        self.open.iter().flatten().filter_map(|(service, open)| {
            let stated = self.database.demand() - self.database.others(service);
            (*open > stated).then(|| (service.as_str(), open - stated))
        })
    }

    fn demand(&self) -> u64 {
        self.database
            .demand()
            .saturating_add(self.surpluses().map(|(_, surplus)| surplus).sum())
    }

    /// A service with a surplus has shown that its stated pool is no bound.
    fn verdict(&self) -> Verdict {
        if self
            .database
            .usable()
            .is_some_and(|usable| self.demand() > usable)
        {
            Verdict::Exceeds
        } else if self
            .surpluses()
            .any(|(service, _)| service != live::OUTSIDE)
        {
            Verdict::Unknown
        } else {
            self.database.verdict()
        }
    }

    fn spare_replicas(&self, service: &str) -> Option<u64> {
        let spare = self.database.spare_replicas(service);
        match self.verdict() {
            Verdict::Fits => spare.and(
                (self.database.usable()? - self.demand())
                    .checked_div(self.database.per_replica(service)),
            ),
            Verdict::Exceeds => Some(0),
            Verdict::Unknown => None,
        }
    }

    fn to_json(&self) -> Value {
        let database = &self.database;
        let clients = database.clients.iter().map(|client| {
            json!({
                "service": client.service,
                "replicas": client.replicas,
                "processes": client.processes,
                "pool": client.pool,
                "assumed": client.is_assumed(),
                "demand": client.is_stated().then(|| client.demand()),
                "spare_replicas": self.spare_replicas(&client.service),
            })
        });
        json!({
            "service": database.service,
            "kind": database.kind,
            "limit": database.limit,
            "reserved": database.reserved,
            "usable": database.usable(),
            "demand": self.demand(),
            "verdict": self.verdict(),
            "clients": clients.collect::<Vec<_>>(),
            "open": self.open,
            "gaps": database.gaps(),
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn open_connections_that_the_files_do_not_explain_change_the_verdict() {
        let project = r#"{"services": {"db": {"image": "postgres"}, "web": {"environment": {"URL": "postgres://db/x?pool=10"}}}}"#;
        for (service, open, demand, verdict) in [
            ("web", 10, 10, Verdict::Fits),
            ("web", 11, 11, Verdict::Unknown),
            ("cron", 1, 11, Verdict::Unknown),
            (live::OUTSIDE, 87, 97, Verdict::Fits),
            (live::OUTSIDE, 88, 98, Verdict::Exceeds),
        ] {
            let database = Budget::from_compose(project).unwrap().databases.remove(0);
            let account = Account {
                database,
                open: Some([(service.to_owned(), open)].into()),
            };
            assert_eq!(
                (account.demand(), account.verdict()),
                (demand, verdict),
                "{service} {open}"
            );
        }
    }
}
