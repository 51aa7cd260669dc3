//! Connection strings: URLs, libpq's `key=value` words, and .NET's `Key=Value;` lists.

use crate::compose::split;
use crate::names::Name;
use crate::settings::Setting;
use crate::spellings::{self, folded};
use crate::{Number, Source};

#[derive(Clone, Debug, Default)]
pub struct Connection {
    /// The variable or the file that holds it, or `command`.
    pub within: String,
    /// That of its setting.
    pub name: Name,
    /// Each is `host`, `host:port` or a socket's folder. A URL may have none.
    pub hosts: Vec<String>,
    /// Its scheme is PostgreSQL's, so whatever it points at speaks that protocol.
    pub postgres: bool,
    pub user: String,
    pub database: String,
    /// It is a host's name alone, which may only repeat that of a connection string.
    pub bare: bool,
    parameters: Vec<(String, String)>,
}

impl Connection {
    pub fn parse(setting: &Setting) -> Option<Connection> {
        let text = &setting.value;
        let mut connection = match text.split_once("://") {
            Some((scheme, _)) if spellings::OTHER_SCHEMES.contains(&scheme) => return None,
            Some((scheme, rest)) if !scheme.contains([';', ' ']) => from_url(scheme, rest),
            _ => from_pairs(text),
        };
        connection.within = setting.within();
        connection.name = setting.name.clone();
        let stated = |keys| {
            connection
                .parameter(keys)
                .map(|(_, value)| value.to_owned())
        };
        let hosts = stated(spellings::HOST_PARAMETERS);
        let port = stated(&["port"])
            .map(|port| format!(":{port}"))
            .unwrap_or_default();
        let user = stated(spellings::USER_PARAMETERS);
        let database = stated(spellings::NAME_PARAMETERS);
        if let Some(hosts) = hosts {
            connection.hosts = hosts
                .split(',')
                .map(|host| format!("{}{port}", host.trim()))
                .collect();
        }
        connection.user = user.unwrap_or(connection.user);
        connection.database = database.unwrap_or(connection.database);
        (connection.postgres || !connection.hosts.is_empty()).then_some(connection)
    }

    pub fn bare(setting: &Setting, hosts: Vec<String>) -> Connection {
        Connection {
            within: setting.within(),
            name: setting.name.clone(),
            hosts,
            bare: true,
            ..Connection::default()
        }
    }

    /// The outer `None`: it says nothing of a pool. The inner: what it says is no number.
    pub fn pool(&self) -> Option<Option<Number>> {
        let (key, value) = self.parameter(spellings::POOL_PARAMETERS)?;
        Some(Number::parse(value, Source::parameter(&self.within, key)))
    }

    /// Whether a driver would serve both from one pool.
    pub fn same_pool(&self, other: &Connection) -> bool {
        if self.name.is_for_reads() != other.name.is_for_reads() {
            return false;
        }
        if self.bare != other.bare {
            return true;
        }
        (&self.user, &self.database) == (&other.user, &other.database)
            && match (self.pool(), other.pool()) {
                (None, None) => true,
                _ => self.parameters == other.parameters && self.hosts == other.hosts,
            }
    }

    fn parameter(&self, keys: &[&'static str]) -> Option<(&'static str, &str)> {
        keys.iter().find_map(|key| {
            let wanted = folded(key);
            let (_, value) = self.parameters.iter().rfind(|(name, _)| *name == wanted)?;
            Some((*key, value.as_str()))
        })
    }
}

/// Split by hand, as a URL parser refuses both lists of hosts and unescaped passwords.
fn from_url(scheme: &str, rest: &str) -> Connection {
    let (location, query) = rest
        .rsplit_once('?')
        .filter(|(_, query)| query.contains('='))
        .unwrap_or((rest, ""));
    let (login, place) = location.rsplit_once('@').unwrap_or(("", location));
    let (hosts, database) = place.split_once('/').unwrap_or((place, ""));
    Connection {
        hosts: hosts
            .split(',')
            .filter(|host| !host.is_empty())
            .map(|host| host.replace("%2F", "/").replace("%2f", "/"))
            .collect(),
        postgres: scheme.to_ascii_lowercase().contains("postg"),
        user: login.split(':').next().unwrap_or_default().to_owned(),
        database: database.to_owned(),
        parameters: url::form_urlencoded::parse(query.as_bytes())
            .map(|(key, value)| (folded(&key), value.into_owned()))
            .collect(),
        ..Connection::default()
    }
}

fn from_pairs(text: &str) -> Connection {
    let pairs = |parts: Vec<String>| -> Vec<(String, String)> {
        let pairs = parts.iter().filter_map(|part| part.split_once('='));
        // PDO puts its driver's name before the first key.
        pairs
            .map(|(key, value)| {
                (
                    folded(key.trim_start_matches("pgsql:")),
                    value.trim().to_owned(),
                )
            })
            .collect()
    };
    // A password may hold the other form's separator, so take the reading that finds more.
    let listed = pairs(text.split(';').map(str::to_owned).collect());
    let worded = pairs(split(text));
    let parameters = if worded.len() > listed.len() {
        worded
    } else {
        listed
    };
    Connection {
        parameters,
        ..Connection::default()
    }
}
