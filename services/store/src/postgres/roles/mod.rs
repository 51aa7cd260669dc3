//! The passwords of the roles that devral makes, and the app's limit. Changed settings apply at the
//! next promotion. A password that the user has set since then stays until its setting changes.

mod change;
mod verifier;

use super::server::Server;
use crate::{
    config::Config,
    secrets::{self, Secrets},
};
use devral_cluster::api::MANAGER_ROLE;
use postgres_protocol::escape::escape_literal;
use std::collections::BTreeMap;
use verifier::{Salt, verifies};

pub use change::change_password;

/// Row security keeps the keys from roles that may read every table. Without a replica identity, a
/// user's publication of all tables would forbid the heartbeat's update; `ALTER TABLE` would wait for a lock.
const TABLES: &str = "UPDATE pg_class SET relreplident = 'f' WHERE oid = 'devral.reign'::regclass;
    CREATE TABLE devral.app_setting (verifier text PRIMARY KEY);
    CREATE TABLE devral.former_passwords (role oid PRIMARY KEY, former text, present text, key text, until timestamptz);
    ALTER TABLE devral.former_passwords ENABLE ROW LEVEL SECURITY;";

pub struct Roles {
    superuser: String,
    replication: String,
    limit: u32,
}

/// What PostgreSQL has.
#[derive(Default)]
struct Stored {
    /// By role. One without a password has an empty text.
    verifiers: BTreeMap<String, String>,
    app_limit: Option<String>,
    /// A verifier of the app's password setting, as it was last applied. None without the table.
    app_setting: Option<String>,
}

impl Roles {
    pub fn new(config: &Config, secrets: &Secrets) -> Self {
        Self {
            superuser: secrets.superuser.clone(),
            replication: secrets.replication.clone(),
            limit: config.connection_limit,
        }
    }

    /// The statements that would bring the roles up to date, if they are not. PostgreSQL takes
    /// milliseconds to set each password, and clients are waiting. This works during recovery too.
    pub async fn changes(&self, server: &mut Server) -> anyhow::Result<Option<String>> {
        let mut stored = Stored::default();
        let roles: String = format!(
            "SELECT rolname, coalesce(rolpassword, ''), rolconnlimit, to_regclass('devral.app_setting')
             FROM pg_authid WHERE rolname IN ('postgres', '{MANAGER_ROLE}', 'replicator', 'app')"
        );
        let mut has_tables: bool = false;
        for row in server.rows(&roles).await? {
            let [name, verifier, limit, table] =
                [0, 1, 2, 3].map(|at| row.get(at).map(str::to_owned));
            has_tables = table.is_some();
            if name.as_deref() == Some("app") {
                stored.app_limit = limit;
            }
            stored.verifiers.extend(name.zip(verifier));
        }
        if has_tables {
            let row = server
                .row("SELECT max(verifier) FROM devral.app_setting")
                .await?;
            stored.app_setting = Some(row.get(0).unwrap_or_default().to_owned());
        }
        let app: Option<String> = secrets::app_password()
            .inspect_err(|error| tracing::warn!("the app keeps its password: {error:#}"))
            .ok();
        let changes: String = self.plan(&stored, app.as_deref());
        Ok((!changes.is_empty())
            .then(|| format!("BEGIN; SET LOCAL synchronous_commit = off; {changes} COMMIT")))
    }

    fn plan(&self, stored: &Stored, app: Option<&str>) -> String {
        let of = |role: &str| stored.verifiers.get(role).map(String::as_str);
        let fits = |role: &str, password: &str| of(role).filter(|kept| verifies(kept, password));
        // A verifier that fits is kept, since the keys of open sessions hold only for its salt.
        let verifier = |role: &str, password: &str| {
            let new = || Salt::random().apply(password).verifier;
            escape_literal(&fits(role, password).map_or_else(new, str::to_owned))
        };
        let mut sql: String = String::new();
        if stored.app_setting.is_none() {
            sql += TABLES;
        }
        if of(MANAGER_ROLE).is_none() {
            sql += &format!("CREATE ROLE {MANAGER_ROLE} LOGIN SUPERUSER;");
        }
        if fits(MANAGER_ROLE, &self.superuser).is_none() {
            let verifier: String = verifier("postgres", &self.superuser);
            sql += &format!("ALTER ROLE {MANAGER_ROLE} PASSWORD {verifier};");
            if of(MANAGER_ROLE).is_none() || of(MANAGER_ROLE) == of("postgres") {
                sql += &format!("ALTER ROLE postgres PASSWORD {verifier};");
            }
        }
        if of("replicator").is_some() && fits("replicator", &self.replication).is_none() {
            let verifier: String = verifier("replicator", &self.replication);
            sql += &format!("ALTER ROLE replicator PASSWORD {verifier};");
        }
        let applied: &str = stored.app_setting.as_deref().unwrap_or_default();
        if let Some(app) = app.filter(|app| of("app").is_some() && !verifies(applied, app)) {
            let verifier: String = verifier("app", app);
            sql += &format!(
                "ALTER ROLE app PASSWORD {verifier}; DELETE FROM devral.app_setting; \
                 INSERT INTO devral.app_setting VALUES ({verifier});"
            );
        }
        if (stored.app_limit.as_ref()).is_some_and(|limit| *limit != self.limit.to_string()) {
            sql += &format!("ALTER ROLE app CONNECTION LIMIT {};", self.limit);
        }
        sql
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn roles(superuser: &str) -> Roles {
        Roles {
            superuser: superuser.into(),
            replication: "r".into(),
            limit: 64,
        }
    }

    /// A cluster whose settings were `s`, `r` and `a`.
    fn settled() -> Stored {
        let [superuser, replicator, app] =
            ["s", "r", "a"].map(|p| Salt::random().apply(p).verifier);
        Stored {
            verifiers: [
                ("postgres", &superuser),
                (MANAGER_ROLE, &superuser),
                ("replicator", &replicator),
                ("app", &app),
            ]
            .map(|(role, verifier)| (role.to_owned(), verifier.clone()))
            .into(),
            app_limit: Some("64".into()),
            app_setting: Some(app),
        }
    }

    #[test]
    fn a_password_that_the_user_set_stays_until_its_setting_changes() {
        let mut stored = settled();
        assert!(
            roles("t")
                .plan(&stored, Some("a"))
                .contains("ROLE postgres")
        );
        for role in ["postgres", "app"] {
            let own = Salt::random().apply("own").verifier;
            stored.verifiers.insert(role.into(), own);
        }
        assert_eq!(roles("s").plan(&stored, Some("a")), "");
        let plan = roles("t").plan(&stored, Some("b"));
        assert!(
            plan.contains("ROLE app PASSWORD") && plan.contains("ROLE devral_manager PASSWORD")
        );
        assert!(!plan.contains("ROLE postgres"), "{plan}");
    }

    #[test]
    fn a_released_cluster_gains_the_managers_role_and_keeps_its_verifiers() {
        let mut stored = settled();
        stored.verifiers.remove(MANAGER_ROLE);
        stored.app_setting = None;
        let plan = roles("s").plan(&stored, Some("a"));
        assert!(plan.starts_with(TABLES) && plan.contains("CREATE ROLE devral_manager"));
        for role in ["postgres", "app"] {
            assert!(plan.contains(&format!("{role} PASSWORD '{}'", stored.verifiers[role])));
        }
    }

    #[test]
    fn a_dropped_app_role_does_not_stop_a_promotion() {
        let mut stored = settled();
        stored.verifiers.remove("app");
        stored.app_limit = None;
        assert_eq!(roles("s").plan(&stored, Some("b")), "");
    }
}
