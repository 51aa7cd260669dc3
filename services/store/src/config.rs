//! A store node's settings.

use crate::parameters::Parameters;
use anyhow::{Context, ensure};
use devral_cluster::{NodeName, Policy};
use devral_link::Tls;
use devral_service::Settings;
use std::{path::PathBuf, time::Duration};

const CONNECTION_LIMITS: std::ops::RangeInclusive<u32> = 1..=10_000;
/// With the last checkpoint and the stop, it fits in the 30 s that Compose gives a node.
const LONGEST_DRAIN: Duration = Duration::from_secs(10);

/// The settings that the manager shares with the subcommands, which also run in a gate.
pub struct Shared {
    pub policy: Policy,
    pub tls_dir: Option<PathBuf>,
}

impl Shared {
    pub fn read(settings: &mut Settings) -> anyhow::Result<Self> {
        Ok(Self {
            policy: devral_cluster::settings::policy(settings)?,
            tls_dir: settings.optional("DEVRAL_TLS_DIR")?,
        })
    }

    pub fn tls(&self) -> anyhow::Result<Option<Tls>> {
        self.tls_dir.as_ref().map(Tls::load).transpose()
    }
}

pub struct Config {
    pub name: NodeName,
    pub shared: Shared,
    pub connection_limit: u32,
    pub parameters: Parameters,
    pub app_password: Option<String>,
    pub drain_timeout: Duration,
    /// That of a new cluster.
    pub locale: String,
}

impl Config {
    pub fn read(mut settings: Settings) -> anyhow::Result<Self> {
        let shared = Shared::read(&mut settings)?;
        let name: Option<NodeName> = settings.optional("DEVRAL_NODE")?;
        let connection_limit: u32 = settings.get("DEVRAL_CONNECTION_LIMIT", 64)?;
        ensure!(
            CONNECTION_LIMITS.contains(&connection_limit),
            settings.invalid("DEVRAL_CONNECTION_LIMIT", "use 1 to 10000")
        );
        let parameters: String = settings.get("DEVRAL_POSTGRES_PARAMETERS", String::new())?;
        let parameters: Parameters = parameters.parse().context("DEVRAL_POSTGRES_PARAMETERS")?;
        let app_password: Option<String> = settings.optional("DEVRAL_APP_PASSWORD")?;
        let drain_timeout: Duration =
            settings.duration("DEVRAL_DRAIN_TIMEOUT", Duration::from_secs(2))?;
        ensure!(
            drain_timeout <= LONGEST_DRAIN,
            settings.invalid("DEVRAL_DRAIN_TIMEOUT", "use 0s to 10s")
        );
        let locale: String = settings.get("DEVRAL_LOCALE", "en_US.UTF-8".to_owned())?;
        settings.finish()?;
        let name: NodeName = name
            .filter(|name| shared.policy.topology.voters().any(|voter| voter == name))
            .context(
                "DEVRAL_NODE must be this node's name, one of DEVRAL_NODES or DEVRAL_WITNESS",
            )?;
        Ok(Self {
            name,
            shared,
            connection_limit,
            parameters,
            app_password,
            drain_timeout,
            locale,
        })
    }

    pub fn policy(&self) -> &Policy {
        &self.shared.policy
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(name: &str, value: &str) -> String {
        let pairs = [
            ("DEVRAL_NODE", "a"),
            ("DEVRAL_NODES", "a,b,c"),
            (name, value),
        ];
        Config::read(Settings::from_pairs(pairs))
            .err()
            .map(|e| format!("{e:#}"))
            .unwrap_or_default()
    }

    #[test]
    fn a_wrong_setting_is_refused_by_name() {
        assert_eq!(refusal("DEVRAL_HEARTBEAT_MISSES", "3"), "");
        assert!(
            refusal("DEVRAL_HEARTBEAT_MISES", "3").contains("did you mean DEVRAL_HEARTBEAT_MISSES")
        );
        assert!(refusal("DEVRAL_HEARTBEAT_MISSES", "1").contains("2 to 1000"));
        assert!(refusal("DEVRAL_UNSAFE_MODE", "yes").contains("async or no-quorum"));
        assert!(refusal("DEVRAL_DRAIN_TIMEOUT", "11s").contains("0s to 10s"));
        assert!(refusal("DEVRAL_NODE", "d").contains("one of DEVRAL_NODES"));
        assert!(refusal("DEVRAL_POSTGRES_PARAMETERS", "fsync=off").contains("fsync"));
    }
}
