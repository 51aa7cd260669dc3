//! How large the missing numbers may be before the limit is passed.

use std::collections::BTreeSet;

use serde::Serialize;

use crate::budget::total;
use crate::spellings::label;
use crate::{Client, Database};

/// A number that is missing, and the label that would state it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Gap {
    pub service: String,
    pub label: &'static str,
    /// For a client, the largest value that fits if every missing pool has it. For the server, the
    /// smallest that holds what is known. `None` if that hangs on another missing number.
    pub bound: Option<u64>,
}

impl Database {
    pub fn gaps(&self) -> Vec<Gap> {
        let gap = |service: &str, label, bound| Gap {
            service: service.to_owned(),
            label,
            bound,
        };
        let lacking = |lacks: fn(&Client) -> bool| -> BTreeSet<&str> {
            let clients = self.unsettled().filter(|client| lacks(client));
            clients.map(|client| client.service.as_str()).collect()
        };
        let no_pool = lacking(|client| !client.has_firm_pool());
        let no_count = lacking(|client| client.processes.is_none());

        // A label stands for all the pools of its service, so those give their demand back.
        let share = |services: &BTreeSet<&str>, weight: &dyn Fn(&str) -> u64| {
            let others =
                (self.clients.iter()).filter(|client| !services.contains(&*client.service));
            let room = self
                .usable()?
                .saturating_sub(total(others.map(Client::demand)));
            room.checked_div(total(services.iter().map(|service| weight(service))))
        };
        let processes = |service: &str| {
            let each =
                |client: &Client| client.replicas.value.saturating_mul(client.process_count());
            self.pools_of(service).map(each).max().unwrap_or(0)
        };
        let demand = |service: &str| total(self.pools_of(service).map(Client::demand));
        let pool = share(&no_pool, &processes).filter(|_| no_count.is_empty());
        let count = share(&no_count, &demand).filter(|_| no_pool.is_empty());

        let reserved = self.reserved.iter().map(|slots| slots.value);
        let needed = total(reserved.chain([self.demand()]));
        let limit = (self.limit.is_none()).then(|| {
            gap(
                &self.service,
                label::MAX_CONNECTIONS,
                (self.demand() > 0).then_some(needed),
            )
        });
        (limit.into_iter())
            .chain(
                no_pool
                    .iter()
                    .map(|service| gap(service, label::POOL_SIZE, pool)),
            )
            .chain(
                no_count
                    .iter()
                    .map(|service| gap(service, label::PROCESSES, count)),
            )
            .collect()
    }
}
