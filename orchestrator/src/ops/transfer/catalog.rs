//! A server's roles and databases. A whole cluster's backup stores this as it is.

use std::collections::BTreeMap;

use anyhow::Result;
use devral_cluster::api::MANAGER_ROLE;
use serde::{Deserialize, Serialize};

use super::names::{COVER, is_covered};
use crate::ops::postgres::{Server, USERS_SCHEMA};

/// The roles as which nodes reach each other.
pub const OWN_ROLES: [&str; 2] = [MANAGER_ROLE, "replicator"];

/// Every cluster has them, so they are copied only if they hold something.
pub const STOCK_DATABASES: [&str; 2] = ["postgres", "template1"];

/// It holds passwords' verifiers: never print it.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Catalog {
    pub roles: Vec<Role>,
    pub memberships: Vec<Membership>,
    pub databases: Vec<Database>,
    pub settings: Vec<Setting>,
    /// The server's settings that change what a query means.
    pub behaviour: BTreeMap<String, String>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Role {
    pub name: String,
    pub superuser: bool,
    pub inherit: bool,
    pub create_role: bool,
    pub create_database: bool,
    pub login: bool,
    pub replication: bool,
    pub bypass_row_security: bool,
    pub connection_limit: i32,
    pub valid_until: Option<String>,
    /// As it is stored. None leaves a role that exists with the one it has.
    pub password: Option<String>,
    pub comment: Option<String>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Membership {
    pub role: String,
    pub member: String,
    pub admin: bool,
    /// These two came with PostgreSQL 16.
    pub inherit: Option<bool>,
    pub set: Option<bool>,
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Database {
    pub name: String,
    pub owner: String,
    pub encoding: String,
    pub collate: String,
    pub ctype: String,
    pub provider: Provider,
    /// That of a provider other than the C library.
    pub locale: Option<String>,
    pub icu_rules: Option<String>,
    pub is_template: bool,
    pub connection_limit: i32,
    pub comment: Option<String>,
    pub grants: Vec<Grant>,
    /// None if it takes no connection from us.
    pub bytes: Option<u64>,
}

#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provider {
    #[default]
    #[serde(rename = "c")]
    Libc,
    #[serde(rename = "i")]
    Icu,
    #[serde(rename = "b")]
    Builtin,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Grant {
    /// None is everyone.
    pub to: Option<String>,
    pub privilege: Privilege,
    pub grantable: bool,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "UPPERCASE")]
pub enum Privilege {
    Connect,
    Create,
    Temporary,
}

/// From `ALTER ROLE` or `ALTER DATABASE ... SET`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Setting {
    pub database: Option<String>,
    pub role: Option<String>,
    pub name: String,
    pub value: String,
}

impl Catalog {
    /// `door` is any database that takes connections. What a transfer has left is not listed.
    pub async fn read(server: &Server, door: &str) -> Result<Self> {
        let mut catalog: Self = server.json(door, include_str!("catalog.sql")).await?;
        (catalog.databases).retain(|database| !is_covered(&database.name));
        (catalog.roles).retain(|role| role.comment.as_deref() != Some(COVER));
        Ok(catalog)
    }

    /// Leaves out the stock databases that hold nothing.
    pub async fn drop_unused(&mut self, server: &Server) -> Result<()> {
        let is_used: String = format!(
            "SELECT to_json(EXISTS (SELECT FROM pg_largeobject_metadata) OR EXISTS (
                SELECT FROM pg_namespace n WHERE {USERS_SCHEMA} AND (nspname <> 'public' OR EXISTS (
                    SELECT FROM pg_depend WHERE refclassid = 'pg_namespace'::regclass AND refobjid = n.oid))))"
        );
        for name in STOCK_DATABASES {
            let is_open: bool = self.database(name).is_some_and(|it| it.bytes.is_some());
            if !is_open || !server.json::<bool>(name, &is_used).await? {
                self.databases.retain(|database| database.name != name);
            }
        }
        Ok(())
    }

    /// Leaves out the passwords that come from a setting, which belong to a cluster and not to its
    /// data. In release 0.1, which lacks the manager's role, those of `app` and `postgres` always do.
    pub async fn drop_set_passwords(&mut self, store: &Server) -> Result<()> {
        let set: String = format!(
            "SELECT to_regclass('devral.app_setting') IS NOT NULL AS has_tables \\gset
            \\if :has_tables
                SELECT to_json(ARRAY(SELECT verifier FROM devral.app_setting
                    UNION SELECT rolpassword FROM pg_authid WHERE rolname = '{MANAGER_ROLE}'));
            \\else
                SELECT 'null';
            \\endif"
        );
        let set: Option<Vec<String>> = store.json("postgres", &set).await?;
        for role in
            (self.roles.iter_mut()).filter(|it| ["app", "postgres"].contains(&it.name.as_str()))
        {
            (role.password).take_if(|stored| set.as_ref().is_none_or(|set| set.contains(stored)));
        }
        Ok(())
    }

    pub fn role(&self, name: &str) -> Option<&Role> {
        self.roles.iter().find(|role| role.name == name)
    }

    pub fn database(&self, name: &str) -> Option<&Database> {
        self.databases.iter().find(|database| database.name == name)
    }
}

/// A locale's name as the C library compares it: `en_US.UTF-8` is `en_US.utf8`.
pub fn plain_locale(name: &str) -> String {
    name.to_lowercase().replace('-', "")
}
