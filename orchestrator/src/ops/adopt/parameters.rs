//! Which of the old server's parameters the store gets.

use std::collections::BTreeMap;

/// Parameters that say how the old server was laid out, replicated or logged, and not how it ran
/// queries. A trailing `*` stands for any ending.
const NOT_CARRIED: &str = "allow_alter_system archive_* bonjour* cluster_name config_file data_* \
    dynamic_shared_memory_type external_pid_file fsync full_page_writes hba_file hot_standby* huge_pages ident_file \
    ignore_* jit* listen_addresses log_destination log_directory log_file* log_rotation_* log_truncate_* logging_collector \
    max_connections max_replication_slots max_slot_wal_keep_size max_standby_* max_wal_senders password_encryption port \
    primary_* recovery_* reserved_connections restart_after_crash restore_command ssl* stats_temp_directory \
    superuser_reserved_connections sync_replication_slots synchronous_* syslog_* tcp_* unix_socket_* \
    update_process_title wal_keep_size wal_level wal_receiver_* wal_retrieve_retry_interval wal_sender_timeout \
    zero_damaged_pages db_user_namespace force_parallel_mode old_snapshot_threshold operator_precedence_warning \
    promote_trigger_file trace_recovery_messages vacuum_cleanup_index_scale_factor vacuum_defer_cleanup_age";

/// What `initdb` writes for every server, and a new cluster has too. The rest follows from the locale.
const STOCK: [(&str, &str); 6] = [
    ("datestyle", "ISO, MDY"),
    ("max_wal_size", "1GB"),
    ("min_wal_size", "80MB"),
    ("shared_buffers", "128MB"),
    ("log_timezone", "UTC"),
    ("timezone", "UTC"),
];

pub fn carried(parameters: &BTreeMap<String, String>, locale: &str) -> BTreeMap<String, String> {
    let is_ours = |name: &str| {
        (NOT_CARRIED.split(' ')).any(|pattern| {
            pattern
                .strip_suffix('*')
                .map_or(pattern == name, |start| name.starts_with(start))
        })
    };
    let is_stock = |name: &str, value: &str| {
        STOCK.contains(&(name, value.trim_start_matches("Etc/")))
            || (name.starts_with("lc_") && value == locale)
    };
    let is_carried = |(name, value): &(&String, &String)| {
        (!is_ours(name) && !is_stock(name, value)) || (*name == "wal_level" && *value == "logical")
    };
    (parameters.iter().filter(is_carried))
        .map(|(name, value)| (name.clone(), value.clone()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_the_user_tuned_is_carried() {
        let pairs = |text: &str| {
            text.split(' ')
                .map(|it| it.split_once('=').unwrap())
                .map(|(a, b)| (a.into(), b.into()))
                .collect()
        };
        let all = pairs(
            "fsync=off lc_time=C lc_numeric=de shared_buffers=128MB ssl_key_file=k timezone=Etc/UTC wal_level=logical work_mem=8MB",
        );
        assert_eq!(
            carried(&all, "C"),
            pairs("lc_numeric=de wal_level=logical work_mem=8MB")
        );
    }
}
