//! Has Compose make one more container of a service, with every label and setting that it expects.

use anyhow::{Context, Result};

use crate::docker::compose::Config;
use crate::docker::engine::Container;
use crate::docker::project::Project;
use crate::outcome::failure;

/// Before this, `--no-deps` changed a container's hash, so the next `up` replaced every replica at once.
const SOUND_NO_DEPS: [u32; 3] = [2, 29, 3];

pub struct Creator {
    /// The dependencies that Compose is to see, and to leave at their present numbers.
    held: Vec<String>,
}

impl Creator {
    pub async fn new(project: &Project, config: &Config, service: &str) -> Result<Self> {
        let version: String = project.compose.run(&["version", "--short"]).await?;
        let held: Vec<String> = match is_before(&version, SOUND_NO_DEPS) {
            true => dependencies(config, service),
            false => Vec::new(),
        };
        Ok(Self { held })
    }

    /// It starts nothing.
    pub async fn create(&self, project: &Project, service: &str) -> Result<Container> {
        let before: Vec<Container> = project.containers().await?;
        let scale = |name: &str, more: usize| {
            let count: usize = before.iter().filter(|one| one.service == name).count();
            format!("--scale={name}={}", count + more)
        };
        let held = self.held.iter().map(|name| scale(name, 0));
        let scales: Vec<String> = held.chain([scale(service, 1)]).collect();
        let mut arguments: Vec<&str> = vec!["up", "--no-start", "--no-recreate"];
        arguments.extend(self.held.is_empty().then_some("--no-deps"));
        arguments.extend(scales.iter().map(String::as_str).chain([service]));
        project.compose.run(&arguments).await.map_err(failure)?;
        let mut after = project.service(service).await?.into_iter();
        after
            .find(|one| before.iter().all(|old| old.id != one.id))
            .context("Compose made no new container")
    }
}

/// A build with no number is taken for a new one.
fn is_before(version: &str, release: [u32; 3]) -> bool {
    let parts = version.trim().trim_start_matches('v');
    let parts = parts.split(|letter: char| !letter.is_ascii_digit());
    let numbers: Vec<u32> = parts.map_while(|part| part.parse().ok()).take(3).collect();
    numbers.len() == 3 && numbers[..] < release[..]
}

/// Direct or not.
fn dependencies(config: &Config, service: &str) -> Vec<String> {
    let (mut found, mut unvisited): (Vec<String>, Vec<&str>) = (Vec::new(), vec![service]);
    while let Some(name) = unvisited.pop() {
        let needs = config.0["services"][name]["depends_on"].as_object();
        for need in needs.into_iter().flat_map(|needs| needs.keys()) {
            if !found.contains(need) && config.service(need).is_ok() {
                found.push(need.clone());
                unvisited.push(need);
            }
        }
    }
    found
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn versions_are_compared_as_their_packagers_write_them() {
        for old in ["2.26.1-4\n", "v2.9.0", "2.29.2-desktop.2"] {
            assert!(is_before(old, SOUND_NO_DEPS), "{old}");
        }
        for new in ["2.29.3", "2.37.1+ds1", "5.0.0", "dev\n"] {
            assert!(!is_before(new, SOUND_NO_DEPS), "{new}");
        }
    }

    #[test]
    fn each_dependency_is_found_once_however_far_it_is() {
        let config = Config(json!({ "services": {
            "edge": { "depends_on": { "web": {} } },
            "web": { "depends_on": { "db": {}, "migrate": {}, "optional": {} } },
            "migrate": { "depends_on": { "db": {}, "vault": {} } },
            "db": {},
            "vault": {},
        }}));
        assert_eq!(dependencies(&config, "web"), ["db", "migrate", "vault"]);
    }
}
