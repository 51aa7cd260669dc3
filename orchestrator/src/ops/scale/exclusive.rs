//! What a service holds that only so many of its containers can have at once.

use serde_json::Value;

use crate::docker::compose::defined_part;
use crate::docker::engine::Part;

#[derive(Debug, PartialEq, Eq)]
pub struct Claim {
    /// How many containers can run at once.
    pub most: u64,
    pub reason: String,
    /// How to run more than that.
    pub cure: &'static str,
}

/// The tightest one. `definition` is the service in the resolved files.
pub fn claim(definition: &Value) -> Option<Claim> {
    let alone = |reason: &str, cure| Claim {
        most: 1,
        reason: reason.to_owned(),
        cure,
    };
    let own: Option<Claim> = match defined_part(definition) {
        Some(Part::Gate) => Some(alone(
            "keeps the connection limit",
            "raise DEVRAL_CLIENT_LIMIT or DEVRAL_CONNECTION_LIMIT instead",
        )),
        Some(Part::Archive) => Some(alone("is its repository's only writer", "leave it at one")),
        _ => None,
    };
    let ports = definition["ports"].as_array().into_iter().flatten();
    let ports = ports.filter_map(|port| host_ports(port["published"].as_str()?));
    let addresses = fixed_addresses(definition).map(|address| Claim {
        most: 1,
        reason: format!("has the fixed address {address}"),
        cure: "take the address out of the Compose file, and reach the service by its name",
    });
    let claims = own.into_iter().chain(ports).chain(addresses);
    claims.min_by_key(|claim| claim.most)
}

fn host_ports(published: &str) -> Option<Claim> {
    let (first, last) = published.split_once('-').unwrap_or((published, published));
    let (first, last): (u64, u64) = (first.parse().ok()?, last.parse().ok()?);
    let plural = if first == last { "" } else { "s" };
    // 0 is any free port.
    (first > 0).then(|| Claim {
        most: last.saturating_sub(first) + 1,
        reason: format!("publishes host port{plural} {published}"),
        cure: "publish the port on a proxy in front of it instead",
    })
}

fn networks(definition: &Value) -> impl Iterator<Item = &Value> {
    let networks = definition["networks"].as_object();
    networks.into_iter().flat_map(|networks| networks.values())
}

/// Whether a new container has the old one's address on every network.
pub fn has_fixed_ip(definition: &Value) -> bool {
    let is_fixed = |network: &Value| network["ipv4_address"].is_string();
    definition["networks"].is_object() && networks(definition).all(is_fixed)
}

fn fixed_addresses(definition: &Value) -> impl Iterator<Item = &str> {
    let on_networks = networks(definition).flat_map(|network| {
        let keys = ["ipv4_address", "ipv6_address", "mac_address"];
        (keys.map(|key| &network[key]).into_iter()).chain([&network["link_local_ips"][0]])
    });
    (on_networks.chain([&definition["mac_address"]])).filter_map(Value::as_str)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn the_scarcest_port_or_address_bounds_the_containers() {
        let ports = |list: &[&str]| {
            let list = list.iter().map(|port| json!({ "published": port }));
            json!({ "ports": Vec::from_iter(list) })
        };
        let on_lan = |settings| json!({ "networks": { "default": null, "lan": settings } });
        let mac = "02:00:00:00:00:01";
        for (definition, expected) in [
            (ports(&["", "0"]), None),
            (
                json!({ "labels": { "devral.part": "archive" } }),
                Some((1, "only writer")),
            ),
            (ports(&["80-82"]), Some((3, "ports 80-82"))),
            (ports(&["80-82", "443"]), Some((1, "port 443"))),
            (on_lan(json!({ "aliases": ["a"] })), None),
            (
                on_lan(json!({ "ipv4_address": "192.0.2.1" })),
                Some((1, "192.0.2.1")),
            ),
            (
                on_lan(json!({ "ipv6_address": "2001:db8::1" })),
                Some((1, "2001:db8::1")),
            ),
            (on_lan(json!({ "mac_address": mac })), Some((1, mac))),
            (json!({ "mac_address": mac }), Some((1, mac))),
        ] {
            match (claim(&definition), expected) {
                (Some(claim), Some((most, end))) => {
                    assert!(
                        claim.most == most && claim.reason.ends_with(end),
                        "{claim:?}"
                    );
                }
                (claim, expected) => assert!(claim.is_none() && expected.is_none(), "{definition}"),
            }
        }
    }
}
