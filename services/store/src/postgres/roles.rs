//! The roles' passwords and the app's limit. Changed ones apply at the next promotion.

use super::server::Server;
use crate::{config::Config, secrets::Secrets};
use base64::{Engine, prelude::BASE64_STANDARD as BASE64};
use hmac::{Hmac, KeyInit, Mac};
use postgres_protocol::{escape::escape_literal, password::scram_sha_256};
use sha2::Sha256;

pub struct Roles {
    passwords: [(&'static str, String); 3],
    limit: u32,
}

impl Roles {
    pub fn new(config: &Config, secrets: &Secrets) -> Self {
        Self {
            passwords: [
                ("postgres", secrets.superuser.clone()),
                ("replicator", secrets.replication.clone()),
                ("app", secrets.app.clone()),
            ],
            limit: config.connection_limit,
        }
    }

    /// The statements that would bring the roles up to date, if they are not. PostgreSQL takes
    /// milliseconds to set each password, and clients are waiting. This works during recovery too.
    pub async fn changes(&self, server: &mut Server) -> anyhow::Result<Option<String>> {
        let stored = server
            .rows("SELECT rolname, rolpassword, rolconnlimit FROM pg_authid WHERE rolcanlogin")
            .await?;
        let column = |role: &str, index: usize| {
            let row = stored.iter().find(|row| row.get(0) == Some(role))?;
            row.get(index)
        };
        let mut changes: String = String::new();
        for (role, password) in &self.passwords {
            if column(role, 1).and_then(|verifier| verifies(verifier, password)) != Some(true) {
                let verifier: String = escape_literal(&scram_sha_256(password.as_bytes()));
                changes += &format!("ALTER ROLE {role} PASSWORD {verifier};");
            }
        }
        if column("app", 2) != Some(&self.limit.to_string()) {
            changes += &format!("ALTER ROLE app CONNECTION LIMIT {};", self.limit);
        }
        Ok((!changes.is_empty()).then(|| {
            format!(
                "BEGIN; SET LOCAL synchronous_commit = off; SET LOCAL log_statement = none; {changes} COMMIT"
            )
        }))
    }
}

/// Whether a SCRAM verifier was made from `password`. A wrong no, as for a password that SASLprep
/// alters, only has it set again.
fn verifies(verifier: &str, password: &str) -> Option<bool> {
    let fields: Vec<&str> = verifier.split(['$', ':']).collect();
    // With any other count it is not ours, and could take any time to check.
    let ["SCRAM-SHA-256", "4096", salt, _, server_key] = fields[..] else {
        return None;
    };
    let salt: Vec<u8> = BASE64.decode(salt).ok()?;
    let salted = pbkdf2::pbkdf2_hmac_array::<Sha256, 32>(password.as_bytes(), &salt, 4096);
    let key = Hmac::<Sha256>::new_from_slice(&salted).ok()?;
    let key = key.chain_update("Server Key");
    Some(key.verify_slice(&BASE64.decode(server_key).ok()?).is_ok())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_password_counts_as_unchanged() {
        let verifier = scram_sha_256(b"a'b:c$");
        assert_eq!(verifies(&verifier, "a'b:c$"), Some(true));
        assert_eq!(verifies(&verifier, "a'b:c"), Some(false));
        let slow = verifier.replace("$4096:", "$2000000000:");
        assert_eq!(verifies(&slow, "a'b:c$"), None);
        assert_eq!(verifies("md5abc", "a'b:c$"), None);
    }
}
