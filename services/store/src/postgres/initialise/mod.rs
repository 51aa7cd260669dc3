//! A new cluster's first data directory.

use super::{
    conf::{CONFIG_FILE, Conf, LOCALE_FILE},
    wal,
};
use crate::{
    files::{self, PGDATA},
    processes, secrets,
};
use anyhow::{Context, ensure};
use std::{fs, path::Path, process::Stdio};
use tokio::process::Command;

/// One statement a line, as single-user mode reads them.
const FIRST_STATEMENTS: &str = "CREATE ROLE replicator LOGIN REPLICATION
CREATE ROLE app LOGIN CREATEDB
CREATE DATABASE app OWNER app STRATEGY file_copy
CREATE SCHEMA devral
CREATE TABLE devral.reign AS SELECT 0::bigint AS term, 0::bigint AS beat
";

const SCRIPTS: &str = "/docker-entrypoint-initdb.d";

/// How the lines start that `initdb` derives from the locale.
const OF_THE_LOCALE: [&str; 3] = ["datestyle", "default_text_search_config", "lc_"];

pub async fn check_locale(locale: &str) -> anyhow::Result<()> {
    let mut ask = Command::new("locale");
    let encoding: String = processes::run(ask.env("LC_ALL", locale).arg("charmap"), "").await?;
    ensure!(
        encoding.trim() == "UTF-8" || ["C", "POSIX"].contains(&locale),
        "DEVRAL_LOCALE={locale} is no UTF-8 locale: use a name such as en_US.UTF-8, de_DE.UTF-8 or C.UTF-8"
    );
    Ok(())
}

pub async fn initialise(conf: &Conf, locale: &str) -> anyhow::Result<()> {
    files::remove(PGDATA).await?;
    let mut initdb = Command::new("initdb");
    initdb.args([
        "--data-checksums",
        "--no-sync",
        "--username=postgres",
        "--auth=reject",
        "--encoding=UTF8",
    ]);
    // PostgreSQL's own version of this locale is faster, and no C library's upgrade can change it.
    if locale == "C.UTF-8" {
        initdb.arg("--locale-provider=builtin");
    }
    initdb
        .arg(format!("--locale={locale}"))
        .arg(format!("--wal-segsize={}", wal::SEGMENT_MEGABYTES));
    processes::run(initdb.arg(PGDATA), "").await?;

    let chosen: String = fs::read_to_string(format!("{PGDATA}/postgresql.conf"))?;
    let kept = chosen
        .split_inclusive('\n')
        .filter(|line| OF_THE_LOCALE.iter().any(|start| line.starts_with(start)));
    files::write_durably(LOCALE_FILE, &kept.collect::<String>(), 0o600)?;

    let mut single = Command::new("postgres");
    single.args(["--single", "-F", "-D", PGDATA]);
    single.args(["-c", "exit_on_error=on", "postgres"]);
    processes::run(&mut single, FIRST_STATEMENTS).await?;
    if Path::new(SCRIPTS).is_dir() && !files::names(SCRIPTS)?.is_empty() {
        conf.write()?;
        run_scripts().await?;
    }
    processes::run(Command::new("initdb").args(["--sync-only", PGDATA]), "")
        .await
        .map(drop)
}

async fn run_scripts() -> anyhow::Result<()> {
    let mut bash = Command::new("bash");
    bash.args([
        "-c",
        include_str!("scripts.bash"),
        "init",
        SCRIPTS,
        CONFIG_FILE,
    ])
    .env("PGDATA", PGDATA)
    .env("POSTGRES_PASSWORD", secrets::app_password()?)
    .stdin(Stdio::null())
    .stdout(Stdio::piped())
    .kill_on_drop(true);
    let ended = bash.spawn().context("cannot run bash")?;
    let ended = ended.wait_with_output().await?;
    let steps = String::from_utf8_lossy(&ended.stdout);
    ensure!(
        ended.status.success(),
        "{} failed, and the node's log says why. Mend it: the scripts are tried again, on a new database",
        steps.lines().last().unwrap_or(SCRIPTS)
    );
    Ok(())
}
