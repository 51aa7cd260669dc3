//! The gate's settings.

use std::{num::NonZeroUsize, path::PathBuf, time::Duration};

use devral_cluster::Topology;
use devral_link::Tls;
use devral_service::Settings;

pub struct Config {
    pub topology: Topology,
    pub limit: usize,
    pub interval: Duration,
    /// How long a node may be silent.
    pub window: Duration,
    pub hold_timeout: Duration,
    pub tls: Option<Tls>,
}

impl Config {
    pub fn read(mut settings: Settings) -> anyhow::Result<Self> {
        let nodes = settings.get("DEVRAL_NODES", "store-1,store-2,store-3".to_owned())?;
        let topology = Topology::parse(&nodes, settings.optional("DEVRAL_WITNESS")?)?;
        let limit = settings
            .optional("DEVRAL_CONNECTION_LIMIT")?
            .map_or(64, NonZeroUsize::get);
        let interval = settings.period("DEVRAL_HEARTBEAT_INTERVAL", Duration::from_millis(500))?;
        let misses: u32 = settings.get("DEVRAL_HEARTBEAT_MISSES", 10)?;
        if misses < 2 {
            return Err(settings
                .invalid("DEVRAL_HEARTBEAT_MISSES", "it must be at least 2")
                .into());
        }
        let hold_timeout = settings.period("DEVRAL_HOLD_TIMEOUT", Duration::from_secs(30))?;
        let tls_dir: Option<PathBuf> = settings.optional("DEVRAL_TLS_DIR")?;
        settings.finish()?;
        let tls = tls_dir.map(Tls::load).transpose()?;
        Ok(Self {
            topology,
            limit,
            interval,
            window: interval.saturating_mul(misses),
            hold_timeout,
            tls,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_refused_by_name() {
        for (name, value) in [
            ("DEVRAL_CONNECTION_LIMIT", "0"),
            ("DEVRAL_CONNECTION_LIMIT", "many"),
            ("DEVRAL_HEARTBEAT_MISSES", "1"),
            ("DEVRAL_HOLD_TIMEOUT", "30"),
            ("DEVRAL_HOLD_TIMOUT", "30s"),
            ("DEVRAL_NODES", "a,a"),
            ("DEVRAL_TLS_DIR", "/nonexistent"),
        ] {
            let error = Config::read(Settings::from_pairs([(name, value)]))
                .err()
                .unwrap();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}
