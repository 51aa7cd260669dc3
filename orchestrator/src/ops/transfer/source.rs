//! The server to copy from, as it was read.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::ops::RangeInclusive;

use anyhow::{Context, Result, ensure};
use devral_cluster::api::MANAGER_ROLE;
use serde::Deserialize;

use super::catalog::{Catalog, OWN_ROLES};
use crate::ops::postgres::{Server, prelude};
use crate::outcome::failure;
use crate::suggest;

const VERSIONS: RangeInclusive<u32> = 13..=17;

#[derive(Default)]
pub struct Source {
    pub catalog: Catalog,
    pub facts: Facts,
    /// By database.
    pub inventories: BTreeMap<String, Inventory>,
}

#[derive(Default, Deserialize)]
pub struct Facts {
    pub version: u32,
    pub user: String,
    pub is_superuser: bool,
    pub prepared_transactions: u32,
    pub logical_slots: Vec<String>,
    pub tablespaces: Vec<String>,
    pub clients: Vec<Client>,
    /// Those that its files or its command line set.
    pub parameters: BTreeMap<String, String>,
}

#[derive(Deserialize)]
pub struct Client {
    pub role: Option<String>,
    /// None on a Unix socket.
    pub address: Option<IpAddr>,
}

#[derive(Default, Deserialize)]
pub struct Inventory {
    pub extensions: Vec<String>,
    pub sorts_by_bytes: bool,
    pub unlogged: Vec<String>,
    pub unreadable: Vec<String>,
    pub subscriptions: Vec<String>,
    /// The largest first. Each is worth a process of its own.
    pub large_tables: Vec<Table>,
}

#[derive(Deserialize)]
pub struct Table {
    /// Always quoted, as are the columns. So it is also a pattern of pg_dump's that matches nothing else.
    pub name: String,
    pub columns: String,
    pub bytes: u64,
    pub is_portable: bool,
}

impl Facts {
    pub async fn read(server: &Server, door: &str) -> Result<Self> {
        let facts = server.json(door, include_str!("facts.sql")).await;
        facts.context("cannot read the source")
    }
}

impl Source {
    /// `door` is any database that takes connections. With no `chosen` databases, all are.
    pub async fn read(server: &Server, door: &str, chosen: &[String]) -> Result<Self> {
        let facts: Facts = Facts::read(server, door).await?;
        if !VERSIONS.contains(&facts.version) {
            return Err(failure(format!(
                "the source is PostgreSQL {}, and devral imports from 13 to 17; \
                 move a plain dump with `pg_dumpall | devral psql`",
                facts.version
            )));
        }
        let mut catalog: Catalog = Catalog::read(server, door).await?;
        for name in chosen {
            let known = catalog.databases.iter().map(|it| it.name.as_str());
            ensure!(
                catalog.database(name).is_some_and(|it| it.bytes.is_some()),
                "the source has no database {name:?} that {} may open; {}",
                facts.user,
                suggest::hint(name, known)
            );
        }
        (catalog.databases).retain(|it| chosen.is_empty() || chosen.contains(&it.name));
        catalog.drop_unused(server).await?;
        if catalog.role(MANAGER_ROLE).is_some() {
            (catalog.roles).retain(|role| !OWN_ROLES.contains(&role.name.as_str()));
        }
        let mut inventories: BTreeMap<String, Inventory> = BTreeMap::new();
        let script: String = prelude() + include_str!("inventory.sql");
        for database in catalog.databases.iter().filter(|it| it.bytes.is_some()) {
            let inventory = server.json(&database.name, &script).await;
            let inventory = inventory
                .with_context(|| format!("cannot read the source's {:?}", database.name))?;
            inventories.insert(database.name.clone(), inventory);
        }
        Ok(Self {
            catalog,
            facts,
            inventories,
        })
    }

    pub fn bytes(&self) -> u64 {
        self.catalog
            .databases
            .iter()
            .filter_map(|it| it.bytes)
            .sum()
    }
}
