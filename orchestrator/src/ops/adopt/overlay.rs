//! The overlay that puts the gate in the old service's place.

use anyhow::Result;
use serde_json::{Value, json};

use super::plan::{NETWORK, Plan, VOLUMES};
use crate::ops::init::{SOURCES, VERSION, template};

pub const HEADING: &str = "# Written by `devral adopt`, and yours to edit.";

/// How others reach a service.
const KEPT: [&str; 6] = [
    "container_name",
    "domainname",
    "hostname",
    "networks",
    "ports",
    "profiles",
];

/// `definition` is the old service's, as Compose resolved it. `app_password` is Compose's text for
/// that of the role `app`, if the old server has one.
pub fn render(
    service: &str,
    definition: &Value,
    plan: &Plan,
    app_password: Option<&str>,
) -> Result<String> {
    let mut definition: Value = definition.clone();
    // devral's Prometheus knows the gate by this name.
    definition["networks"][NETWORK] = json!({ "aliases": ["gate"] });
    let kept = KEPT
        .iter()
        .filter_map(|name| Some((name, definition.get(name)?.to_string())));
    let parameters = (plan.parameters.iter())
        .map(|(name, value)| format!("{name}='{}'\n", value.replace('\'', "''")));
    let parameters: String = parameters.collect::<String>().replace('$', "$$");
    let setting = |name: &str, default: &str| {
        let default: String = default.replace(['$', '}'], "");
        json!(format!("${{DEVRAL_{name}:-{default}}}")).to_string()
    };
    let values: Value = json!({
        "heading": HEADING,
        "service": json!(service).to_string(),
        "sources": SOURCES,
        "version": VERSION,
        "volumes": VOLUMES,
        "kept": Vec::from_iter(kept),
        "extensions": setting("EXTENSIONS", &Vec::from_iter(plan.extensions.iter().cloned()).join(",")),
        "connection_limit": setting("CONNECTION_LIMIT", &plan.connection_limit.to_string()),
        "client_limit": setting("CLIENT_LIMIT", &plan.client_limit().to_string()),
        "locale": setting("LOCALE", &plan.locale),
        "app_password": app_password.map_or_else(|| setting("APP_PASSWORD", ""), |text| json!(text).to_string()),
        "parameters": json!(format!("{parameters}${{DEVRAL_POSTGRES_PARAMETERS:-}}")).to_string(),
    });
    template::fill(include_str!("overlay.yaml.jinja"), values)
}

/// For data in a volume that has no name in the files, and that Compose would not find again.
pub fn way_back(service: &str, volume: &str, path: &str) -> String {
    let document: Value = json!({
        "services": { service: { "volumes": [{ "type": "volume", "source": "before-devral", "target": path }] } },
        "volumes": { "before-devral": { "name": volume, "external": true } },
    });
    format!("# Gives {service} the volume that it had before `devral adopt`.\n{document:#}\n")
}
