//! The arithmetic.

use serde::Serialize;

use crate::{Number, Source};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Budget {
    pub databases: Vec<Database>,
    pub uncounted: Vec<Uncounted>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Database {
    pub service: String,
    pub kind: Kind,
    /// `None` when it is set somewhere that the Compose file does not show.
    pub limit: Option<Number>,
    /// Slots that ordinary roles cannot take.
    pub reserved: Vec<Number>,
    pub clients: Vec<Client>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    Postgres,
    Gate,
}

/// One pool of one service, which may have several. A pool that may exist, such as one in a file
/// that could not be read, is a client with no `pool`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Client {
    pub service: String,
    pub replicas: Number,
    pub processes: Option<Number>,
    pub pool: Option<Pool>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Pool {
    pub size: Number,
    /// Connections that it opens beyond its size under load.
    pub overflow: Option<Number>,
}

/// A client whose own pool counts against no database of the project.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "reason", rename_all = "kebab-case")]
pub enum Uncounted {
    BehindPooler { service: String, pooler: String },
    Elsewhere { service: String, variable: String },
}

/// Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    Fits,
    Unknown,
    Exceeds,
}

impl Budget {
    /// The service's pools, over all databases.
    pub fn clients<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Client> {
        self.databases
            .iter()
            .flat_map(move |database| database.pools_of(service))
    }

    /// Counts the containers that really run in place of what the file asks for.
    pub fn set_running(&mut self, service: &str, containers: u64) {
        for client in self.clients_mut(service) {
            client.replicas = Number::new(containers, Source::Derived("running"));
        }
    }

    /// Changes the size of each pool that the service states. Its source and overflow stay.
    pub fn set_pool(&mut self, service: &str, size: u64) {
        for pool in self
            .clients_mut(service)
            .filter_map(|client| client.pool.as_mut())
        {
            pool.size.value = size;
        }
    }

    /// With each assumed number taken for missing, so that nothing is refused on an assumption.
    pub fn without_assumptions(mut self) -> Budget {
        for client in (self.databases.iter_mut()).flat_map(|database| &mut database.clients) {
            client.processes.take_if(|count| count.is_assumed());
            client.pool.take_if(|pool| pool.size.is_assumed());
            if let Some(pool) = &mut client.pool {
                pool.overflow.take_if(|overflow| overflow.is_assumed());
            }
        }
        self
    }

    fn clients_mut(&mut self, service: &str) -> impl Iterator<Item = &mut Client> {
        let all = self
            .databases
            .iter_mut()
            .flat_map(|database| &mut database.clients);
        all.filter(move |client| client.service == service)
    }
}

impl Database {
    pub fn usable(&self) -> Option<u64> {
        let reserved = total(self.reserved.iter().map(|slots| slots.value));
        Some(self.limit.as_ref()?.value.saturating_sub(reserved))
    }

    /// The sum of what is stated. With a number missing, the real demand is higher.
    pub fn demand(&self) -> u64 {
        total(self.clients.iter().map(Client::demand))
    }

    /// A database with no client in sight is `Unknown`: something uses it, or it would not be there.
    pub fn verdict(&self) -> Verdict {
        match self.usable() {
            Some(usable) if self.demand() > usable => Verdict::Exceeds,
            Some(_) if !self.clients.is_empty() && self.unsettled().next().is_none() => {
                Verdict::Fits
            }
            _ => Verdict::Unknown,
        }
    }

    /// The pools that run and have no bound to rely on.
    pub(crate) fn unsettled(&self) -> impl Iterator<Item = &Client> {
        (self.clients.iter()).filter(|client| client.replicas.value > 0 && !client.is_settled())
    }

    pub fn pools_of<'a>(&'a self, service: &'a str) -> impl Iterator<Item = &'a Client> {
        self.clients
            .iter()
            .filter(move |client| client.service == service)
    }

    /// The connections that one container of the service opens.
    pub fn per_replica(&self, service: &str) -> u64 {
        total(self.pools_of(service).map(Client::per_replica))
    }

    /// The demand of every other service.
    pub fn others(&self, service: &str) -> u64 {
        total(
            self.clients
                .iter()
                .filter(|client| client.service != service)
                .map(Client::demand),
        )
    }

    /// How many more containers of the service fit. `None` if that is not known, or has no bound.
    pub fn spare_replicas(&self, service: &str) -> Option<u64> {
        match self.verdict() {
            Verdict::Exceeds => Some(0),
            Verdict::Fits if self.pools_of(service).all(Client::is_settled) => {
                (self.usable()? - self.demand()).checked_div(self.per_replica(service))
            }
            _ => None,
        }
    }
}

impl Client {
    pub fn is_stated(&self) -> bool {
        self.pool.is_some() && self.processes.is_some()
    }

    /// Whether any of its numbers is a known default.
    pub fn is_assumed(&self) -> bool {
        let sizes = self
            .pool
            .iter()
            .flat_map(|pool| [&pool.size].into_iter().chain(&pool.overflow));
        sizes.chain(&self.processes).any(Number::is_assumed)
    }

    pub(crate) fn is_settled(&self) -> bool {
        self.has_firm_pool() && self.processes.is_some()
    }

    pub(crate) fn has_firm_pool(&self) -> bool {
        (self.pool.as_ref()).is_some_and(|pool| !pool.size.is_unconfirmed())
    }

    pub fn process_count(&self) -> u64 {
        self.processes.as_ref().map_or(1, |count| count.value)
    }

    pub fn per_replica(&self) -> u64 {
        self.process_count()
            .saturating_mul(self.pool.as_ref().map_or(0, Pool::total))
    }

    pub fn demand(&self) -> u64 {
        self.replicas.value.saturating_mul(self.per_replica())
    }
}

impl Pool {
    pub(crate) fn of(size: Number) -> Pool {
        Pool {
            size,
            overflow: None,
        }
    }

    pub fn total(&self) -> u64 {
        self.size.value.saturating_add(self.extra())
    }

    pub fn extra(&self) -> u64 {
        self.overflow.as_ref().map_or(0, |overflow| overflow.value)
    }
}

pub(crate) fn total(terms: impl Iterator<Item = u64>) -> u64 {
    terms.fold(0, u64::saturating_add)
}
