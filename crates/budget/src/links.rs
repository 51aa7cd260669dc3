//! Who connects to whom.

use std::collections::{BTreeMap, BTreeSet};

use crate::compose::{Project, Service};
use crate::connection::Connection;
use crate::names::{Name, Shape};
use crate::network::{self, resolve};
use crate::settings::{App, Setting};
use crate::spellings::{self, label};
use crate::{Error, Part, defaults, servers};

/// For each database or pooler that a service uses, the addresses that name it: none if only a
/// label, a shared socket or `depends_on` does.
pub type Links<'a> = BTreeMap<&'a str, Vec<Connection>>;

pub struct Map<'a> {
    project: &'a Project,
    apps: &'a BTreeMap<&'a str, App<'a>>,
    /// The services that accept PostgreSQL connections.
    pub ends: BTreeSet<&'a str>,
}

impl<'a> Map<'a> {
    /// An end is known by its image or settings, or because another service says so.
    pub fn new(
        project: &'a Project,
        apps: &'a BTreeMap<&'a str, App<'a>>,
    ) -> Result<Map<'a>, Error> {
        let mut ends = BTreeSet::new();
        for (&name, app) in apps {
            if servers::is_server(app.service) || servers::is_pooler(app.service) {
                ends.insert(name);
            }
            for database in labelled(app.service).into_iter().flatten() {
                ends.insert(resolve(project, name, database).ok_or_else(|| {
                    Error::NoSuchDatabase {
                        service: name.to_owned(),
                        database: database.to_owned(),
                    }
                })?);
            }
            for address in addresses(app)
                .iter()
                .filter(|_| labelled(app.service).is_none())
            {
                let is_end = |other: &&str| {
                    let service = &project.services[*other];
                    let likely = address.name.is_about_database()
                        && servers::may_be_server(service)
                        && !defaults::is_no_client(service)
                        && !service.is_one_of(spellings::OTHER_DATABASES);
                    address.postgres || (likely && *other != name)
                };
                let named = address
                    .hosts
                    .iter()
                    .filter_map(|host| resolve(project, name, host));
                ends.extend(named.filter(is_end));
            }
        }
        Ok(Map {
            project,
            apps,
            ends,
        })
    }

    /// All gates lead to one store and share one limit, so the first stands for them all.
    pub fn canonical(&self, name: &'a str) -> &'a str {
        let mut gates = self
            .apps
            .iter()
            .filter(|(_, app)| servers::is_gate(app.service));
        match gates.next() {
            Some((first, _)) if servers::is_gate(self.apps[name].service) => first,
            _ => name,
        }
    }

    pub fn links(&self, name: &str) -> Links<'a> {
        let (app, service) = (&self.apps[name], self.apps[name].service);
        let end = |host: &str| {
            resolve(self.project, name, host)
                .filter(|other| self.ends.contains(other) && *other != name)
                .map(|other| self.canonical(other))
        };
        let addresses = addresses(app);
        let mut links = Links::new();
        for address in &addresses {
            for end in address.hosts.iter().filter_map(|host| end(host)) {
                links.entry(end).or_default().push(address.clone());
            }
        }
        if let Some(labelled) = labelled(service) {
            let named = labelled.into_iter().filter_map(end);
            links = named
                .map(|end| (end, links.get(end).cloned().unwrap_or_default()))
                .collect();
        } else if is_exempt(service) {
            return Links::new();
        } else if links.is_empty() {
            // The address may be in the image. Waiting for the database gives a client away.
            let linked = service
                .links
                .iter()
                .filter_map(|link| link.split(':').next());
            let awaited = service.depends_on.keys().map(String::as_str).chain(linked);
            let sockets = network::sharing_socket(self.project, service);
            links.extend(
                awaited
                    .filter_map(end)
                    .chain(sockets)
                    .map(|end| (end, Vec::new())),
            );
        }
        // `postgres:///shop?pool=9` leads wherever the rest says.
        for used in links.values_mut() {
            used.extend(
                addresses
                    .iter()
                    .filter(|address| address.hosts.is_empty())
                    .cloned(),
            );
        }
        links
    }

    /// Why a service with no link may be a client all the same.
    pub fn clue(&self, name: &str, clients: &[&str]) -> Option<String> {
        let (app, service) = (&self.apps[name], self.apps[name].service);
        if is_settled(service) {
            return None;
        }
        let addresses = addresses(app);
        let of_database =
            |address: &&Connection| address.postgres || address.name.is_about_database();
        let mut leads_away = app.settings.iter().any(names_other_engine);
        for address in addresses.iter().filter(of_database) {
            for host in &address.hosts {
                match resolve(self.project, name, host) {
                    Some(other) if other == name => {}
                    Some(other)
                        if !self.apps[other]
                            .service
                            .is_one_of(spellings::OTHER_DATABASES) =>
                    {
                        return Some(format!(
                            "its {} leads to {other}, which may pass connections on",
                            address.within
                        ));
                    }
                    None if network::is_local(host) || host.contains('$') => {}
                    _ => leads_away = true,
                }
            }
        }
        let telling = |setting: &&Setting| {
            let name = &setting.name;
            name.shape() == Shape::Pool
                || (name.is_about_database() && name.holds(&["pass", "user", "host", "url", "dsn"]))
                || spellings::POOL_VARIABLES
                    .iter()
                    .any(|row| name.is(row.size))
        };
        let twin = clients
            .iter()
            .find(|client| self.apps[**client].service.has_image_of(service));
        if leads_away {
            None
        } else if app.hides_address {
            Some("a file holds its database's address".to_owned())
        } else if let Some(setting) = app.settings.iter().find(telling) {
            Some(format!("it has {}", setting.source))
        } else if let Some(twin) = twin {
            Some(format!("it runs the image of {twin}, which is a client"))
        } else {
            let known = defaults::of(app).is_some_and(|row| row.is_image());
            known.then(|| "its image is known to use PostgreSQL".to_owned())
        }
    }
}

/// As `DB_TYPE=sqlite` and `DATABASE_URL=file:app.db` do.
fn names_other_engine(setting: &Setting) -> bool {
    let start = setting.value.split(':').next().unwrap_or_default();
    setting.name.is_about_database() && Name::new(start).has(spellings::OTHER_ENGINES)
}

/// Whether it is known for certain which databases it uses.
pub fn is_settled(service: &Service) -> bool {
    labelled(service).is_some() || is_exempt(service)
}

fn is_exempt(service: &Service) -> bool {
    service.part().is_some_and(|part| part != Part::Replica)
        || defaults::is_no_client(service)
        || service.is_one_of(spellings::OTHER_DATABASES)
}

fn labelled(service: &Service) -> Option<Vec<&str>> {
    let names = service.label(label::DATABASE)?.split(',').map(str::trim);
    Some(names.filter(|name| *name != "none").collect())
}

/// Its connection strings, and then the hosts that it names by themselves.
pub fn addresses(app: &App) -> Vec<Connection> {
    let mut found: Vec<_> = app.settings.iter().filter_map(Connection::parse).collect();
    // `--db-url postgres://…` is read both as a flag and as a word.
    let named: Vec<_> = found
        .iter()
        .filter(|one| !one.name.folded.is_empty())
        .cloned()
        .collect();
    found.retain(|one| {
        !one.name.folded.is_empty()
            || !named.iter().any(|other| {
                other.hosts == one.hosts
                    && other.database == one.database
                    && other.within == one.within
            })
    });
    found.extend(app.settings.iter().filter_map(|setting| bare(app, setting)));
    found
}

fn bare(app: &App, setting: &Setting) -> Option<Connection> {
    let name = &setting.name;
    if !name.holds(spellings::HOST_VARIABLES)
        || name.ends_with(&["file", "port"])
        || setting.value.contains(['=', '@'])
        || setting.value.contains("://")
    {
        return None;
    }
    // DB_PORT, DB_USER and DB_NAME go with DB_HOST.
    let beside = |endings: &[&str]| {
        let mut all = app
            .settings
            .iter()
            .filter(|other| other.name.ends_with(endings) && other.name.is_about_database());
        all.find(|other| other.name.owner() == name.owner())
            .map(|other| other.value.clone())
    };
    let port = beside(&["port"]);
    // `localhost` or a path could be anything's, unless the name says that it is a database's.
    let hosts = (setting.value.split(',').map(str::trim))
        .filter(|host| name.is_about_database() || !network::is_local(host))
        .map(|host| match &port {
            Some(port) if !host.contains(':') => format!("{host}:{port}"),
            _ => host.to_owned(),
        });
    let mut address = Connection::bare(setting, hosts.collect());
    address.user = beside(&["user", "username"]).unwrap_or_default();
    address.database = beside(&["dbname", "databasename", "database", "db"]).unwrap_or_default();
    (!address.hosts.is_empty()).then_some(address)
}
