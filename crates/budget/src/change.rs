//! Whether a scale or a roll stays within the budget.

use std::fmt;

use crate::budget::total;
use crate::{Budget, Client, Database, Kind, Pool, Verdict};

#[derive(Clone, Copy, Debug)]
pub struct Change<'a> {
    pub service: &'a str,
    pub replicas: u64,
    /// Containers that run beside those for a while, as a new one does during a roll.
    pub overlap: u64,
}

/// A change that would pass a database's limit, with the arithmetic.
#[derive(Clone, Debug, PartialEq, Eq, serde::Serialize)]
pub struct Refusal {
    pub database: String,
    pub usable: u64,
    /// What the other services take.
    pub others: u64,
    pub service: String,
    pub replicas: u64,
    pub overlap: u64,
    pub processes: u64,
    /// Connections for each process.
    pub pool: u64,
    pub demand: u64,
    /// The largest pool size with which the change fits every database, if any does.
    pub largest_pool: Option<u64>,
    /// The most replicas that fit this database with the present pool and the same overlap.
    pub most_replicas: u64,
}

impl Change<'_> {
    fn containers(&self) -> u64 {
        self.replicas.saturating_add(self.overlap)
    }
}

impl Budget {
    /// `Ok` holds `Fits`, or `Unknown` if the stated numbers fit but one is missing. A service
    /// that uses no database always fits.
    pub fn admit(&self, change: Change) -> Result<Verdict, Box<Refusal>> {
        let mut changed = self.clone();
        changed.set_running(change.service, change.containers());
        let mut worst = Verdict::Fits;
        for database in changed.used_by(change.service) {
            match database.verdict() {
                Verdict::Exceeds => return Err(Box::new(changed.refusal(database, change))),
                verdict => worst = worst.max(verdict),
            }
        }
        Ok(worst)
    }

    /// A sentence on the setting that would lift the refusal, if the database is devral's.
    pub fn sharing_cure(&self, refusal: &Refusal) -> Option<String> {
        let mut gates = self
            .databases
            .iter()
            .filter(|database| database.kind == Kind::Gate);
        gates.any(|gate| gate.service == refusal.database).then(|| {
            format!(
                "With DEVRAL_CLIENT_LIMIT at {} or more, the gate admits them all and shares its backends.",
                refusal.demand
            )
        })
    }

    /// The largest size for [`Budget::set_pool`] with which the change is admitted. `None` if not
    /// even 1 fits, or if no limit and stated pool bound it.
    pub fn largest_pool(&self, change: Change) -> Option<u64> {
        let sizes = self.used_by(change.service).filter_map(|database| {
            let room = database
                .usable()?
                .saturating_sub(database.others(change.service));
            let each = room.checked_div(change.containers())?;
            let stated = || {
                database
                    .pools_of(change.service)
                    .filter_map(|client| Some((client.process_count(), client.pool.as_ref()?)))
            };
            let overflow =
                total(stated().map(|(processes, pool)| processes.saturating_mul(pool.extra())));
            each.saturating_sub(overflow)
                .checked_div(total(stated().map(|(processes, _)| processes)))
        });
        sizes.min().filter(|size| *size > 0)
    }

    fn used_by<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Database> {
        self.databases
            .iter()
            .filter(|database| database.pools_of(service).next().is_some())
    }

    fn refusal(&self, database: &Database, change: Change) -> Refusal {
        let (usable, others) = (
            database.usable().unwrap_or(0),
            database.others(change.service),
        );
        let containers = usable
            .saturating_sub(others)
            .checked_div(database.per_replica(change.service));
        Refusal {
            database: database.service.clone(),
            usable,
            others,
            service: change.service.to_owned(),
            replicas: change.replicas,
            overlap: change.overlap,
            processes: database
                .pools_of(change.service)
                .next()
                .map_or(1, Client::process_count),
            pool: total(
                database
                    .pools_of(change.service)
                    .filter_map(|client| client.pool.as_ref())
                    .map(Pool::total),
            ),
            demand: database.demand(),
            largest_pool: self.largest_pool(change),
            most_replicas: containers.unwrap_or(0).saturating_sub(change.overlap),
        }
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} would need ", self.service)?;
        let plural = if self.replicas == 1 { "" } else { "s" };
        match self.overlap {
            0 => write!(f, "{} replica{plural}", self.replicas)?,
            overlap => write!(
                f,
                "({} replica{plural} + {overlap} overlapping)",
                self.replicas
            )?,
        }
        if self.processes != 1 {
            write!(f, " x {} processes", self.processes)?;
        }
        write!(f, " x pool {}", self.pool)?;
        if self.others > 0 {
            write!(f, " + {} of other services", self.others)?;
        }
        write!(
            f,
            " = {} connections, and {} admits {}. ",
            self.demand, self.database, self.usable
        )?;
        match self.largest_pool {
            Some(size) => write!(f, "The largest pool that fits is {size}")?,
            None => write!(f, "No pool is small enough")?,
        }
        match self.most_replicas {
            0 => write!(f, "; with this pool, no replica fits"),
            1 => write!(f, "; with this pool, one replica fits"),
            most => write!(f, "; with this pool, at most {most} replicas fit"),
        }
    }
}

impl std::error::Error for Refusal {}
