//! A workload as a drill file describes it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;

use super::pace::Pace;

const DEFAULT_RATE: f64 = 100.0;
const RATES: std::ops::RangeInclusive<f64> = 0.1..=10_000.0;
/// Also the default at a fixed rate, where it is reached only in an outage.
const MOST_IN_FLIGHT: usize = 2_000;
const DEFAULT_SQL_CONNECTIONS: usize = 4;
const DEFAULT_SESSIONS: usize = 12;
/// A history is held in memory, at a few hundred bytes an operation.
const MOST_OPERATIONS: u64 = 10_000_000;
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const LONGEST_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const MOST_BOOKS: u64 = 100_000_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    #[default]
    Loans,
    Http,
    Sql,
    Sessions,
}

/// Flat rather than an enum, so that a mistake keeps its line in the file.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spec {
    pub name: Option<String>,
    pub kind: Kind,
    /// Operations a second.
    pub rate: Option<f64>,
    /// The most in flight. Without a rate, each starts as soon as another ends.
    pub concurrency: Option<usize>,
    pub requests: Option<u64>,
    #[serde(with = "humantime_serde")]
    pub timeout: Option<Duration>,

    pub returns: Option<f64>,
    pub reads: Option<f64>,
    pub books: Option<u64>,
    pub idempotency_keys: Option<bool>,

    pub request: Vec<Request>,
    /// A path for `http`, a query for `sql`.
    pub read_back: Option<String>,
    /// How often the answer to `read_back` shows the value of one write.
    pub occurrences: Option<usize>,

    pub url: Option<String>,
    pub setup: Option<String>,
    pub write: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Request {
    pub method: Option<String>,
    pub path: String,
    #[serde(default)]
    pub headers: BTreeMap<String, String>,
    #[serde(default)]
    pub body: String,
    /// The statuses that acknowledge it. Empty means any 2xx.
    #[serde(default)]
    pub status: Vec<u16>,
}

impl Kind {
    fn name(self) -> &'static str {
        match self {
            Kind::Loans => "loans",
            Kind::Http => "http",
            Kind::Sql => "sql",
            Kind::Sessions => "sessions",
        }
    }
}

impl Spec {
    pub fn name(&self) -> String {
        self.name
            .clone()
            .unwrap_or_else(|| self.kind.name().to_owned())
    }

    /// What holds for every kind of workload.
    pub(super) fn validate_keys(&self) -> Result<()> {
        self.refuse_foreign_keys()?;
        ensure!(
            self.rate.is_none_or(|rate| RATES.contains(&rate)),
            "rate must be from {} to {} a second; for more, give only a concurrency",
            RATES.start(),
            RATES.end()
        );
        for (key, value, most) in [
            (
                "concurrency",
                self.concurrency.map(|count| count as u64),
                MOST_IN_FLIGHT as u64,
            ),
            ("requests", self.requests, MOST_OPERATIONS),
            ("books", self.books, MOST_BOOKS),
            (
                "occurrences",
                self.occurrences.map(|count| count as u64),
                100,
            ),
        ] {
            ensure!(
                value.is_none_or(|value| (1..=most).contains(&value)),
                "{key} must be from 1 to {most}"
            );
        }
        ensure!(
            !self.timeout().is_zero() && self.timeout() <= LONGEST_TIMEOUT,
            "timeout must be above zero and at most {}",
            humantime::format_duration(LONGEST_TIMEOUT)
        );
        let (returns, reads) = self.shares();
        ensure!(
            returns >= 0.0 && reads >= 0.0 && returns + reads < 1.0,
            "returns ({returns}) and reads ({reads}) are shares of the operations: neither may be negative, and together they must stay under 1"
        );
        Ok(())
    }

    fn refuse_foreign_keys(&self) -> Result<()> {
        use Kind::{Http, Loans, Sessions, Sql};
        let keys: [(&str, bool, &[Kind]); 10] = [
            ("returns", self.returns.is_some(), &[Loans]),
            ("reads", self.reads.is_some(), &[Loans]),
            ("books", self.books.is_some(), &[Loans]),
            (
                "idempotency_keys",
                self.idempotency_keys.is_some(),
                &[Loans],
            ),
            ("request", !self.request.is_empty(), &[Http]),
            ("occurrences", self.occurrences.is_some(), &[Http]),
            ("read_back", self.read_back.is_some(), &[Http, Sql]),
            ("url", self.url.is_some(), &[Sql, Sessions]),
            ("setup", self.setup.is_some(), &[Sql]),
            ("write", self.write.is_some(), &[Sql]),
        ];
        match keys
            .iter()
            .find(|(_, set, kinds)| *set && !kinds.contains(&self.kind))
        {
            Some((key, _, kinds)) => bail!(
                "`{key}` does not apply to a {} workload; remove it, or set kind = \"{}\"",
                self.kind.name(),
                kinds[0].name()
            ),
            None => Ok(()),
        }
    }

    pub(super) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(DEFAULT_TIMEOUT)
    }

    /// The shares of returns and of reads. The rest are loans.
    pub(super) fn shares(&self) -> (f64, f64) {
        (self.returns.unwrap_or(0.2), self.reads.unwrap_or(0.1))
    }

    pub(super) fn pace(&self) -> Pace {
        let usual = match self.kind {
            Kind::Sql => DEFAULT_SQL_CONNECTIONS,
            Kind::Sessions => DEFAULT_SESSIONS,
            Kind::Loans | Kind::Http => MOST_IN_FLIGHT,
        };
        Pace {
            rate: self
                .rate
                .or(self.concurrency.is_none().then_some(DEFAULT_RATE)),
            in_flight: self.concurrency.unwrap_or(usual),
            operations: self.requests.unwrap_or(MOST_OPERATIONS),
        }
    }
}
