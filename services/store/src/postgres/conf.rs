//! PostgreSQL's configuration. It is written anew at each start, outside the data directory, so a
//! rewind or a clone cannot bring in another node's.

use super::control_file::ControlFile;
use crate::{config::Config, files, parameters::Parameters, processes, secrets::Secrets};
use anyhow::Context;
use devral_cluster::api::{MANAGER_ROLE, POSTGRES_PORT};
use devral_format::pgpass;
use std::{net::IpAddr, path::Path};
use tokio::process::Command;

pub const SOCKET_DIR: &str = "/tmp";
pub const CONFIG_FILE: &str = "/tmp/postgresql.conf";
const HBA_FILE: &str = "/tmp/pg_hba.conf";
const PASSWORD_FILE: &str = "/tmp/pgpass";
/// What `initdb` chose for the cluster's locale. It is among the data, so that every copy has it.
/// A cluster from release 0.1 has none, and keeps the values that its indexes were built with.
pub const LOCALE_FILE: &str = "/var/lib/devral/pgdata/locale.conf";
/// What the archive needs kept. It is written by another thread, and so is a file of its own.
pub const BACKLOG_FILE: &str = "/tmp/backlog.conf";
const KEY_FILE: &str = "/tmp/tls.key";

/// Slots beyond the app's limit: for the manager, rebuilds and operators.
const RESERVED_CONNECTIONS: u32 = 24;

/// No standby has this name. With it, commits wait from the first moment of any promotion.
const NOBODY: &str = "nobody";

const LIBRARIES: &str = "shared_preload_libraries";

const DEFAULTS: &[(&str, &str)] = &[
    ("allow_alter_system", "off"),
    ("authentication_timeout", "10s"),
    ("client_connection_check_interval", "2s"),
    ("hba_file", HBA_FILE),
    ("ident_file", "/dev/null"),
    ("jit", "off"),
    ("listen_addresses", "*"),
    ("log_timezone", "UTC"),
    ("max_replication_slots", "16"),
    ("max_slot_wal_keep_size", "2GB"),
    ("max_standby_archive_delay", "0"),
    ("max_standby_streaming_delay", "0"),
    ("max_wal_senders", "16"),
    ("restart_after_crash", "off"),
    ("synchronous_standby_names", NOBODY),
    ("tcp_keepalives_count", "3"),
    ("tcp_keepalives_idle", "10"),
    ("tcp_keepalives_interval", "2"),
    ("timezone", "UTC"),
    ("unix_socket_directories", SOCKET_DIR),
    ("wal_keep_size", "256MB"),
    ("wal_receiver_status_interval", "1s"),
    ("wal_receiver_timeout", "8s"),
    ("wal_sender_timeout", "8s"),
];

/// A standby does not run with less of these than its primary had: the parameter, its line in
/// `pg_controldata`, and PostgreSQL's default.
const NEVER_BELOW_THE_PRIMARY: [(&str, &str, u32); 4] = [
    ("max_connections", "max_connections setting", 100),
    ("max_worker_processes", "max_worker_processes setting", 8),
    ("max_prepared_transactions", "max_prepared_xacts setting", 0),
    (
        "max_locks_per_transaction",
        "max_locks_per_xact setting",
        64,
    ),
];

/// What the manager's own sessions set, so that users' parameters cannot get in their way. Their
/// statements can hold secrets, and are never logged.
pub const SESSION_OPTIONS: &str = "-c statement_timeout=0 -c lock_timeout=0 -c transaction_timeout=0 \
    -c idle_session_timeout=0 -c default_transaction_read_only=off -c default_transaction_isolation=read\\ committed \
    -c synchronous_commit=on -c role=none -c search_path=pg_catalog -c event_triggers=off \
    -c log_statement=none -c log_min_duration_statement=-1 -c log_min_error_statement=panic";

pub struct Conf {
    fixed: Parameters,
    current: Parameters,
    /// The options of every connection to another node.
    transport: String,
    /// The kind of `pg_hba.conf` line for connections over the network.
    host: &'static str,
    /// `wal_keep_size`, in bytes.
    pub usual_wal: u64,
}

impl Conf {
    /// Also has PostgreSQL check the user's parameters.
    pub async fn new(config: &Config, secrets: &Secrets) -> anyhow::Result<Self> {
        let mut fixed = Parameters::default();
        for (name, value) in DEFAULTS {
            fixed.set(name, value);
        }
        fixed.set(
            "max_connections",
            config.connection_limit + RESERVED_CONNECTIONS,
        );
        fixed.extend(&config.parameters);
        let libraries: String = with_module(fixed.get(LIBRARIES));
        fixed.set(LIBRARIES, libraries);

        let passwords: String = pgpass::line("replicator", &secrets.replication)
            + &pgpass::line("*", &secrets.superuser);
        files::write_durably(PASSWORD_FILE, &passwords, 0o600)?;
        let mut transport: String = format!(
            "port={POSTGRES_PORT} passfile={PASSWORD_FILE} connect_timeout=5 gssencmode=disable \
             keepalives_idle=5 keepalives_interval=2 keepalives_count=3 tcp_user_timeout=15000"
        );
        let host: &str = match &config.shared.tls_dir {
            None => {
                transport += " sslmode=disable";
                "host"
            }
            Some(dir) => {
                // PostgreSQL refuses a key that others may read, and a mounted secret often is one.
                files::write_durably(
                    KEY_FILE,
                    &std::fs::read_to_string(dir.join("tls.key"))?,
                    0o600,
                )?;
                fixed.set("ssl", "on");
                fixed.set("ssl_cert_file", dir.join("tls.crt").display());
                fixed.set("ssl_key_file", KEY_FILE);
                let authority: String = quoted(&dir.join("ca.crt"));
                transport += &format!(
                    " host={} sslmode=verify-full sslrootcert={authority}",
                    devral_link::SERVER_NAME
                );
                "hostssl"
            }
        };
        let mut conf = Self {
            current: fixed.clone(),
            fixed,
            transport,
            host,
            usual_wal: 0,
        };
        files::write_durably(BACKLOG_FILE, "", 0o600)?;
        conf.write()?;
        let mut check = Command::new("postgres");
        check.args(["-C", "wal_keep_size", "-D", SOCKET_DIR]);
        let megabytes: String = processes::run(&mut check, "")
            .await
            .context("PostgreSQL refuses DEVRAL_POSTGRES_PARAMETERS")?;
        conf.usual_wal = megabytes.trim().parse::<u64>()? << 20;
        Ok(conf)
    }

    /// Back to a standby with no upstream that refuses the app.
    pub fn reset(&mut self, control: &ControlFile) -> anyhow::Result<()> {
        self.current = self.fixed.clone();
        for (name, line, default) in NEVER_BELOW_THE_PRIMARY {
            let wanted: u32 = self
                .fixed
                .get(name)
                .and_then(|value| value.parse().ok())
                .unwrap_or(default);
            self.current.set(name, wanted.max(control.setting(line)?));
        }
        self.admit_app(false)?;
        self.stream_from(None)
    }

    pub fn conninfo(&self, address: IpAddr, user: &str) -> String {
        format!(
            "hostaddr={address} user={user} dbname=postgres {}",
            self.transport
        )
    }

    pub fn stream_from(&mut self, feed: Option<&Feed>) -> anyhow::Result<()> {
        let conninfo = |feed: &Feed| {
            format!(
                "{} application_name={}",
                self.conninfo(feed.address, "replicator"),
                feed.as_name
            )
        };
        let conninfo: String = feed.map(conninfo).unwrap_or_default();
        self.current.set("primary_conninfo", conninfo);
        self.current
            .set("primary_slot_name", feed.map_or("", |feed| &feed.slot));
        // With no upstream each retry only writes a line to the log. A reload cuts the wait short.
        self.current.set(
            "wal_retrieve_retry_interval",
            if feed.is_some() { "100ms" } else { "10s" },
        );
        self.write()
    }

    pub fn wait_for(&mut self, standbys: &str) -> anyhow::Result<()> {
        self.current.set("synchronous_standby_names", standbys);
        self.write()
    }

    /// Recovery insists on a command that fetches archived WAL. This one never finds any.
    pub fn recover_to_the_end(&mut self) -> anyhow::Result<()> {
        self.current.set("restore_command", "false");
        self.write()
    }

    pub fn admit_app(&mut self, admit: bool) -> anyhow::Result<()> {
        let (host, app): (&str, &str) = (self.host, if admit { "scram-sha-256" } else { "reject" });
        let rules: String = format!(
            "local all postgres trust\n\
             {host} replication replicator all scram-sha-256\n\
             {host} all postgres,{MANAGER_ROLE} all scram-sha-256\n\
             {host} all all all {app}\n"
        );
        files::write_durably(HBA_FILE, &rules, 0o600)?;
        self.current.set("devral.serving", admit);
        self.write()
    }

    pub fn write(&self) -> anyhow::Result<()> {
        let locale: String = match Path::new(LOCALE_FILE).exists() {
            true => format!("include_if_exists = '{LOCALE_FILE}'\n"),
            false => String::new(),
        };
        let text: String = format!(
            "{locale}{}include = '{BACKLOG_FILE}'\n",
            self.current.render()
        );
        files::write_durably(CONFIG_FILE, &text, 0o600)
    }
}

/// Where a standby streams from, through which slot, and under what name.
pub struct Feed {
    pub address: IpAddr,
    pub slot: String,
    pub as_name: String,
}

/// The server module is loaded first. So it is the last to be called before a commit, when no other
/// library can still wait or write.
fn with_module(libraries: Option<&str>) -> String {
    let own = libraries.filter(|libraries| !libraries.trim().is_empty());
    own.map_or("devral".into(), |own| format!("devral,{own}"))
}

fn quoted(path: &Path) -> String {
    format!(
        "'{}'",
        path.display()
            .to_string()
            .replace('\\', r"\\")
            .replace('\'', r"\'")
    )
}
