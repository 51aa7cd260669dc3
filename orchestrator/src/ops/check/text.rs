//! The budget for people: the sum, the source of each number, and what to do about a gap.

use std::collections::BTreeSet;
use std::fmt::{self, Display, Formatter};

use devral_budget::{Budget, Change, Client, Gap, Number, Remark, Uncounted, Verdict, label};

use super::{Account, Assessment, live};
use crate::output;

impl Display for Assessment {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let mut paragraphs: Vec<_> = self.accounts.iter().map(Account::to_string).collect();
        if self.accounts.is_empty() {
            paragraphs.push(format!(
                "This project has no PostgreSQL server or gate that devral recognises. Mark one with:\n  labels: {{{}: \"100\"}}",
                label::MAX_CONNECTIONS
            ));
        }
        paragraphs.extend(self.gates.iter().map(ToString::to_string));
        let notes = self.uncounted.iter().map(|uncounted| match uncounted {
            Uncounted::BehindPooler { service, pooler } => {
                format!("{service} is counted through {pooler}.")
            }
            Uncounted::Elsewhere { service, variable } => {
                format!("{service} is not counted: its {variable} leads outside this project.")
            }
        });
        let (idle, remarks): (Vec<_>, Vec<_>) =
            (self.notes.iter()).partition(|note| note.remark == Remark::NoClient);
        let idle: Vec<_> = idle.iter().map(|note| note.service.as_str()).collect();
        let idle = (!idle.is_empty() && !self.accounts.is_empty()).then(|| {
            format!(
                "No sign of a database was found in: {}. If one has a database, name it in the label {}.",
                idle.join(", "),
                label::DATABASE
            )
        });
        let notes = (notes.chain(remarks.iter().map(ToString::to_string))).chain(idle);
        paragraphs.push(notes.collect::<Vec<_>>().join("\n"));
        f.write_str(paragraphs.join("\n\n").trim_end())
    }
}

impl Display for Account {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let database = &self.database;
        let verdict = match self.verdict() {
            Verdict::Fits => "fits",
            Verdict::Unknown => "unknown",
            Verdict::Exceeds => "exceeds",
        };
        let bound = if database.clients.iter().all(Client::is_stated) {
            ""
        } else {
            "at least "
        };
        write!(
            f,
            "{}: {verdict}. Demand is {bound}{} of ",
            database.service,
            self.demand()
        )?;
        match database.usable() {
            Some(usable) => write!(
                f,
                "{usable} usable connections.\n  limit {}",
                sourced(database.limit.as_ref())
            )?,
            None => write!(f, "an unknown limit.")?,
        }
        for reserved in database
            .reserved
            .iter()
            .filter(|_| database.limit.is_some())
        {
            write!(f, " - reserved {}", sourced(Some(reserved)))?;
        }
        write!(f, "\n\n  {}", self.table().replace('\n', "\n  "))?;
        let advice = self.advice();
        if !advice.is_empty() {
            write!(f, "\n\n  {}", advice.join("\n  "))?;
        }
        Ok(())
    }
}

impl Account {
    fn table(&self) -> String {
        let mut header = vec![
            "service",
            "replicas",
            "x processes",
            "x pool",
            "= demand",
            "more replicas that fit",
        ];
        header.extend(self.open.as_ref().map(|_| "open now"));
        let mut shown = BTreeSet::new();
        let mut rows = Vec::new();
        for client in &self.database.clients {
            let mut row = cells(client);
            if shown.insert(&client.service) {
                row.push(figure(self.spare_replicas(&client.service)));
                row.extend(
                    self.open
                        .as_ref()
                        .map(|open| open.get(&client.service).unwrap_or(&0).to_string()),
                );
            }
            rows.push(row);
        }
        for (service, open) in self
            .open
            .iter()
            .flatten()
            .filter(|(service, _)| !shown.contains(service))
        {
            let mut row = vec![service.clone()];
            row.resize(header.len() - 1, String::new());
            row.push(open.to_string());
            rows.push(row);
        }
        if rows.is_empty() {
            return format!(
                "No client was found. Mark each with the label {}: {}",
                label::DATABASE,
                self.database.service
            );
        }
        output::table(&header, rows)
    }

    fn advice(&self) -> Vec<String> {
        let database = &self.database;
        let mut advice: Vec<_> = database.gaps().iter().map(request).collect();
        for (service, surplus) in self
            .surpluses()
            .filter(|(service, _)| *service != live::OUTSIDE)
        {
            advice.push(format!(
                "{service} has {surplus} more open than the Compose file accounts for."
            ));
        }
        let alone = Budget {
            databases: vec![database.clone()],
            ..Budget::default()
        };
        let largest = database.clients.iter().max_by_key(|client| client.demand());
        let as_it_is = largest.map(|client| Change {
            service: &client.service,
            replicas: client.replicas.value,
            overlap: 0,
        });
        if let Some(refusal) = as_it_is.and_then(|change| alone.admit(change).err()) {
            advice.push(format!("{refusal}."));
            advice.extend(alone.sharing_cure(&refusal));
        }
        advice.dedup();
        advice
    }
}

/// The label to add, and the bound on its value.
fn request(gap: &Gap) -> String {
    let (missing, meaning) = match gap.label {
        label::MAX_CONNECTIONS => ("its limit where devral can read it", "its max_connections"),
        label::PROCESSES => ("its number of processes", "the processes in one container"),
        _ => ("its pool", "the most connections of one process"),
    };
    let bound = match (gap.label, gap.bound) {
        (_, None) => String::new(),
        (label::MAX_CONNECTIONS, Some(least)) => {
            format!(" The demand so far needs {least} or more.")
        }
        (_, Some(0)) => " No room is left for it.".to_owned(),
        (_, Some(most)) => format!(" Up to {most} fits."),
    };
    format!(
        "{} does not state {missing}.{bound}\n    Add labels: {{{}: \"N\"}}, where N is {meaning}.",
        gap.service, gap.label
    )
}

fn cells(client: &Client) -> Vec<String> {
    let size = sourced(client.pool.as_ref().map(|pool| &pool.size));
    let pool = match client.pool.as_ref().and_then(|pool| pool.overflow.as_ref()) {
        Some(overflow) => format!("{size}\n+ {}", sourced(Some(overflow))),
        None => size,
    };
    let demand = figure(client.is_stated().then(|| client.demand()));
    vec![
        client.service.clone(),
        sourced(Some(&client.replicas)),
        sourced(client.processes.as_ref()),
        pool,
        demand,
    ]
}

fn sourced(number: Option<&Number>) -> String {
    number.map_or_else(
        || "not stated".to_owned(),
        |number| format!("{} ({})", number.value, number.source),
    )
}

fn figure(number: Option<u64>) -> String {
    number.map_or_else(|| "?".to_owned(), |number| number.to_string())
}
