//! Which setting in the project's files stands for each thing that a user can change.

use anyhow::Result;
use devral_budget::Source;

use super::keep::Setting;
use super::resources::{Cpus, Memory};
use crate::docker::compose::{Compose, Config, mounted};
use crate::outcome::failure;

const REPLICAS: &str = "DEVRAL_REPLICAS";
const POOL_SIZE: &str = "DEVRAL_POOL_SIZE";

pub struct Settings<'a> {
    pub compose: &'a Compose,
    pub config: &'a Config,
    pub service: &'a str,
}

impl Settings<'_> {
    pub async fn count(&self, count: u64) -> Result<Vec<Setting>> {
        if self.config.replicas(self.service) == count {
            return Ok(Vec::new());
        }
        if self.with(REPLICAS, count).await?.replicas(self.service) == count {
            return Ok(vec![Setting::Variable(REPLICAS, count)]);
        }
        // Adding a `deploy` section would change the hash, and Compose would recreate every replica.
        Ok(self
            .stated(&["scale"], &["deploy", "replicas"])
            .map(|path| Setting::key(path, count))
            .collect())
    }

    pub async fn pool(&self, size: u64) -> Result<Vec<Setting>> {
        let service = self.service;
        let sizes = |config: &Config| {
            let budget = mounted::stated_budget(&config.0)?;
            anyhow::Ok(
                budget
                    .clients(service)
                    .map(|client| client.pool.clone().map(|pool| pool.size))
                    .collect::<Option<Vec<_>>>(),
            )
        };
        let Some(stated) = sizes(self.config)?.filter(|stated| !stated.is_empty()) else {
            return Err(failure(format!(
                "{service} states no pool, so devral cannot change it; `devral check` shows how to state one"
            )));
        };
        if stated.iter().all(|stated| stated.value == size) {
            return Ok(Vec::new());
        }
        let changed = self.with(POOL_SIZE, size).await?;
        let without_labels = |config: &Config| {
            let mut service = config.0["services"][service].clone();
            service["labels"].take();
            service
        };
        // A label alone only describes the pool, and the app would go on as before.
        let reaches_app = without_labels(&changed) != without_labels(self.config);
        if reaches_app
            && sizes(&changed)?.is_some_and(|sizes| sizes.iter().all(|one| one.value == size))
        {
            return Ok(vec![Setting::Variable(POOL_SIZE, size)]);
        }
        let setting = |stated: devral_budget::Number| match &stated.source {
            Source::Variable(name) => Ok(Setting::key(&["environment", name], size.to_string())),
            other => Err(failure(format!(
                "devral cannot change the pool of {service}, which is stated by {other}; set it to {size} yourself, then run `devral roll {service}`"
            ))),
        };
        stated.into_iter().map(setting).collect()
    }

    pub fn cpus(&self, cpus: Cpus) -> impl Iterator<Item = Setting> {
        self.stated(&["cpus"], &["deploy", "resources", "limits", "cpus"])
            .map(move |path| Setting::key(path, cpus.count().to_string()))
    }

    pub fn memory(&self, memory: Memory) -> impl Iterator<Item = Setting> {
        self.stated(&["mem_limit"], &["deploy", "resources", "limits", "memory"])
            .map(move |path| Setting::key(path, memory.bytes().to_string()))
    }

    /// Compose refuses two spellings that disagree, so change each one in use, or else the short one.
    fn stated(
        &self,
        short: &'static [&'static str],
        long: &'static [&'static str],
    ) -> impl Iterator<Item = &'static [&'static str]> {
        let has = |path: &[&str]| {
            !path
                .iter()
                .fold(&self.config.0["services"][self.service], |value, key| {
                    &value[key]
                })
                .is_null()
        };
        // With any limits under `deploy`, Compose takes a missing one for a zero that disagrees.
        let has_long = has(&long[..long.len() - 1]);
        [
            (has(short) || !has_long).then_some(short),
            has_long.then_some(long),
        ]
        .into_iter()
        .flatten()
    }

    async fn with(&self, variable: &str, value: u64) -> Result<Config> {
        let mut compose = self.compose.clone();
        compose
            .variables
            .insert(variable.to_owned(), value.to_string());
        compose.config().await
    }
}
