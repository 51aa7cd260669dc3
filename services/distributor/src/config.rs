//! The settings.

use std::net::{Ipv4Addr, SocketAddr};
use std::num::NonZeroUsize;
use std::str::FromStr;
use std::time::Duration;

use devral_service::{Settings, SettingsError, admin};
use hyper::http::uri::{Authority, PathAndQuery};

use crate::affinity::Key;
use crate::private_paths::PrivatePaths;

const MAX_CLIENTS: NonZeroUsize = NonZeroUsize::new(2048).expect("it is not zero");

pub struct Config {
    pub port: u16,
    pub admin_port: u16,
    pub(crate) upstream_names: Vec<Authority>,
    pub(crate) policy: Policy,
    pub(crate) affinity: Option<Key>,
    pub(crate) retries: u8,
    pub(crate) checks: Checks,
    pub(crate) private_paths: PrivatePaths,
    pub(crate) trust_forwarded: bool,
    pub(crate) access_log: bool,
    pub(crate) max_clients: usize,
    pub(crate) max_head_bytes: usize,
    pub(crate) max_body_bytes: u64,
    pub(crate) timeouts: Timeouts,
    pub(crate) connect_timeout: Duration,
    pub(crate) upstream_idle_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Policy {
    RoundRobin,
    LeastRequests,
}

impl FromStr for Policy {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "round-robin" => Ok(Self::RoundRobin),
            "least-requests" => Ok(Self::LeastRequests),
            _ => Err("write least-requests or round-robin"),
        }
    }
}

pub(crate) struct Timeouts {
    pub client: Duration,
    pub idle: Duration,
    pub response: Duration,
    pub websocket: Duration,
}

#[derive(Clone)]
pub(crate) struct Checks {
    pub enabled: bool,
    pub path: PathAndQuery,
    pub host: Authority,
    pub interval: Duration,
    pub timeout: Duration,
}

impl Config {
    pub fn read(mut settings: Settings) -> Result<Self, SettingsError> {
        let seconds = Duration::from_secs;
        let checks = Checks::read(&mut settings)?;
        let config = Self {
            port: settings.get("DEVRAL_LISTEN_PORT", 8080)?,
            admin_port: settings.get("DEVRAL_ADMIN_PORT", admin::PORT)?,
            upstream_names: upstream_names(&mut settings)?,
            policy: settings.get("DEVRAL_BALANCE", Policy::LeastRequests)?,
            affinity: affinity(&mut settings)?,
            retries: settings.get("DEVRAL_RETRIES", 3)?,
            private_paths: settings.get(
                "DEVRAL_PRIVATE_PATHS",
                PrivatePaths::standard(checks.path.path()),
            )?,
            checks,
            trust_forwarded: settings.flag("DEVRAL_TRUST_FORWARDED", false)?,
            access_log: settings.flag("DEVRAL_ACCESS_LOG", false)?,
            max_clients: settings.get("DEVRAL_MAX_CLIENTS", MAX_CLIENTS)?.get(),
            max_head_bytes: max_head_bytes(&mut settings)?,
            max_body_bytes: settings.get("DEVRAL_MAX_BODY_BYTES", 64 << 20)?,
            timeouts: Timeouts {
                client: settings.period("DEVRAL_CLIENT_TIMEOUT", seconds(10))?,
                idle: settings.period("DEVRAL_IDLE_TIMEOUT", seconds(75))?,
                response: settings.period("DEVRAL_RESPONSE_TIMEOUT", seconds(60))?,
                websocket: settings.period("DEVRAL_WEBSOCKET_TIMEOUT", seconds(3600))?,
            },
            connect_timeout: settings.period("DEVRAL_CONNECT_TIMEOUT", seconds(1))?,
            upstream_idle_timeout: settings.duration("DEVRAL_UPSTREAM_IDLE_TIMEOUT", seconds(1))?,
        };
        settings.finish()?;
        Ok(config)
    }

    /// Where a subcommand finds the distributor that shares its container.
    pub fn local_admin(&self) -> SocketAddr {
        (Ipv4Addr::LOCALHOST, self.admin_port).into()
    }
}

impl Checks {
    fn read(settings: &mut Settings) -> Result<Self, SettingsError> {
        let path = settings.get("DEVRAL_READY_PATH", "/readyz".to_owned())?;
        let path = PathAndQuery::try_from(path.as_str())
            .ok()
            .filter(|_| path.starts_with('/'))
            .ok_or_else(|| {
                settings.invalid("DEVRAL_READY_PATH", "write a path, such as /readyz")
            })?;
        Ok(Self {
            enabled: settings.flag("DEVRAL_READY_CHECKS", true)?,
            path,
            host: settings.get("DEVRAL_READY_HOST", Authority::from_static("localhost"))?,
            interval: settings.period("DEVRAL_READY_INTERVAL", Duration::from_millis(500))?,
            timeout: settings.period("DEVRAL_READY_TIMEOUT", Duration::from_secs(2))?,
        })
    }
}

fn upstream_names(settings: &mut Settings) -> Result<Vec<Authority>, SettingsError> {
    const NAME: &str = "DEVRAL_UPSTREAM";
    let parse = |name: &str| {
        let name = name
            .trim()
            .trim_start_matches("http://")
            .trim_end_matches('/');
        let name: Authority = name.parse().ok()?;
        name.port_u16().map(|_| name)
    };
    let names = settings.get(NAME, "replica:8080".to_owned())?;
    let names: Option<_> = names.split(',').map(parse).collect();
    names.ok_or_else(|| settings.invalid(NAME, "write HOST:PORT, or several with commas between"))
}

fn affinity(settings: &mut Settings) -> Result<Option<Key>, SettingsError> {
    const NAME: &str = "DEVRAL_AFFINITY";
    // Read as text, because an error about the key itself would quote it.
    let key: String = settings.get("DEVRAL_AFFINITY_KEY", String::new())?;
    if !settings.flag(NAME, false)? {
        return Ok(None);
    }
    let cure: &str = "it needs a DEVRAL_AFFINITY_KEY of 16 characters or more, \
                      the same for every distributor; `openssl rand -hex 16` makes one";
    let key: Option<Key> = Key::new(&key);
    key.map(Some).ok_or_else(|| settings.invalid(NAME, cure))
}

fn max_head_bytes(settings: &mut Settings) -> Result<usize, SettingsError> {
    const NAME: &str = "DEVRAL_MAX_HEAD_BYTES";
    match settings.get(NAME, 16 << 10)? {
        bytes @ 1024..=1_048_576 => Ok(bytes),
        _ => Err(settings.invalid(NAME, "it must be from 1024 to 1048576")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_setting_is_refused_with_its_name_and_the_cure() {
        for (name, value, cure) in [
            ("DEVRAL_UPSTREAM", "web", "HOST:PORT"),
            ("DEVRAL_UPSTREAM", "https://web:443", "HOST:PORT"),
            ("DEVRAL_BALANCE", "random", "round-robin"),
            ("DEVRAL_READY_PATH", "health", "/readyz"),
            ("DEVRAL_PRIVATE_PATHS", "admin", "none"),
            ("DEVRAL_MAX_CLIENTS", "0", "zero"),
            ("DEVRAL_AFFINITY", "cookie", "true or false"),
            ("DEVRAL_AFFINITY", "true", "DEVRAL_AFFINITY_KEY"),
            ("DEVRAL_ACCESS_LOG", "/var/log/access", "true or false"),
            ("DEVRAL_RETRYS", "1", "DEVRAL_RETRIES"),
        ] {
            let error = Config::read(Settings::from_pairs([(name, value)]));
            let error = error.err().unwrap().to_string();
            assert!(error.contains(name) && error.contains(cure), "{error}");
        }
    }

    #[test]
    fn a_short_key_is_refused_without_being_shown() {
        let pairs = [
            ("DEVRAL_AFFINITY", "on"),
            ("DEVRAL_AFFINITY_KEY", "hunter2"),
        ];
        let error = Config::read(Settings::from_pairs(pairs));
        let error = error.err().unwrap().to_string();
        assert!(error.contains("16 characters") && !error.contains("hunter2"));
    }

    #[test]
    fn an_upstream_may_be_written_as_a_url() {
        let settings = Settings::from_pairs([("DEVRAL_UPSTREAM", "http://web:8000/, api:80")]);
        let names = Config::read(settings).unwrap().upstream_names;
        assert_eq!(names, ["web:8000", "api:80"]);
    }
}
