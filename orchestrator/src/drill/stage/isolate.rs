//! Rewrites a resolved Compose model so that it shares nothing with a live copy of the stack.

use anyhow::{Result, bail};
use serde_json::{Map, Value, json};
use url::Url;

use crate::docker::compose::{Config, defined_part};
use crate::docker::engine::Part;

/// Drops `without`, frees the ports, and leaves Compose to name every container, network and volume
/// after the project. Folders of the host become read-only.
pub fn isolate(config: &Config, without: &[&str]) -> Result<Config> {
    let mut model = config.0.clone();
    remove(&mut model, &["name"]);
    remove(&mut model["services"], without);
    for (name, service) in entries(&mut model, "services") {
        if defined_part(service) == Some(Part::Archive) {
            keep_archive_inside(service, config);
        }
        let mode = service["network_mode"].as_str().unwrap_or_default();
        let lenders = service["volumes_from"].as_array().into_iter().flatten();
        let outside = (lenders.filter_map(Value::as_str).chain([mode]))
            .any(|from| from.starts_with("container:"));
        if mode == "host" || outside {
            bail!(
                "service {name} uses the host's network or a container outside the project, so a \
                 drill cannot have a copy of its own; change it under `stack.overlay`, or list it \
                 in `stack.without`"
            );
        }
        remove(service, &["container_name", "external_links", "profiles"]);
        if let Some(needs) = service.get_mut("depends_on") {
            remove(needs, without);
        }
        for port in items(service, "ports") {
            remove(port, &["published"]);
            port["host_ip"] = json!("127.0.0.1");
        }
        for mount in items(service, "volumes").filter(|mount| mount["type"] == "bind") {
            mount["read_only"] = json!(true);
        }
    }
    for (_, volume) in entries(&mut model, "volumes") {
        remove(volume, &["name", "external", "driver"]);
        if volume["driver_opts"]["type"] != "tmpfs" {
            remove(volume, &["driver_opts"]);
        }
    }
    for (_, network) in entries(&mut model, "networks") {
        remove(network, &["name", "external", "driver", "driver_opts"]);
    }
    Ok(Config(model))
}

/// A copy archives to a volume of its own, unless its S3 server is one of its services.
fn keep_archive_inside(archiver: &mut Value, config: &Config) {
    const S3: &str = "DEVRAL_ARCHIVE_S3_";
    let url = archiver["environment"][format!("{S3}URL")].as_str();
    let url: Option<Url> = url.and_then(|url| url.trim().parse().ok());
    let is_inside =
        url.is_some_and(|url| config.services().any(|name| Some(name) == url.host_str()));
    if let Some(variables) = archiver["environment"]
        .as_object_mut()
        .filter(|_| !is_inside)
    {
        variables.retain(|name, _| !name.starts_with(S3));
    }
    let is_folder = |mount: &&mut Value| {
        mount["type"] == "bind" && mount["target"] == "/var/lib/devral-archive"
    };
    for mount in items(archiver, "volumes").filter(is_folder) {
        *mount = json!({ "type": "volume", "target": mount["target"] });
    }
}

fn remove(object: &mut Value, keys: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|key, _| !keys.contains(&key.as_str()));
    }
}

fn entries<'a>(of: &'a mut Value, key: &str) -> impl Iterator<Item = (&'a String, &'a mut Value)> {
    let object = of.get_mut(key).and_then(Value::as_object_mut);
    object.into_iter().flat_map(Map::iter_mut)
}

fn items<'a>(of: &'a mut Value, key: &str) -> impl Iterator<Item = &'a mut Value> {
    let list = of.get_mut(key).and_then(Value::as_array_mut);
    list.into_iter().flatten()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_of_the_live_stack_is_left_to_write_to() {
        let live = Config(json!({
            "name": "shop",
            "services": {
                "db": {
                    "container_name": "shop-db",
                    "ports": [{"target": 5432, "published": "5432"}],
                    "volumes": [{"type": "bind", "source": "/srv/pg"}, {"type": "volume"}],
                    "depends_on": {"metrics": {}},
                },
                "metrics": {},
            },
            "volumes": {
                "data": {"name": "prod-data", "external": true},
                "disk": {"driver_opts": {"type": "none", "o": "bind", "device": "/srv"}},
                "small": {"driver_opts": {"type": "tmpfs"}},
            },
            "networks": {"edge": {"name": "proxy", "external": true, "internal": true}},
        }));
        let expected = json!({
            "services": {"db": {
                "ports": [{"target": 5432, "host_ip": "127.0.0.1"}],
                "volumes": [
                    {"type": "bind", "source": "/srv/pg", "read_only": true},
                    {"type": "volume"},
                ],
                "depends_on": {},
            }},
            "volumes": {"data": {}, "disk": {}, "small": {"driver_opts": {"type": "tmpfs"}}},
            "networks": {"edge": {"internal": true}},
        });
        assert_eq!(isolate(&live, &["metrics"]).unwrap().0, expected);
    }

    #[test]
    fn a_service_on_the_hosts_network_is_refused_by_name() {
        let live = Config(json!({"services": {"web": {"network_mode": "host"}}}));
        let refusal = isolate(&live, &[]).err().unwrap().to_string();
        assert!(refusal.contains("service web uses the host's network"));
    }

    #[test]
    fn a_copy_never_reaches_the_live_archive() {
        let archiver = |url: &str| {
            let model = json!({ "services": { "s3": {}, "archive": {
                "labels": { "devral.part": "archive" },
                "environment": { "DEVRAL_ARCHIVE_S3_URL": url, "DEVRAL_ARCHIVE_S3_KEY": "key" },
                "volumes": [{ "type": "bind", "source": "/srv/archive", "target": "/var/lib/devral-archive" }],
            } } });
            isolate(&Config(model), &[]).unwrap().0["services"]["archive"].take()
        };
        let copy = archiver("https://s3.example.com/shop");
        assert_eq!(copy["environment"], json!({}));
        assert_eq!(
            copy["volumes"],
            json!([{ "type": "volume", "target": "/var/lib/devral-archive" }])
        );
        assert_eq!(
            archiver("https://s3:9000/shop")["environment"]["DEVRAL_ARCHIVE_S3_KEY"],
            "key"
        );
    }
}
