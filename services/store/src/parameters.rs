//! The PostgreSQL parameters that users set, and those that they may not.

use anyhow::{bail, ensure};
use std::{collections::BTreeMap, str::FromStr};

/// Names that are refused, each with its reason. A trailing `*` stands for any ending.
const REFUSED: &[(&[&str], &str)] = &[
    (
        &[
            "fsync",
            "full_page_writes",
            "data_sync_retry",
            "ignore_checksum_failure",
            "ignore_invalid_pages",
            "zero_damaged_pages",
        ],
        "an acknowledged write could be lost with it",
    ),
    (
        &["restart_after_crash"],
        "a restart would show commits that no standby has",
    ),
    (
        &[
            "synchronous_standby_names",
            "primary_conninfo",
            "primary_slot_name",
            "hot_standby",
            "recovery_target*",
            "recovery_min_apply_delay",
            "restore_command",
            "recovery_end_command",
            "wal_retrieve_retry_interval",
            "max_standby_*",
            "max_wal_senders",
            "max_replication_slots",
            "sync_replication_slots",
            "wal_receiver_create_temp_slot",
            "update_process_title",
        ],
        "the takeover depends on the manager's value",
    ),
    (
        &[
            "max_connections",
            "superuser_reserved_connections",
            "reserved_connections",
        ],
        "set DEVRAL_CONNECTION_LIMIT instead",
    ),
    (
        &["ssl", "ssl_ca_file", "ssl_cert_file", "ssl_key_file"],
        "set DEVRAL_TLS_DIR instead",
    ),
    (
        &[
            "port",
            "listen_addresses",
            "unix_socket_*",
            "data_directory",
            "config_file",
            "hba_file",
            "ident_file",
            "include*",
            "allow_alter_system",
            "password_encryption",
            "devral.serving",
        ],
        "the manager owns it",
    ),
];

/// Names that may take only some values.
const RESTRICTED: &[(&str, &[&str])] = &[
    ("synchronous_commit", &["on", "remote_apply"]),
    ("wal_level", &["replica", "logical"]),
];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Parameters(BTreeMap<String, String>);

impl Parameters {
    pub fn set(&mut self, name: &str, value: impl ToString) {
        self.0.insert(name.to_owned(), value.to_string());
    }

    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    /// The text of a `postgresql.conf`.
    pub fn render(&self) -> String {
        let line = |(name, value): (&String, &String)| {
            format!(
                "{name} = '{}'\n",
                value.replace('\\', r"\\").replace('\'', "''")
            )
        };
        self.0.iter().map(line).collect()
    }
}

/// Reads `name = value` pairs, a line each or separated by `;`, with `postgresql.conf`'s quotes
/// and comments.
impl FromStr for Parameters {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> anyhow::Result<Self> {
        let mut parameters = Self::default();
        for line in text.lines() {
            for entry in entries(line)? {
                let (name, value) = parse_entry(entry)?;
                check(&name, &value)?;
                parameters.set(&name, value);
            }
        }
        Ok(parameters)
    }
}

fn entries(line: &str) -> anyhow::Result<Vec<&str>> {
    let (mut found, mut start, mut quoted): (Vec<&str>, usize, bool) = (Vec::new(), 0, false);
    for (at, character) in line.char_indices().chain([(line.len(), '#')]) {
        quoted ^= character == '\'';
        if !quoted && matches!(character, ';' | '#') {
            found.push(line[start..at].trim());
            start = at + 1;
            if character == '#' {
                break;
            }
        }
    }
    ensure!(!quoted, "a quote is not closed in `{}`", line.trim());
    found.retain(|entry| !entry.is_empty());
    Ok(found)
}

fn parse_entry(entry: &str) -> anyhow::Result<(String, String)> {
    let is_name = |name: &str| {
        !name.is_empty()
            && name
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '.')
    };
    let Some((name, value)) = entry
        .split_once('=')
        .filter(|(name, _)| is_name(name.trim()))
    else {
        bail!("`{entry}` is not of the form name=value");
    };
    let value: &str = value.trim();
    let unquoted: Option<&str> = value
        .strip_prefix('\'')
        .and_then(|rest| rest.strip_suffix('\''));
    let value: String = unquoted.map_or_else(|| value.to_owned(), |inner| inner.replace("''", "'"));
    Ok((name.trim().to_ascii_lowercase(), value))
}

fn check(name: &str, value: &str) -> anyhow::Result<()> {
    let covers = |pattern: &&str| {
        pattern
            .strip_suffix('*')
            .map_or(*pattern == name, |p| name.starts_with(p))
    };
    if let Some((_, reason)) = REFUSED.iter().find(|(names, _)| names.iter().any(covers)) {
        bail!("{name} cannot be set: {reason}. Remove it.");
    }
    if let Some((_, allowed)) = RESTRICTED
        .iter()
        .find(|(restricted, _)| *restricted == name)
    {
        ensure!(
            allowed
                .iter()
                .any(|allowed| allowed.eq_ignore_ascii_case(value)),
            "{name}={value} would break the guarantee: use {}",
            allowed.join(" or ")
        );
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rendered(text: &str) -> String {
        text.parse::<Parameters>()
            .map_or_else(|error| error.to_string(), |p| p.render())
    }

    #[test]
    fn lines_and_semicolons_give_the_same_result() {
        let clean = rendered("shared_buffers=1GB;work_mem=8MB");
        assert_eq!(clean, "shared_buffers = '1GB'\nwork_mem = '8MB'\n");
        assert_eq!(
            rendered("# it's tuned\r\n Shared_Buffers = '1GB' # half\r\n\r\nwork_mem =8MB;\r\n"),
            clean
        );
    }

    #[test]
    fn a_value_stays_one_value() {
        assert_eq!(
            rendered(r"log_line_prefix='a;#''\'"),
            "log_line_prefix = 'a;#''\\\\'\n"
        );
        assert!(rendered("a='b\nfsync=off'").contains("quote is not closed"));
    }

    #[test]
    fn what_would_break_the_guarantee_is_refused_by_name() {
        for entry in [
            "FSYNC=off",
            "synchronous_commit=local",
            "recovery_target_time=now",
            "include_dir=/x",
        ] {
            let name = entry.split('=').next().unwrap().to_lowercase();
            assert!(
                entry
                    .parse::<Parameters>()
                    .unwrap_err()
                    .to_string()
                    .starts_with(&name)
            );
        }
        assert!(
            "synchronous_commit=remote_apply"
                .parse::<Parameters>()
                .is_ok()
        );
        assert!(rendered("work_mem 8MB").contains("name=value"));
    }
}
