//! From a project to its budget.

use std::collections::BTreeMap;
use std::path::Path;

use crate::compose::Project;
use crate::links::{self, Links, Map};
use crate::mounts::{Content, Disk};
use crate::settings::App;
use crate::{
    Budget, Client, Error, Note, Number, Remark, Source, Uncounted, defaults, limit, pooler, pools,
    servers,
};

/// A budget, and what there is to say about how it was found.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Reading {
    pub budget: Budget,
    pub notes: Vec<Note>,
}

impl Budget {
    /// Reads the output of `docker compose config --format json`. Every mounted file counts as unread.
    pub fn from_compose(json: &str) -> Result<Budget, Error> {
        let unread = |_: &Path| Content::Unreadable("no files were at hand".to_owned());
        Ok(Reading::of(json, &unread)?.budget)
    }
}

impl From<Budget> for Reading {
    fn from(budget: Budget) -> Reading {
        Reading {
            budget,
            notes: Vec::new(),
        }
    }
}

impl Reading {
    /// `json` is the output of `docker compose config --format json`. `host` gives what is at a
    /// path that the project mounts, or below one.
    pub fn of(json: &str, host: &dyn Fn(&Path) -> Content) -> Result<Reading, Error> {
        let project: Project = serde_json::from_str(json)?;
        let apps: BTreeMap<_, _> = (project.services.iter())
            .map(|(name, service)| {
                (
                    name.as_str(),
                    App::read(service, Disk::of(&project, service, host)),
                )
            })
            .collect();
        let map = Map::new(&project, &apps)?;
        let mut reading = Reading::default();
        let mut links = BTreeMap::new();
        for (&name, app) in &apps {
            if !map.ends.contains(name) || servers::is_pooler(app.service) {
                links.insert(name, map.links(name));
            } else if map.canonical(name) == name {
                let mut remarks = Vec::new();
                let database = limit::database(name, app.service, &app.disk, &mut remarks)?;
                reading.budget.databases.push(database);
                reading.note(name, remarks);
            }
        }
        let clients: Vec<_> = links
            .keys()
            .copied()
            .filter(|name| !links[name].is_empty())
            .collect();
        for &name in links.keys() {
            match clients.contains(&name) {
                true => reading.count(name, &apps[name], &links)?,
                false => reading.leave_out(name, &apps[name], map.clue(name, &clients)),
            }
        }
        reading.notes.sort();
        reading.notes.dedup();
        Ok(reading)
    }

    fn note(&mut self, service: &str, remarks: impl IntoIterator<Item = Remark>) {
        let note = |remark| Note {
            service: service.to_owned(),
            remark,
        };
        self.notes.extend(remarks.into_iter().map(note));
    }

    fn count(&mut self, name: &str, app: &App, links: &BTreeMap<&str, Links>) -> Result<(), Error> {
        let mut remarks = Vec::new();
        for (end, addresses) in &links[name] {
            let mut databases = self.budget.databases.iter_mut();
            let Some(database) = databases.find(|database| database.service == *end) else {
                self.budget.uncounted.push(Uncounted::BehindPooler {
                    service: name.to_owned(),
                    pooler: end.to_string(),
                });
                continue;
            };
            if servers::is_pooler(app.service) {
                let served = links.values().filter_map(|used| used.get(name));
                let served: Vec<_> = served.map(Vec::as_slice).collect();
                database
                    .clients
                    .push(pooler::client(name, app, addresses, &served, &mut remarks)?);
            } else {
                database
                    .clients
                    .extend(pools::clients(name, app, addresses, &mut remarks)?);
            }
        }
        self.note(name, remarks);
        Ok(())
    }

    /// A service with no link. If a clue says that it may have one, no database is known to fit.
    fn leave_out(&mut self, name: &str, app: &App, clue: Option<String>) {
        if let Some(clue) = clue {
            for database in &mut self.budget.databases {
                database.clients.push(Client {
                    service: name.to_owned(),
                    replicas: app.service.replicas(),
                    processes: Some(Number::new(1, Source::Default)),
                    pool: None,
                });
            }
            self.note(
                name,
                app.doubts
                    .iter()
                    .cloned()
                    .chain([Remark::Suspected { clue }]),
            );
            return;
        }
        let outside = links::addresses(app)
            .into_iter()
            .filter(|address| address.postgres);
        let outside: Vec<_> = outside
            .filter(|_| !defaults::is_no_client(app.service))
            .map(|address| Uncounted::Elsewhere {
                service: name.to_owned(),
                variable: address.within,
            })
            .collect();
        if outside.is_empty() && !links::is_settled(app.service) {
            self.note(name, [Remark::NoClient]);
        }
        self.budget.uncounted.extend(outside);
    }
}
