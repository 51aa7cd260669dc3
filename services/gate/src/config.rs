//! The gate's settings.

use std::{num::NonZeroUsize, path::PathBuf, str::FromStr, time::Duration};

use anyhow::ensure;
use devral_cluster::{
    Topology,
    settings::{self as cluster, Heartbeat},
};
use devral_link::Tls;
use devral_service::Settings;

pub struct Config {
    pub topology: Topology,
    /// The most backends.
    pub limit: usize,
    pub client_limit: usize,
    /// How long a client waits for a backend.
    pub queue_timeout: Duration,
    /// Every session changes its backend whenever it can, for tests.
    pub shuffles: bool,
    pub interval: Duration,
    /// How long a node may be silent.
    pub window: Duration,
    pub hold_timeout: Duration,
    pub tls: Option<Tls>,
    /// Otherwise the gate only relays, and a takeover cuts every session.
    pub moves_sessions: bool,
    /// Whether a request that did not commit is run again on the new primary.
    pub runs_again: bool,
    pub mistake: Option<Mistake>,
}

/// A wrong way to settle a request after a takeover, for drills.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mistake {
    /// Runs it again without looking. That duplicates writes.
    RunBlindly,
    /// Asks `pg_xact_status`. That reports lost writes as committed.
    TrustStatus,
}

impl FromStr for Mistake {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "run-blindly" => Ok(Self::RunBlindly),
            "trust-status" => Ok(Self::TrustStatus),
            _ => Err("leave it unset, or in a drill use run-blindly or trust-status"),
        }
    }
}

impl Config {
    pub fn read(mut settings: Settings) -> anyhow::Result<Self> {
        let topology = cluster::topology(&mut settings)?;
        let limit = settings
            .optional("DEVRAL_CONNECTION_LIMIT")?
            .map_or(64, NonZeroUsize::get);
        let client_limit: usize = settings
            .optional("DEVRAL_CLIENT_LIMIT")?
            .map_or(limit, NonZeroUsize::get);
        let queue_timeout: Duration =
            settings.period("DEVRAL_QUEUE_TIMEOUT", Duration::from_secs(30))?;
        let shuffles: bool = settings.flag("DEVRAL_SHUFFLE_BACKENDS", false)?;
        let Heartbeat { interval, misses } = cluster::heartbeat(&mut settings)?;
        let hold_timeout = settings.period("DEVRAL_HOLD_TIMEOUT", Duration::from_secs(30))?;
        let tls_dir: Option<PathBuf> = settings.optional("DEVRAL_TLS_DIR")?;
        let moves_sessions: bool = settings.flag("DEVRAL_MOVE_SESSIONS", true)?;
        let runs_again: bool = settings.flag("DEVRAL_RUN_AGAIN", true)?;
        let mistake: Option<Mistake> = settings.optional("DEVRAL_UNSAFE_SESSIONS")?;
        settings.finish()?;
        ensure!(
            moves_sessions || client_limit <= limit,
            "DEVRAL_CLIENT_LIMIT is above DEVRAL_CONNECTION_LIMIT, but with DEVRAL_MOVE_SESSIONS=false no \
             backend can be shared: unset one of the two"
        );
        ensure!(
            !shuffles || client_limit > limit,
            "DEVRAL_SHUFFLE_BACKENDS needs shared backends: set DEVRAL_CLIENT_LIMIT above {limit}"
        );
        let tls = tls_dir.map(Tls::load).transpose()?;
        Ok(Self {
            topology,
            limit,
            client_limit,
            queue_timeout,
            shuffles,
            interval,
            window: interval.saturating_mul(misses),
            hold_timeout,
            tls,
            moves_sessions,
            runs_again,
            mistake,
        })
    }

    pub fn shares(&self) -> bool {
        self.client_limit > self.limit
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
            ("DEVRAL_CLIENT_LIMIT", "2,000"),
            ("DEVRAL_QUEUE_TIMEOUT", "5"),
            ("DEVRAL_SHUFFLE_BACKENDS", "true"),
            ("DEVRAL_HEARTBEAT_MISSES", "1"),
            ("DEVRAL_HOLD_TIMEOUT", "30"),
            ("DEVRAL_HOLD_TIMOUT", "30s"),
            ("DEVRAL_NODES", "a,a"),
            ("DEVRAL_RUN_AGAIN", "twice"),
            ("DEVRAL_UNSAFE_SESSIONS", "yes"),
            ("DEVRAL_TLS_DIR", "/nonexistent"),
        ] {
            let error = Config::read(Settings::from_pairs([(name, value)]))
                .err()
                .unwrap();
            assert!(error.to_string().contains(name), "{error}");
        }
    }
}
