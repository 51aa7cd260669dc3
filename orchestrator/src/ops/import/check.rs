//! What would make an import fail, or differ from its source.

use postgres_protocol::password::{md5, scram_sha_256};

use crate::ops::transfer::catalog::{Database, Provider, Role, plain_locale};
use crate::ops::transfer::plan::{Destination, Plan};
use crate::ops::transfer::source::{Inventory, Source};

/// They keep state outside what pg_dump restores, or insist on their database's name.
const NOT_DUMPED: [&str; 3] = ["citus", "pg_cron", "timescaledb"];

#[derive(Debug, Default)]
pub struct Findings {
    pub obstacles: Vec<String>,
    pub warnings: Vec<String>,
}

/// What the source alone shows. It adjusts the catalog wherever that keeps the source's behaviour.
/// `passwords` are tried for roles whose own cannot be copied, and the first is that of the URL.
pub fn examine(source: &mut Source, passwords: &[String]) -> Findings {
    let mut found = Findings::default();
    let facts = &source.facts;
    if facts.prepared_transactions > 0 {
        (found.obstacles)
            .push("the source has prepared transactions; commit them or roll them back".to_owned());
    }
    for (names, fate) in [
        (
            &facts.logical_slots,
            "logical replication slots are not copied",
        ),
        (
            &facts.tablespaces,
            "what is in these tablespaces goes to the store's one volume",
        ),
    ] {
        found.warn_of(fate, names);
    }
    let mut without_password: Vec<String> = Vec::new();
    for role in source.catalog.roles.iter_mut().filter(|role| role.login) {
        if !facts.is_superuser && role.name == facts.user {
            role.password = passwords.first().map(|it| scram_sha_256(it.as_bytes()));
        }
        if !has_usable_password(role, passwords) {
            without_password.push(role.name.clone());
        }
    }
    found.warn_of(
        "these roles have no password that can be copied, since it is missing, hidden or stored as MD5, \
         and cannot log in until `devral password ROLE --stdin` sets it",
        &without_password,
    );
    for database in &mut source.catalog.databases {
        if let Some(inventory) = source.inventories.get(&database.name) {
            found.examine_database(database, inventory, &facts.user);
        }
    }
    found
}

/// The gate checks passwords by SCRAM. One that is stored as MD5 must be known to be stored anew.
fn has_usable_password(role: &mut Role, passwords: &[String]) -> bool {
    let fits = |password: &&String| role.password == Some(md5(password.as_bytes(), &role.name));
    if let Some(password) = passwords.iter().find(fits) {
        role.password = Some(scram_sha_256(password.as_bytes()));
    }
    can_log_in(role)
}

pub fn can_log_in(role: &Role) -> bool {
    role.password
        .as_deref()
        .is_some_and(|stored| stored.starts_with("SCRAM-SHA-256$"))
}

impl Findings {
    fn warn_of(&mut self, fate: &str, names: &[String]) {
        if !names.is_empty() {
            self.warnings.push(format!("{fate}: {}", listed(names)));
        }
    }

    fn examine_database(&mut self, database: &mut Database, inventory: &Inventory, user: &str) {
        let name: &str = &database.name;
        if !inventory.unreadable.is_empty() {
            self.obstacles.push(format!(
                "{user} may not read all of {} in {name:?}; import as a superuser",
                listed(&inventory.unreadable)
            ));
        }
        for extension in inventory
            .extensions
            .iter()
            .filter(|it| NOT_DUMPED.contains(&it.as_str()))
        {
            self.obstacles.push(format!(
                "{name:?} has the extension {extension}, which needs steps of its own to be moved; \
                 leave that database out with --database, or drop the extension and create it again afterwards"
            ));
        }
        self.warn_of(
            &format!("every takeover empties the unlogged tables of {name:?}"),
            &inventory.unlogged,
        );
        self.warn_of(
            &format!("the subscriptions of {name:?} are not copied"),
            &inventory.subscriptions,
        );
        // Alpine's C library accepts any locale's name, and sorts by bytes all the same.
        let is_plain: bool =
            ["c", "posix", "c.utf8"].contains(&plain_locale(&database.collate).as_str());
        if inventory.sorts_by_bytes && database.provider == Provider::Libc && !is_plain {
            self.warnings.push(format!(
                "{name:?} has the locale {} but sorts by bytes, so its copy gets the collation C",
                database.collate
            ));
            database.collate = "C".to_owned();
        }
    }

    /// Adds what the store shows.
    pub fn against(&mut self, source: &Source, store: &Destination, plan: &Plan, replace: bool) {
        self.obstacles.extend_from_slice(&plan.obstacles);
        self.warnings.extend_from_slice(&plan.warnings);
        if plan.databases.is_empty() {
            (self.obstacles).push("the source has no database that holds anything".to_owned());
        }
        (self.obstacles).extend(store.missing_extensions(source.inventories.values()));
        for name in plan
            .replaced
            .intersection(&store.filled)
            .filter(|_| !replace)
        {
            self.obstacles.push(format!(
                "the store's database {name:?} holds data; pass --replace to erase it, or choose others with --database"
            ));
        }
    }
}

fn listed(names: &[String]) -> String {
    const SHOWN: usize = 8;
    match names.len().saturating_sub(SHOWN) {
        0 => names.join(", "),
        more => format!("{} and {more} more", names[..SHOWN].join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn source(inventory: Inventory) -> Source {
        let mut source = Source::default();
        source.facts.is_superuser = true;
        source.catalog.databases = vec![Database {
            name: "shop".into(),
            collate: "en_US.utf8".into(),
            ctype: "en_US.utf8".into(),
            bytes: Some(1),
            ..Database::default()
        }];
        source.inventories.insert("shop".into(), inventory);
        source
    }

    #[test]
    fn an_md5_password_is_stored_anew_only_if_it_is_known() {
        let mut source = source(Inventory::default());
        source.catalog.roles = Vec::from(["known", "other"].map(|name| Role {
            name: name.into(),
            login: true,
            password: Some(md5(name.as_bytes(), name)),
            ..Role::default()
        }));
        let found = examine(&mut source, &["wrong".into(), "known".into()]);
        assert_eq!(
            Vec::from_iter(source.catalog.roles.iter().map(can_log_in)),
            [true, false]
        );
        assert!(matches!(&found.warnings[..], [one] if one.ends_with(": other")));
    }

    #[test]
    fn a_database_that_sorted_by_bytes_goes_on_doing_so() {
        let mut source = source(Inventory {
            sorts_by_bytes: true,
            ..Inventory::default()
        });
        examine(&mut source, &[]);
        let database = &source.catalog.databases[0];
        assert_eq!((&*database.collate, &*database.ctype), ("C", "en_US.utf8"));
    }

    #[test]
    fn every_obstacle_is_listed_at_once() {
        let mut source = source(Inventory {
            extensions: vec!["pg_cron".into(), "postgis".into()],
            unreadable: vec!["public.secrets".into()],
            ..Inventory::default()
        });
        let mut store = Destination::default();
        store.catalog.databases = source.catalog.databases.clone();
        store.filled.insert("shop".into());
        let mut found = examine(&mut source, &[]);
        found.against(
            &source,
            &store,
            &Plan::new(&source.catalog, &store, false),
            false,
        );
        let said = found.obstacles.join("\n");
        for words in [
            "public.secrets",
            "steps of its own",
            "Debian lacks",
            "pg_cron,postgis",
            "--replace",
        ] {
            assert!(said.contains(words), "{words} in {said}");
        }
    }
}
