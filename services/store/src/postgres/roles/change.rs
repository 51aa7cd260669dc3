//! Gives a role a new password, while gates go on accepting the old one for a time.

use super::verifier::{Salt, verifies};
use crate::{config::Config, postgres::session::connect, secrets};
use anyhow::{Context, ensure};
use devral_cluster::api::MANAGER_ROLE;
use postgres_protocol::escape::{escape_identifier, escape_literal};
use std::time::Duration;
use tokio_postgres::{Client, Transaction};

/// Runs in the primary's container. Returns whether a setting still holds another password.
pub async fn change_password(
    config: &Config,
    role: &str,
    password: &str,
    keep_old: Duration,
) -> anyhow::Result<bool> {
    ensure!(
        ![MANAGER_ROLE, "replicator"].contains(&role),
        "{role} is devral's own role; its password is a file in /run/devral/store"
    );
    let mut client: Client = connect().await?;
    let transaction: Transaction<'_> = client.transaction().await?;
    let stored = "SELECT coalesce(rolpassword, '') FROM pg_authid WHERE rolname = $1::text";
    let stored: String = (transaction.query_opt(stored, &[&role]).await?)
        .with_context(|| {
            format!("there is no role {role:?}; `devral psql -- -c '\\du'` lists them")
        })?
        .try_get(0)?;
    let name: String = escape_identifier(role);
    let oid: String = format!("{}::regrole::oid", escape_literal(&name));
    let until: String = format!("now() + interval '{} s'", keep_old.as_secs());
    let mut sql: String = String::new();
    if verifies(&stored, password) {
        sql += &format!("UPDATE devral.former_passwords SET until = {until} WHERE role = {oid};");
    } else {
        // A client is sent one salt, whichever of the two passwords it has.
        let salt: Option<Salt> = Salt::of(&stored);
        let new = salt.clone().unwrap_or_else(Salt::random).apply(password);
        let [former, present, key] =
            [&stored, &new.verifier, &new.client_key].map(|text| escape_literal(text));
        sql += &format!(
            "ALTER ROLE {name} PASSWORD {present}; DELETE FROM devral.former_passwords WHERE role = {oid};"
        );
        if salt.is_some() && !keep_old.is_zero() {
            sql += &format!(
                "INSERT INTO devral.former_passwords VALUES ({oid}, {former}, {present}, {key}, {until});"
            );
        }
    }
    sql += "DELETE FROM devral.former_passwords WHERE until <= now()";
    transaction.batch_execute(&sql).await?;
    transaction.commit().await?;

    if role != "app" {
        return Ok(false);
    }
    let tls: bool = config.shared.tls_dir.is_some();
    let is_in_setting: bool = match &config.app_password {
        Some(setting) => setting == password,
        // On Swarm the files are secrets, which no container can change.
        None => secrets::replace_app_password(password, tls).is_ok(),
    };
    if is_in_setting {
        let applied = "UPDATE devral.app_setting SET verifier = rolpassword FROM pg_authid WHERE rolname = 'app'";
        client.batch_execute(applied).await?;
    }
    Ok(!is_in_setting)
}
