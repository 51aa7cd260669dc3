//! Which network leads to the source.

use std::collections::BTreeSet;
use std::net::IpAddr;

use anyhow::{Result, bail, ensure};

use super::address::Address;
use crate::docker::engine::{Container, label};

#[derive(Debug, PartialEq, Eq)]
pub enum Route {
    Container {
        network: String,
        address: IpAddr,
        port: u16,
    },
    /// A server of the host itself.
    Host,
    Outside,
}

/// A host is first looked for among `containers`: by name, address or published port, or as a
/// service, where one of `project` comes first.
pub fn find(source: &Address, project: &str, containers: &[Container]) -> Result<Route> {
    let ip: Option<IpAddr> = source.host.parse().ok();
    let is_local: bool = source.host == "localhost" || ip.is_some_and(|ip| ip.is_loopback());
    let published = |container: &Container| {
        let mut ports = container.ports.iter();
        ports
            .find(|(_, on_host)| is_local && on_host.port() == source.port)
            .map(|(port, _)| *port)
    };
    let is_service = |container: &Container| container.service == source.host;
    let tests: [&dyn Fn(&Container) -> bool; 3] = [
        &|it| {
            it.name == source.host
                || published(it).is_some()
                || it.addresses.values().any(|own| Some(*own) == ip)
        },
        &|it| is_service(it) && it.label(label::PROJECT) == Some(project),
        &is_service,
    ];
    let mut matches = tests
        .iter()
        .map(|test| Vec::from_iter(containers.iter().filter(|it| test(it))));
    let Some(found) = matches.find(|found| !found.is_empty()) else {
        return Ok(if is_local {
            Route::Host
        } else {
            Route::Outside
        });
    };
    let [container] = found[..] else {
        let names: BTreeSet<&str> = found.iter().map(|it| it.name.as_str()).collect();
        bail!(
            "{} could be any of {names:?}; put one of those names in the URL",
            source.host
        );
    };
    ensure!(
        container.is_running(),
        "{container} is {}; start it",
        container.state
    );
    Ok(match container.addresses.first_key_value() {
        Some((network, address)) => Route::Container {
            network: network.clone(),
            address: *address,
            port: published(container).unwrap_or(source.port),
        },
        None => Route::Host,
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::docker::engine::State;

    fn container(project: &str, last: u8) -> Container {
        Container {
            name: format!("{project}-db-1"),
            service: "db".into(),
            state: State::Running,
            labels: [(label::PROJECT.into(), project.into())].into(),
            addresses: [(project.into(), [10, 0, 0, last].into())].into(),
            ports: [(5432, ([127, 0, 0, 1], 6000 + u16::from(last)).into())].into(),
            ..bollard::models::ContainerSummary::default().into()
        }
    }

    #[test]
    fn a_container_is_found_by_any_of_its_names_and_never_by_a_guess() {
        let all = [container("old", 1), container("new", 2)];
        let route = |host: &str, project| {
            find(
                &Address::parse(&format!("postgres://{host}")).unwrap(),
                project,
                &all,
            )
        };
        for (host, project) in [
            ("old-db-1", "new"),
            ("db", "old"),
            ("localhost:6001", "x"),
            ("10.0.0.1", "x"),
        ] {
            let expected = Route::Container {
                network: "old".into(),
                address: [10, 0, 0, 1].into(),
                port: 5432,
            };
            assert_eq!(route(host, project).unwrap(), expected);
        }
        assert!(
            route("db", "x")
                .unwrap_err()
                .to_string()
                .contains("old-db-1")
        );
        assert_eq!(route("127.0.0.1", "x").unwrap(), Route::Host);
        assert_eq!(route("db.example.com", "x").unwrap(), Route::Outside);
    }
}
