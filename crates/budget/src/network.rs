//! Which service answers at an address.

use std::path::Path;

use crate::compose::{Project, Service};
use crate::{limit, servers, spellings};

const POSTGRES_PORT: &str = "5432";

/// The service that `from` reaches at `host`, `host:port` or a socket's path.
pub fn resolve<'a>(project: &'a Project, from: &str, address: &str) -> Option<&'a str> {
    let client = project.services.get(from)?;
    let mut parts = address.split(':');
    let (host, port) = (parts.next()?, parts.next().unwrap_or(POSTGRES_PORT));
    if host.starts_with('/') {
        return by_socket(project, client, host);
    }
    let linked = (client.links.iter())
        .filter_map(|link| link.split_once(':'))
        .find(|(_, alias)| *alias == host);
    let host = linked.map_or(host, |(service, _)| service);
    let in_namespace = |wanted: &str| {
        find(project, |name, service| {
            namespace(project, name) == wanted && listens(service, port)
        })
    };
    let published = || find(project, |_, service| service.publishes(port));
    if spellings::LOOPBACK.contains(&host) {
        let own = namespace(project, from);
        let owner = || find(project, |name, _| name == own && name != from);
        return in_namespace(own).or_else(owner).or_else(published);
    }
    if spellings::DOCKER_HOSTS.contains(&host) {
        return published().or_else(|| in_namespace(HOST));
    }
    let named = find(project, |name, _| name.eq_ignore_ascii_case(host)).or_else(|| {
        find(project, |_, service| {
            service
                .aliases()
                .any(|alias| alias.eq_ignore_ascii_case(host))
        })
    })?;
    // A server may live in the network of the service that is named, unless that is one itself.
    let lodger = in_namespace(named).filter(|_| !accepts(&project.services[named]));
    lodger.or(Some(named))
}

pub fn is_local(address: &str) -> bool {
    let host = address.split(':').next().unwrap_or_default();
    host.starts_with('/')
        || spellings::LOOPBACK.contains(&host)
        || spellings::DOCKER_HOSTS.contains(&host)
}

/// The servers whose socket folder the client mounts too.
pub fn sharing_socket<'a>(project: &'a Project, client: &Service) -> impl Iterator<Item = &'a str> {
    let targets = client
        .volumes
        .iter()
        .filter_map(|mount| mount.target.as_deref());
    targets.filter_map(|target| by_socket(project, client, target))
}

fn by_socket<'a>(project: &'a Project, client: &Service, path: &str) -> Option<&'a str> {
    let own = source_of(client, path)?;
    find(project, |_, server| {
        let stated = limit::in_command(server, "unix_socket_directories")
            .map(|(text, _)| text)
            .unwrap_or_default();
        let mut folders = stated
            .split(',')
            .chain(spellings::SOCKET_FOLDERS.iter().copied());
        accepts(server) && folders.any(|folder| source_of(server, folder.trim()) == Some(own))
    })
}

/// The volume or the host's folder that holds a path.
fn source_of<'a>(service: &'a Service, path: &str) -> Option<&'a str> {
    // /var/run is a link to /run.
    let real = |path: &str| path.replacen("/var/run", "/run", 1);
    let holding = service.volumes.iter().filter(|mount| {
        (mount.target.as_deref())
            .is_some_and(|target| Path::new(&real(path)).starts_with(real(target)))
    });
    let deepest = holding.max_by_key(|mount| mount.target.as_ref().map(String::len))?;
    Some(deepest.source.as_str()).filter(|source| !source.is_empty())
}

/// No service can have this name.
const HOST: &str = "(host)";

/// Whose network a service lives in.
fn namespace<'a>(project: &'a Project, name: &'a str) -> &'a str {
    let mode = |name: &str| project.services.get(name)?.network_mode.as_deref();
    let owner = mode(name)
        .and_then(|mode| mode.strip_prefix("service:"))
        .unwrap_or(name);
    if mode(owner) == Some("host") {
        HOST
    } else {
        owner
    }
}

fn accepts(service: &Service) -> bool {
    servers::is_server(service) || servers::is_pooler(service)
}

fn listens(service: &Service, port: &str) -> bool {
    let variable = ["LISTEN_PORT", "PGBOUNCER_PORT"]
        .iter()
        .find_map(|name| service.variable(name));
    let stated = match servers::is_pooler(service) {
        true => variable.map(|(text, _)| text.to_owned()),
        false => limit::in_command(service, "port").map(|(text, _)| text),
    };
    accepts(service) && stated.as_deref().unwrap_or(POSTGRES_PORT) == port
}

fn find(project: &Project, wanted: impl Fn(&str, &Service) -> bool) -> Option<&str> {
    let (name, _) = project
        .services
        .iter()
        .find(|(name, service)| wanted(name, service))?;
    Some(name)
}
