//! Passwords and the control token: generated at the first start, unless they are supplied.

use crate::files;
use anyhow::{Context, ensure};
use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use std::{fs, path::Path};

const APP_PASSWORD: &str = "/run/devral/app/password";
const APP_URL: &str = "/run/devral/app/url";
const CONTROL_TOKEN: &str = "/run/devral/store/control-token";
const SUPERUSER_PASSWORD: &str = "/run/devral/store/superuser-password";
const REPLICATION_PASSWORD: &str = "/run/devral/store/replication-password";

/// Apps run under any user id, and only containers that mount the app's volume can see it.
const FOR_APPS: u32 = 0o644;
const PRIVATE: u32 = 0o600;

pub struct Secrets {
    pub superuser: String,
    pub replication: String,
    pub control_token: String,
}

impl Secrets {
    pub fn obtain(supplied_app_password: Option<&str>, tls: bool) -> anyhow::Result<Self> {
        if let Some(password) = supplied_app_password {
            update(APP_PASSWORD, password)?;
        }
        let app: String = read_or_generate(APP_PASSWORD, FOR_APPS)?;
        let secrets = Self {
            superuser: read_or_generate(SUPERUSER_PASSWORD, PRIVATE)?,
            replication: read_or_generate(REPLICATION_PASSWORD, PRIVATE)?,
            control_token: read_or_generate(CONTROL_TOKEN, PRIVATE)?,
        };
        if let Err(error) = update(APP_URL, &app_url(&app, tls)) {
            tracing::warn!("apps must get their database URL some other way: {error:#}");
        }
        Ok(secrets)
    }
}

pub fn control_token() -> anyhow::Result<String> {
    read(CONTROL_TOKEN)
}

pub fn superuser_password() -> anyhow::Result<String> {
    read(SUPERUSER_PASSWORD)
}

/// Read anew each time: it can change while a node runs.
pub fn app_password() -> anyhow::Result<String> {
    read(APP_PASSWORD)
}

pub fn replace_app_password(password: &str, tls: bool) -> anyhow::Result<()> {
    update(APP_PASSWORD, password)?;
    update(APP_URL, &app_url(password, tls))
}

pub fn print_app_url(tls: bool) -> anyhow::Result<()> {
    println!("{}", app_url(&read(APP_PASSWORD)?, tls));
    Ok(())
}

fn app_url(password: &str, tls: bool) -> String {
    let password = utf8_percent_encode(password, NON_ALPHANUMERIC);
    // Go's lib/pq insists on TLS unless it is told.
    let mode: &str = if tls { "require" } else { "disable" };
    format!("postgres://app:{password}@gate:5432/app?sslmode={mode}")
}

fn read(path: &str) -> anyhow::Result<String> {
    let text: String = fs::read_to_string(path).with_context(|| format!("cannot read {path}"))?;
    let secret: &str = text.trim();
    ensure!(
        !secret.is_empty() && !secret.contains(char::is_control),
        "{path} must hold one line of text: mend it, or remove it to have one generated"
    );
    Ok(secret.to_owned())
}

fn read_or_generate(path: &str, mode: u32) -> anyhow::Result<String> {
    if !Path::new(path).exists() {
        files::create_durably(path, &format!("{:032x}", rand::random::<u128>()), mode)?;
    }
    read(path)
}

fn update(path: &str, value: &str) -> anyhow::Result<()> {
    if read(path).is_ok_and(|old| old == value) {
        return Ok(());
    }
    files::write_durably(path, value, FOR_APPS)
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_password_stays_text_in_the_url() {
        assert_eq!(
            super::app_url("a@b/%1", false),
            "postgres://app:a%40b%2F%251@gate:5432/app?sslmode=disable"
        );
    }
}
