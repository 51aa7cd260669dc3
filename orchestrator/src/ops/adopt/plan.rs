//! What adopting a service takes: whom to stop, what the store must be like, and what forbids it.

use std::collections::{BTreeMap, BTreeSet};

use devral_cluster::api::POSTGRES_PORT;
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::old::{Neighbour, Old};
use super::parameters::carried;
use crate::docker::compose::Config;
use crate::docker::engine::Container;
use crate::ops::import::check::{self, Findings};
use crate::ops::transfer::source::Source;

pub const NODES: [&str; 3] = ["store-1", "store-2", "store-3"];
pub const ARCHIVE: &str = "archive";
pub const VOLUMES: [&str; 8] = [
    "app-secrets",
    "gate",
    "store-1",
    "store-2",
    "store-3",
    "store-archive",
    "store-scratch",
    "store-secrets",
];
pub const NETWORK: &str = "store";

pub struct Plan {
    /// They are stopped for the copy.
    pub clients: Vec<Container>,
    pub locale: String,
    pub connection_limit: u32,
    pub extensions: BTreeSet<String>,
    pub parameters: BTreeMap<String, String>,
    pub passwords: Vec<String>,
    pub found: Findings,
}

impl Plan {
    pub fn client_limit(&self) -> u32 {
        self.connection_limit.max(2000)
    }

    pub fn new(config: &Config, old: &Old, neighbours: &[Neighbour], source: &mut Source) -> Self {
        let passwords: Vec<String> = password_guesses(old, neighbours);
        let mut found: Findings = check::examine(source, &passwords);
        found
            .obstacles
            .extend(layout_obstacles(config, old, neighbours));
        let is_connected = |role: &str| {
            source
                .facts
                .clients
                .iter()
                .any(|it| it.role.as_deref() == Some(role) && it.address.is_some())
        };
        for role in source
            .catalog
            .roles
            .iter()
            .filter(|role| is_connected(&role.name) && !check::can_log_in(role))
        {
            found.obstacles.push(format!(
                "clients log in as {0}, whose password is missing or stored as MD5 and in no service's settings; in psql, run \
                 `SET password_encryption = 'scram-sha-256'` and `\\password {0}`, and give the clients that password",
                role.name
            ));
        }
        let parameters = &source.facts.parameters;
        if parameters.get("ssl").is_some_and(|it| it == "on") {
            (found.warnings).push("the old server offers TLS and the gate will not, so a client that requires it will fail".to_owned());
        }
        let extensions = source
            .inventories
            .values()
            .flat_map(|it| it.extensions.iter().cloned());
        let largest = source.catalog.databases.iter().max_by_key(|it| it.bytes);
        let locale: &str = match largest.filter(|it| it.encoding == "UTF8") {
            Some(database) if database.collate == "C" && database.ctype != "C" => "C.UTF-8",
            Some(database) => &database.collate,
            None => "en_US.UTF-8",
        };
        let names: BTreeSet<String> = names_of(config, old);
        let clients = neighbours
            .iter()
            .filter(|it| is_client(it, config, old, &names, source));
        Self {
            clients: clients.map(|it| it.container.clone()).collect(),
            connection_limit: (parameters
                .get("max_connections")
                .and_then(|it| it.parse().ok()))
            .unwrap_or(100)
            .min(10_000),
            extensions: extensions.filter(|name| name != "plpgsql").collect(),
            parameters: carried(parameters, locale),
            locale: locale.to_owned(),
            passwords,
            found,
        }
    }
}

/// Every name by which the other containers can reach the old one.
fn names_of(config: &Config, old: &Old) -> BTreeSet<String> {
    let service: &Value = &config.0["services"][&old.container.service];
    let networks = service["networks"]
        .as_object()
        .into_iter()
        .flat_map(|it| it.values());
    let aliases = networks.flat_map(|network| network["aliases"].as_array().into_iter().flatten());
    (aliases
        .chain([&service["hostname"]])
        .filter_map(Value::as_str))
    .chain([&*old.container.service, &old.container.name])
    .map(str::to_owned)
    .collect()
}

fn is_client(
    neighbour: &Neighbour,
    config: &Config,
    old: &Old,
    names: &BTreeSet<String>,
    source: &Source,
) -> bool {
    let in_name = |letter: char| letter.is_alphanumeric() || "-_.".contains(letter);
    let mut texts = neighbour.environment.values().chain(&neighbour.command);
    let own = &neighbour.container.addresses;
    // One that is not running was stopped by an adoption that was killed.
    !neighbour.container.is_running()
        || texts.any(|text| {
            text.split(|letter| !in_name(letter))
                .any(|word| names.contains(word))
        })
        || !config.0["services"][&neighbour.container.service]["depends_on"][&old.container.service]
            .is_null()
        || (source.facts.clients.iter())
            .any(|client| own.values().any(|it| Some(*it) == client.address))
}

/// Each variable's value, and each word within one that could be a password in a URL or a list of keywords.
fn password_guesses(old: &Old, neighbours: &[Neighbour]) -> Vec<String> {
    let texts = neighbours
        .iter()
        .flat_map(|it| it.environment.values().chain(&it.command));
    let words = texts.flat_map(|text| {
        text.split([':', '@', '=', ' ', ';', '&', '\''])
            .chain([text.as_str()])
    });
    let words = words.flat_map(|word| {
        [
            word.to_owned(),
            percent_decode_str(word).decode_utf8_lossy().into_owned(),
        ]
    });
    old.address
        .password
        .iter()
        .cloned()
        .chain(BTreeSet::from_iter(words))
        .collect()
}

fn layout_obstacles(config: &Config, old: &Old, neighbours: &[Neighbour]) -> Vec<String> {
    let name: &str = &old.container.service;
    let mut found: Vec<String> = Vec::new();
    let taken = [
        ("services", &NODES[..]),
        ("services", &[ARCHIVE]),
        ("volumes", &VOLUMES),
        ("networks", &[NETWORK]),
    ];
    for (section, ours) in taken {
        let taken = ours
            .iter()
            .filter(|ours| config.0[section].get(ours).is_some());
        found.extend(taken.map(|it| {
            format!("devral needs the name {it} among the project's {section}; rename yours")
        }));
    }
    if old.address.port != POSTGRES_PORT {
        found.push(format!(
            "{name} listens on port {}, and the gate only on {POSTGRES_PORT}",
            old.address.port
        ));
    }
    if let Some(mode) = config.0["services"][name]["network_mode"].as_str() {
        found.push(format!(
            "{name} has network_mode {mode}, and the gate needs the project's networks"
        ));
    }
    for other in config.services() {
        if config.0["services"][other]["network_mode"] == format!("service:{name}").as_str() {
            found.push(format!(
                "{other} shares the network of {name}; let it connect to the host {name} instead"
            ));
        }
    }
    if let Some(socket) = old
        .mount_of(&old.socket_folder)
        .filter(|it| it.source.as_ref().is_some_and(|it| !it.is_empty()))
    {
        let sharers = neighbours
            .iter()
            .filter(|it| it.mounts.iter().any(|mount| mount.source == socket.source));
        found.extend(sharers.map(|it| {
            format!("{} shares the Unix socket of {name}, and the gate has none; let it connect to the host {name}", it.container.service)
        }));
    }
    if old
        .mount_of(&old.data_folder)
        .is_none_or(|it| it.source.as_ref().is_none_or(String::is_empty))
    {
        found.push(format!("{name} keeps its data in no volume, so there would be no way back; use `devral init` and `devral import`"));
    }
    found
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::import::address::Address;
    use crate::ops::transfer::catalog::Role;
    use crate::ops::transfer::source::Client;
    use bollard::models::{ContainerSummary, MountPoint};
    use serde_json::json;

    fn container(service: &str) -> Container {
        Container {
            service: service.into(),
            state: crate::docker::engine::State::Running,
            name: format!("shop-{service}-1"),
            ..ContainerSummary::default().into()
        }
    }

    fn mount(source: &str, destination: &str) -> MountPoint {
        MountPoint {
            source: Some(source.into()),
            destination: Some(destination.into()),
            ..MountPoint::default()
        }
    }

    fn old() -> Old {
        Old {
            container: container("db"),
            address: Address::parse("postgres://db").unwrap(),
            data_folder: "/pg/data".into(),
            socket_folder: "/run/pg".into(),
            mounts: vec![mount("/volumes/data", "/pg")],
        }
    }

    fn neighbour(service: &str, value: &str) -> Neighbour {
        Neighbour {
            container: container(service),
            environment: [("A".into(), value.into())].into(),
            command: Vec::new(),
            mounts: Vec::new(),
        }
    }

    #[test]
    fn clients_are_known_by_their_settings_their_dependency_or_their_sessions() {
        let config = Config(json!({"services": {
            "db": {"networks": {"default": {"aliases": ["pg"]}}},
            "job": {"depends_on": {"db": {}}},
        }}));
        let mut silent = neighbour("silent", "");
        silent
            .container
            .addresses
            .insert("default".into(), [10, 0, 0, 7].into());
        let all = [
            neighbour("web", "postgres://u:p%40ss@pg/x"),
            neighbour("job", ""),
            silent,
            neighbour("cache", "mydb dbs"),
        ];
        let mut source = Source::default();
        source.facts.is_superuser = true;
        source.facts.clients = vec![Client {
            role: Some("u".into()),
            address: Some([10, 0, 0, 7].into()),
        }];
        let role = |password: &str| Role {
            name: "u".into(),
            login: true,
            password: Some(postgres_protocol::password::md5(password.as_bytes(), "u")),
            ..Role::default()
        };
        source.catalog.roles = vec![role("p@ss")];
        let plan = Plan::new(&config, &old(), &all, &mut source);
        assert_eq!(
            Vec::from_iter(plan.clients.iter().map(|it| &it.service)),
            ["web", "job", "silent"]
        );
        assert_eq!(plan.found.obstacles, [""; 0]);

        source.catalog.roles = vec![role("elsewhere")];
        let plan = Plan::new(&config, &old(), &all, &mut source);
        assert!(plan.found.obstacles[0].contains("clients log in as u"));
    }

    #[test]
    fn what_the_gate_cannot_stand_in_for_is_refused() {
        let config = Config(json!({
            "services": {"db": {"network_mode": "host"}, "side": {"network_mode": "service:db"}},
            "volumes": {"gate": {}},
        }));
        let (mut old, mut web) = (old(), neighbour("web", ""));
        old.address.port = 5433;
        old.mounts = vec![mount("/volumes/socket", "/run/pg")];
        web.mounts = old.mounts.clone();
        let found = layout_obstacles(&config, &old, &[web]).join("\n");
        for words in [
            "name gate",
            "5433",
            "network_mode host",
            "side shares",
            "web shares",
            "no volume",
        ] {
            assert!(found.contains(words), "{words} in {found}");
        }
    }
}
