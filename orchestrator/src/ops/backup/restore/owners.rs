//! Whether a dump comes from a server with other roles.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::Result;

use crate::ops::postgres::{Server, bash};

/// The roles that own something in the dump. Only the file's start is read.
pub async fn owners(primary: &Server, path: &Path) -> Result<BTreeSet<String>> {
    let script =
        "pg_restore --schema-only --no-tablespaces --file=- | sed -n 's/^-- Name: .*; Owner: //p'";
    let mut file = tokio::fs::File::open(path).await?;
    let command: Vec<&str> = bash(script, &[]);
    let listed = (primary.engine)
        .exec_reading(&primary.container, &command, Some(&mut file))
        .await?;
    // What is wrong with a damaged file is for the restore to say.
    let names = listed
        .stdout
        .lines()
        .filter(|name| !["", "-"].contains(name));
    Ok(names.map(str::to_owned).collect())
}

/// The owners that this cluster lacks, if the dump is a foreign one. In one of our own, the
/// database's owner owns something, and a missing role is an error.
pub fn strangers(
    owners: &BTreeSet<String>,
    roles: &BTreeSet<String>,
    database_owner: &str,
) -> Vec<String> {
    match owners.contains(database_owner) {
        true => Vec::new(),
        false => owners.difference(roles).cloned().collect(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_dump_is_foreign_only_if_an_owner_is_missing_and_ours_owns_nothing() {
        let set = |names: &str| names.split(' ').map(str::to_owned).collect();
        let roles = set("app postgres migrator");
        assert_eq!(strangers(&set("shop postgres"), &roles, "app"), ["shop"]);
        assert!(strangers(&set("shop app"), &roles, "app").is_empty());
        assert!(strangers(&set("migrator"), &roles, "app").is_empty());
    }
}
