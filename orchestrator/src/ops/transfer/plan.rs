//! Which of a source's roles, databases and settings go to the store, and what stands in the way.

use std::collections::BTreeSet;

use anyhow::Result;

use super::catalog::{Catalog, Database, Membership, OWN_ROLES, Role, Setting, plain_locale};
use super::source::Inventory;
use crate::ops::postgres::{Server, filled_tables};

/// What the store has.
#[derive(Default)]
pub struct Destination {
    pub catalog: Catalog,
    /// The databases in which a table has a row.
    pub filled: BTreeSet<String>,
    pub locales: BTreeSet<String>,
    pub parameters: BTreeSet<String>,
    pub extensions: BTreeSet<String>,
}

impl Destination {
    pub async fn read(primary: &Server) -> Result<Self> {
        let catalog: Catalog = Catalog::read(primary, "postgres").await?;
        let mut filled: BTreeSet<String> = BTreeSet::new();
        for database in catalog.databases.iter().filter(|it| it.bytes.is_some()) {
            if !filled_tables(primary, &database.name).await?.is_empty() {
                filled.insert(database.name.clone());
            }
        }
        let names = "SELECT json_build_array(
            ARRAY(SELECT lower(name) FROM pg_settings), ARRAY(SELECT name FROM pg_available_extensions))";
        let (parameters, extensions) = primary.json("postgres", names).await?;
        let locales: String = primary.shell("locale -a", &[]).await?.checked()?;
        Ok(Self {
            catalog,
            filled,
            locales: locales.lines().map(plain_locale).collect(),
            parameters,
            extensions,
        })
    }

    /// The obstacle, if it lacks any that these databases have.
    pub fn missing_extensions<'a>(
        &self,
        databases: impl Iterator<Item = &'a Inventory>,
    ) -> Option<String> {
        let needed = databases.flat_map(|it| &it.extensions);
        let missing: BTreeSet<&str> = (needed.filter(|name| !self.extensions.contains(*name)))
            .map(String::as_str)
            .collect();
        (!missing.is_empty()).then(|| {
            format!(
                "the store lacks the extensions {}; add them to DEVRAL_EXTENSIONS in .env, \
                 then run `docker compose build store-1` and `devral roll store`",
                Vec::from_iter(missing).join(",")
            )
        })
    }
}

#[derive(Default)]
pub struct Plan {
    pub new_roles: Vec<Role>,
    /// They exist, and become as the source has them.
    pub changed_roles: Vec<Role>,
    /// Those of them that become superusers. Only such a role can be given an event trigger.
    pub raised: Vec<String>,
    pub memberships: Vec<Membership>,
    pub databases: Vec<Database>,
    /// Those of `databases` that take the place of one that exists.
    pub replaced: BTreeSet<String>,
    pub settings: Vec<Setting>,
    /// Each would make the transfer fail.
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// Without `overwrite`, the roles of a store that holds data stay as they are.
    pub fn new(source: &Catalog, store: &Destination, overwrite: bool) -> Self {
        let mut plan = Self::default();
        for role in &source.roles {
            plan.take_role(role, store, overwrite || store.filled.is_empty());
        }
        let is_known = |name: &str| name.starts_with("pg_") || source.role(name).is_some();
        plan.memberships = (source.memberships.iter())
            .filter(|it| plan.has_role(&it.member) && is_known(&it.role))
            .filter(|it| !OWN_ROLES.contains(&it.role.as_str()))
            .cloned()
            .collect();
        for database in &source.databases {
            plan.take_database(database, store);
        }
        for setting in &source.settings {
            plan.take_setting(setting, store);
        }
        plan.keep_behaviour(source, store);
        plan
    }

    pub fn roles(&self) -> impl Iterator<Item = &Role> {
        self.new_roles.iter().chain(&self.changed_roles)
    }

    fn has_role(&self, name: &str) -> bool {
        self.roles().any(|role| role.name == name)
    }

    fn take_role(&mut self, role: &Role, store: &Destination, overwrite: bool) {
        let name: &str = &role.name;
        let is_ours: bool =
            OWN_ROLES.contains(&name) || (name == "postgres" && !(role.superuser && role.login));
        match store.catalog.role(name) {
            None => self.new_roles.push(role.clone()),
            Some(present) if overwrite && !is_ours => {
                self.changed_roles.push(role.clone());
                if role.superuser && !present.superuser {
                    self.raised.push(name.to_owned());
                }
            }
            Some(_) if is_ours => self.warnings.push(format!(
                "devral needs the role {name:?} as it is, so that role's password and rights are not copied"
            )),
            Some(_) => self.warnings.push(format!(
                "the store is in use and has a role {name:?}, which keeps its password and rights"
            )),
        }
    }

    fn take_database(&mut self, database: &Database, store: &Destination) {
        let name: &str = &database.name;
        if database.bytes.is_none() {
            return (self.warnings).push(format!(
                "the database {name:?} takes no connection, and is left out"
            ));
        }
        for locale in BTreeSet::from([&database.collate, &database.ctype]) {
            if !store.locales.contains(&plain_locale(locale)) {
                self.obstacles.push(format!(
                    "the database {name:?} has the locale {locale:?}, which Debian lacks; create it with \
                     another, and move it with pg_dump and `devral restore --database`"
                ));
            }
        }
        if store.catalog.database(name).is_some() {
            self.replaced.insert(name.to_owned());
        }
        self.databases.push(database.clone());
    }

    fn take_setting(&mut self, setting: &Setting, store: &Destination) {
        let Setting { name, value, .. } = setting;
        let is_copied = |name: &String| self.databases.iter().any(|it| &it.name == name);
        if !(setting.database.iter().all(is_copied)
            && setting.role.iter().all(|it| self.has_role(it)))
        {
            return;
        }
        let holder: &str =
            (setting.role.as_deref().or(setting.database.as_deref())).unwrap_or("every role");
        // `role` is real, but pg_settings hides it.
        if !(name.contains('.')
            || name == "role"
            || store.parameters.contains(&name.to_lowercase()))
        {
            return (self.warnings).push(format!(
                "PostgreSQL 17 has no parameter {name}, so that setting of {holder} is left out"
            ));
        }
        if name == "synchronous_commit" && !["on", "remote_apply"].contains(&value.as_str()) {
            self.warnings.push(format!(
                "{holder} has synchronous_commit={value}, so a takeover can lose its last commits"
            ));
        }
        self.settings.push(setting.clone());
    }

    /// What the source's server set, and the store's does not, becomes a setting of each database.
    fn keep_behaviour(&mut self, source: &Catalog, store: &Destination) {
        let plain = |value: &String| plain_locale(value.trim_start_matches("Etc/"));
        for (name, value) in &source.behaviour {
            if store.catalog.behaviour.get(name).map(plain) == Some(plain(value)) {
                continue;
            }
            if name.starts_with("lc_") && !store.locales.contains(&plain_locale(value)) {
                (self.warnings).push(format!("Debian has no locale {value:?}, so {name} changes"));
                continue;
            }
            for database in &self.databases {
                let setting = Setting {
                    database: Some(database.name.clone()),
                    role: None,
                    name: name.clone(),
                    value: value.clone(),
                };
                let has_own = |own: &Setting| {
                    (&own.database, &own.role) == (&setting.database, &None)
                        && own.name.eq_ignore_ascii_case(name)
                };
                if !self.settings.iter().any(has_own) {
                    self.settings.push(setting);
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn role(name: &str, superuser: bool) -> Role {
        Role {
            name: name.into(),
            superuser,
            login: true,
            ..Role::default()
        }
    }

    fn database(name: &str, locale: &str) -> Database {
        Database {
            name: name.into(),
            collate: locale.into(),
            ctype: locale.into(),
            bytes: Some(1),
            ..Database::default()
        }
    }

    fn store() -> Destination {
        let mut store = Destination::default();
        store.catalog.roles = ["postgres", "app", "replicator"]
            .map(|name| role(name, false))
            .into();
        store.catalog.databases = vec![database("app", "C")];
        store.locales = ["en_US.utf8", "C"].map(plain_locale).into();
        store.parameters = ["timezone".into()].into();
        store
    }

    fn names(roles: &[Role]) -> Vec<&str> {
        roles.iter().map(|role| role.name.as_str()).collect()
    }

    #[test]
    fn only_an_unused_store_has_its_roles_changed_and_never_those_that_it_needs() {
        let mut source = Catalog {
            roles: ["app", "replicator", "shop", "postgres"]
                .map(|name| role(name, true))
                .into(),
            ..Catalog::default()
        };
        let plan = Plan::new(&source, &store(), false);
        assert_eq!(names(&plan.new_roles), ["shop"]);
        assert_eq!(names(&plan.changed_roles), ["app", "postgres"]);

        let mut used = store();
        used.filled.insert("app".into());
        assert!(Plan::new(&source, &used, false).changed_roles.is_empty());
        // Its password would open a superuser here.
        source.roles[3].superuser = false;
        assert_eq!(
            names(&Plan::new(&source, &used, true).changed_roles),
            ["app"]
        );
    }

    #[test]
    fn a_locale_is_known_however_it_is_spelt() {
        let source = Catalog {
            databases: vec![
                database("app", "en_US.UTF-8"),
                database("old", "English_US.1252"),
            ],
            ..Catalog::default()
        };
        let plan = Plan::new(&source, &store(), false);
        assert_eq!(Vec::from_iter(plan.replaced), ["app"]);
        assert!(matches!(&plan.obstacles[..], [one] if one.contains("English_US")));
    }

    #[test]
    fn a_servers_behaviour_follows_each_database_that_does_not_set_its_own() {
        let zone = |database: &str, name: &str, value: &str| Setting {
            database: Some(database.into()),
            role: None,
            name: name.into(),
            value: value.into(),
        };
        let mut source = Catalog {
            databases: vec![database("a", "C"), database("b", "C")],
            settings: vec![
                zone("a", "TimeZone", "Asia/Tokyo"),
                zone("a", "force_parallel_mode", "on"),
            ],
            behaviour: [("timezone".into(), "Europe/Kiev".into())].into(),
            ..Catalog::default()
        };
        let mut store = store();
        store
            .catalog
            .behaviour
            .insert("timezone".into(), "UTC".into());
        let plan = Plan::new(&source, &store, false);
        let expected = [
            zone("a", "TimeZone", "Asia/Tokyo"),
            zone("b", "timezone", "Europe/Kiev"),
        ];
        assert_eq!(plan.settings, expected);
        assert!(plan.warnings[0].contains("force_parallel_mode"));

        source.behaviour.insert("timezone".into(), "Etc/UTC".into());
        assert_eq!(Plan::new(&source, &store, false).settings, expected[..1]);
    }
}
