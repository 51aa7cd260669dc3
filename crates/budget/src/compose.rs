//! The part of Compose's resolved configuration that bears on connections.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;

use crate::spellings::folded;
use crate::{Error, Number, Part, Source};

#[derive(Deserialize)]
pub struct Project {
    #[serde(default)]
    pub services: BTreeMap<String, Service>,
    #[serde(default)]
    pub configs: BTreeMap<String, Supply>,
    #[serde(default)]
    pub secrets: BTreeMap<String, Supply>,
}

/// Where a config or a secret comes from.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Supply {
    pub file: Option<String>,
    pub content: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Service {
    image: String,
    build: Option<IgnoredAny>,
    pub working_dir: Option<String>,
    entrypoint: Option<Vec<String>>,
    command: Option<Vec<String>>,
    environment: BTreeMap<String, Option<String>>,
    labels: BTreeMap<String, String>,
    scale: Option<u64>,
    deploy: Deploy,
    container_name: Option<String>,
    hostname: Option<String>,
    networks: BTreeMap<String, Option<Network>>,
    ports: Vec<Port>,
    pub links: Vec<String>,
    pub network_mode: Option<String>,
    pub depends_on: BTreeMap<String, IgnoredAny>,
    pub volumes: Vec<Mount>,
    pub configs: Vec<Mount>,
    pub secrets: Vec<Mount>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Deploy {
    replicas: Option<u64>,
    labels: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Network {
    aliases: Vec<String>,
    ipv4_address: Option<String>,
}

#[derive(Deserialize)]
struct Port {
    published: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Mount {
    #[serde(rename = "type")]
    pub kind: String,
    pub source: String,
    pub target: Option<String>,
}

impl Service {
    /// `postgres` for `example/postgres:17@sha256:...`.
    pub fn image_name(&self) -> &str {
        let name = self.image.rsplit('/').next().unwrap_or_default();
        name.split([':', '@']).next().unwrap_or_default()
    }

    /// Whether it runs, as published, an image whose path ends like one of these. A path that
    /// starts with `library/` is that of an official image, under any registry.
    pub fn is_one_of(&self, paths: &[impl AsRef<str>]) -> bool {
        let folders = self.image.rsplit_once('/').map(|(folders, _)| folders);
        let owner = (folders.and_then(|folders| folders.rsplit('/').next()))
            .filter(|owner| !owner.contains(['.', ':']))
            .unwrap_or("library");
        let own = format!("{owner}/{}", self.image_name());
        !self.is_built()
            && (paths.iter()).any(|path| [own.as_str(), self.image_name()].contains(&path.as_ref()))
    }

    pub fn is_built(&self) -> bool {
        self.build.is_some()
    }

    pub fn has_image_of(&self, other: &Service) -> bool {
        !self.image.is_empty() && self.image == other.image
    }

    pub fn replicas(&self) -> Number {
        match (self.deploy.replicas, self.scale) {
            (Some(count), _) => Number::new(count, Source::Key("deploy.replicas")),
            (None, Some(count)) => Number::new(count, Source::Key("scale")),
            (None, None) => Number::new(1, Source::Default),
        }
    }

    pub fn label(&self, name: &str) -> Option<&str> {
        let value = self
            .labels
            .get(name)
            .or_else(|| self.deploy.labels.get(name))?;
        Some(value.trim()).filter(|value| !value.is_empty())
    }

    pub fn part(&self) -> Option<Part> {
        self.label(Part::LABEL).map(Part::from_label)
    }

    pub fn numeric_label(
        &self,
        service: &str,
        label: &'static str,
    ) -> Result<Option<Number>, Error> {
        let refuse = || Error::NotANumber {
            service: service.to_owned(),
            label,
        };
        self.label(label)
            .map(|text| Number::parse(text, Source::Label(label)).ok_or_else(refuse))
            .transpose()
    }

    /// Names and values of the variables that are set and not empty.
    pub fn variables(&self) -> impl Iterator<Item = (&str, &str)> {
        self.environment.iter().filter_map(|(name, value)| {
            let value = value.as_deref()?.trim().trim_matches(['"', '\'']);
            (!value.is_empty()).then_some((name.as_str(), value))
        })
    }

    /// The variable's value, and its name as this service spells it.
    pub fn variable(&self, spelling: &str) -> Option<(&str, Source)> {
        let wanted = folded(spelling);
        let (name, value) = self.variables().find(|(name, _)| folded(name) == wanted)?;
        Some((value, Source::Variable(name.to_owned())))
    }

    /// The words of the entry point and command, with the script of an `sh -c` split too.
    pub fn words(&self) -> Vec<String> {
        self.entrypoint
            .iter()
            .chain(&self.command)
            .flatten()
            .flat_map(|word| split(word))
            .collect()
    }

    /// Its names on the project's networks, besides the service's own.
    pub fn aliases(&self) -> impl Iterator<Item = &String> {
        let networks = self.networks.values().flatten();
        let on_networks =
            networks.flat_map(|network| network.aliases.iter().chain(&network.ipv4_address));
        self.container_name
            .iter()
            .chain(&self.hostname)
            .chain(on_networks)
    }

    pub fn publishes(&self, port: &str) -> bool {
        self.ports
            .iter()
            .any(|mapping| mapping.published.as_deref() == Some(port))
    }
}

pub fn split(text: &str) -> Vec<String> {
    shlex::split(text).unwrap_or_else(|| vec![text.to_owned()])
}

pub fn runs(words: &[String], program: &str) -> bool {
    arguments(words, program).is_some()
}

/// The words after the program's name.
pub fn arguments<'a>(words: &'a [String], program: &str) -> Option<&'a [String]> {
    let at = words.iter().position(|word| file_name(word) == program)?;
    Some(&words[at + 1..])
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

/// Every value given to a flag, as `--flag value`, `--flag=value` or `-fvalue`.
pub fn flag_values<'a>(words: &'a [String], flag: &'a str) -> impl Iterator<Item = &'a str> {
    words
        .iter()
        .enumerate()
        .filter_map(move |(index, word)| match word.strip_prefix(flag)? {
            "" => words.get(index + 1).map(String::as_str),
            rest if flag.starts_with("--") => rest.strip_prefix('='),
            rest => Some(rest.trim_start_matches('=')),
        })
}
