//! Which of a past state's roles and databases a restore brings into the store.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};

use crate::ops::transfer::catalog::{Catalog, Role};
use crate::ops::transfer::names::is_covered;
use crate::outcome::failure;
use crate::suggest;

const LONGEST_NAME: usize = 63;

/// Refuses a name that `--as` cannot have.
pub fn check_new_name(name: &str, store: &Catalog) -> Result<()> {
    ensure!(
        (1..=LONGEST_NAME).contains(&name.len())
            && !is_covered(name)
            && !name.contains(char::is_control),
        "{name:?} cannot be a database's name; use 1 to {LONGEST_NAME} bytes of plain text"
    );
    if name == "template0" || store.database(name).is_some() {
        return Err(failure(format!(
            "the database {name:?} exists; choose another name for --as, or drop it first"
        )));
    }
    Ok(())
}

/// The database that `--as` means without `--database`. `filled` are those that held a row.
pub fn usual_database(filled: &BTreeSet<String>) -> Result<&str> {
    match Vec::from_iter(filled.iter().map(String::as_str))[..] {
        [only] => Ok(only),
        ref all if all.is_empty() || all.contains(&"app") => Ok("app"),
        ref all => Err(failure(format!(
            "several databases held data then; choose one with --database: {}",
            all.join(", ")
        ))),
    }
}

/// Leaves one database, under `new_name`. The store's roles stay as they are. Those of `needed` that
/// it lacks come back, but cannot log in.
pub fn keep_one(
    past: &mut Catalog,
    name: &str,
    new_name: &str,
    needed: &BTreeSet<String>,
    store: &Catalog,
) -> Result<()> {
    let known = past.databases.iter().map(|it| it.name.as_str());
    ensure!(
        past.database(name).is_some(),
        "there was no database {name:?} then; {}",
        suggest::hint(name, known)
    );
    past.databases.retain(|it| it.name == name);
    past.settings
        .retain(|it| it.database.as_deref() == Some(name));
    past.databases[0].name = new_name.to_owned();
    for setting in &mut past.settings {
        setting.database = Some(new_name.to_owned());
    }
    past.memberships.clear();
    (past.roles).retain(|it| needed.contains(&it.name) && store.role(&it.name).is_none());
    for role in &mut past.roles {
        (role.login, role.password) = (false, None);
    }
    Ok(())
}

/// Within one cluster a password does not go back: clients have the present one, and the old may have leaked.
pub fn keep_present_passwords(past: &mut Catalog, store: &Catalog) {
    for role in (past.roles.iter_mut()).filter(|it| store.role(&it.name).is_some()) {
        role.password = None;
    }
}

/// Those of `roles` that could log in, or were superusers, and in the store cannot or are not.
pub fn empowered(roles: &[Role], store: &Catalog) -> Vec<String> {
    let gains = |then: &&Role| {
        (store.role(&then.name))
            .is_some_and(|now| (then.login && !now.login) || (then.superuser && !now.superuser))
    };
    roles
        .iter()
        .filter(gains)
        .map(|it| it.name.clone())
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::ops::transfer::catalog::Database;

    fn catalog(roles: &[&str], databases: &[&str]) -> Catalog {
        let role = |name: &&str| Role {
            name: name.to_string(),
            login: true,
            password: Some("old".into()),
            ..Role::default()
        };
        let database = |name: &&str| Database {
            name: name.to_string(),
            ..Database::default()
        };
        Catalog {
            roles: roles.iter().map(role).collect(),
            databases: databases.iter().map(database).collect(),
            ..Catalog::default()
        }
    }

    fn set(names: &[&str]) -> BTreeSet<String> {
        names.iter().map(ToString::to_string).collect()
    }

    #[test]
    fn a_copy_beside_the_live_one_revives_no_login_and_changes_no_role() {
        let mut past = catalog(&["app", "gone", "unrelated"], &["app", "shop"]);
        let (store, needed) = (catalog(&["app"], &["shop"]), set(&["app", "gone"]));
        assert!(keep_one(&mut past, "shopp", "x", &needed, &store).is_err());
        keep_one(&mut past, "shop", "then", &needed, &store).unwrap();
        let roles = past
            .roles
            .iter()
            .map(|it| (&*it.name, it.login, it.password.is_some()));
        assert_eq!(Vec::from_iter(roles), [("gone", false, false)]);
        assert_eq!(
            Vec::from_iter(past.databases.iter().map(|it| &it.name)),
            ["then"]
        );
    }

    #[test]
    fn a_login_that_was_taken_away_is_named() {
        let (past, mut store) = (
            catalog(&["app", "former"], &[]),
            catalog(&["app", "former"], &[]),
        );
        store.roles[1].login = false;
        assert_eq!(empowered(&past.roles, &store), ["former"]);
    }

    #[test]
    fn the_usual_database_is_the_only_one_with_data_or_else_app() {
        assert_eq!(usual_database(&set(&[])).unwrap(), "app");
        assert_eq!(usual_database(&set(&["shop"])).unwrap(), "shop");
        assert_eq!(usual_database(&set(&["app", "shop"])).unwrap(), "app");
        assert!(usual_database(&set(&["blog", "shop"])).is_err());
    }

    #[test]
    fn a_new_name_must_be_free_and_fit() {
        let store = catalog(&[], &["app"]);
        assert!(check_new_name("a b=\"c'; --é", &store).is_ok());
        for name in ["", "app", "template0", "devral_transfer_0", &"x".repeat(64)] {
            assert!(check_new_name(name, &store).is_err(), "{name}");
        }
    }
}
