//! Whether a copy holds what its source does.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::Result;

use crate::ops::postgres::{Server, prelude};

pub const LARGE_OBJECTS: &str = "large objects";

/// Each table's count of rows, and their checksum.
pub type Fingerprints = BTreeMap<String, (u64, Option<String>)>;
pub type Sequences = BTreeMap<String, Option<i64>>;

/// `opening` runs first, to choose a snapshot.
pub async fn fingerprints(server: &Server, database: &str, opening: &str) -> Result<Fingerprints> {
    let script: String = format!(
        "{opening}\n{}{}",
        prelude(),
        include_str!("fingerprint.sql")
    );
    let lines: String = server.sql(database, &script).await?;
    let read = |line: &str| serde_json::from_str(line).map(|(name, rows, sum)| (name, (rows, sum)));
    Ok(lines.lines().map(read).collect::<Result<_, _>>()?)
}

pub async fn sequences(server: &Server, database: &str) -> Result<Sequences> {
    let query: &str =
        "SELECT coalesce(json_object_agg(format('%I.%I', nspname, sequencename), last_value), '{}')
         FROM pg_sequences AS s (nspname) WHERE :own AND NOT EXISTS (
            SELECT FROM pg_depend WHERE classid = 'pg_class'::regclass AND deptype = 'e'
                AND objid = to_regclass(format('%I.%I', nspname, sequencename)))";
    server.json(database, &(prelude() + query)).await
}

pub fn table_differences(source: &Fingerprints, copy: &Fingerprints) -> Vec<String> {
    let difference = |name: &String| match (source.get(name), copy.get(name)) {
        (theirs, ours) if theirs == ours => None,
        (Some((theirs, _)), Some((ours, _))) if theirs == ours => {
            Some(format!("{name}: the rows differ"))
        }
        (Some((theirs, _)), Some((ours, _))) => Some(format!("{name}: {ours} of {theirs} arrived")),
        _ => Some(format!("{name}: only one side has it")),
    };
    let names: BTreeSet<&String> = source.keys().chain(copy.keys()).collect();
    names.into_iter().filter_map(difference).collect()
}

/// No snapshot holds a sequence still, so the copy's must lie between the source's before and after.
pub fn sequence_differences(
    before: &Sequences,
    copy: &Sequences,
    after: &Sequences,
) -> Vec<String> {
    let difference = |(name, first): (&String, &Option<i64>)| {
        let last: &Option<i64> = after.get(name).unwrap_or(first);
        let is_between = |ours: &Option<i64>| (first.min(last)..=first.max(last)).contains(&ours);
        (!copy.get(name).is_some_and(is_between))
            .then(|| format!("{name}: the sequence's value differs"))
    };
    before.iter().filter_map(difference).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_table_a_missing_row_and_a_changed_one_are_each_found() {
        let tables = |rows: &[(&str, u64, &str)]| {
            (rows
                .iter()
                .map(|(name, count, sum)| (name.to_string(), (*count, Some(sum.to_string())))))
            .collect()
        };
        let source = tables(&[("a", 1, "1"), ("b", 2, "2"), ("c", 3, "3"), ("d", 4, "4")]);
        let copy = tables(&[("a", 1, "1"), ("b", 1, "1"), ("c", 3, "9")]);
        let expected = [
            "b: 1 of 2 arrived",
            "c: the rows differ",
            "d: only one side has it",
        ];
        assert_eq!(table_differences(&source, &copy), expected);
    }

    #[test]
    fn a_sequence_may_have_moved_on_but_the_copy_may_not_be_behind() {
        let at = |value| Sequences::from([("s".to_owned(), value)]);
        let differs =
            |copy| !sequence_differences(&at(Some(5)), &at(copy), &at(Some(9))).is_empty();
        assert_eq!(
            [None, Some(4), Some(5), Some(9), Some(10)].map(differs),
            [true, true, false, false, true]
        );
    }
}
