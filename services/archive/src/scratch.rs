//! The scratch server: a past state of the store, in the archiver's container. It takes no connection
//! from the network and archives nothing, so its new timeline never reaches the repository.

use crate::{
    program::{self, Group, Pace},
    repository::Repository,
    room,
};
use anyhow::{Context, anyhow, bail, ensure};
use devral_cluster::{
    Lsn,
    archive::{
        desk::SCRATCH_SOCKET_DIR,
        span::{Target, Way},
    },
};
use nix::sys::signal::Signal;
use std::{fs, io::ErrorKind, process::Stdio, time::Duration};
use tokio::{
    process::{Child, Command},
    time::sleep,
};

const VOLUME: &str = "/var/lib/devral";
/// It holds the data, the log and the WAL on its way in.
const FOLDER: &str = "/var/lib/devral/scratch";
const DATA: &str = "/var/lib/devral/scratch/data";
const LOG: &str = "/var/lib/devral/scratch/log";

const CURE: &str =
    "`devral archive verify` finds any damage, and a restore then goes around it if it can";

/// With `hot_standby` off, recovery asks nothing of the limits that the store had.
const SETTINGS: &str = "listen_addresses = ''
hot_standby = off
archive_mode = off
autovacuum = off
event_triggers = off
fsync = off
full_page_writes = off
jit = off
max_locks_per_transaction = 1024
max_logical_replication_workers = 0
max_wal_size = 512MB
timezone = UTC
recovery_target_action = promote
";

/// They keep a role's or a database's own settings out of the way.
const OPTIONS: &str = "-c statement_timeout=0 -c transaction_timeout=0 -c default_transaction_read_only=off -c role=none";

/// They had not committed, and their locks would hold up a copy.
const END_PREPARED: &str = "SELECT to_json(ARRAY(
    SELECT json_build_array(database, format('ROLLBACK PREPARED %L', gid)) FROM pg_prepared_xacts))";

pub struct Scratch {
    postmaster: Child,
    _group: Group,
}

/// Removes the files of one that has ended.
pub async fn clear() -> anyhow::Result<()> {
    for folder in [FOLDER, SCRATCH_SOCKET_DIR] {
        let mut tries = 0..50;
        // Its processes take a moment to end, and write until then.
        while let Err(error) = tokio::fs::remove_dir_all(folder).await {
            match error.kind() {
                ErrorKind::NotFound => break,
                ErrorKind::DirectoryNotEmpty if tries.next().is_some() => {
                    sleep(Duration::from_millis(100)).await
                }
                _ => return Err(error).with_context(|| format!("cannot remove {folder}")),
            }
        }
    }
    Ok(())
}

impl Scratch {
    pub async fn open(
        repository: &Repository,
        way: Way<'_>,
        target: Target,
        pace: Pace,
        step: &dyn Fn(String),
    ) -> anyhow::Result<Self> {
        clear().await?;
        room::check(VOLUME, way.backup.bytes + room::FOR_A_COPY)?;
        let open = async {
            step(format!("fetch the base backup {}", way.backup.label));
            fs::create_dir_all(FOLDER)?;
            let fetched = repository.restore(way.place, way.backup, DATA).await;
            fetched.map_err(|error| {
                anyhow!("the base backup cannot be fetched ({error:#}); {CURE}")
            })?;
            step("replay the WAL".to_owned());
            let mut scratch: Self = Self::start(repository, way, target, pace).await?;
            scratch.await_recovery().await?;
            Ok(scratch)
        };
        let scratch: Self = room::guard(VOLUME, open).await?;
        let reached: Lsn = sql("postgres", "SELECT pg_last_wal_replay_lsn()")
            .await?
            .trim()
            .parse()?;
        let needed: Lsn = match target {
            Target::Latest => way.reach.lsn,
            Target::Time(_) => way.backup.stop,
        };
        ensure!(
            reached >= needed,
            "the replay ended at {reached}, short of {needed}"
        );
        let prepared: Vec<[String; 2]> =
            serde_json::from_str(&sql("postgres", END_PREPARED).await?)?;
        for [database, rollback] in prepared {
            sql(&database, &rollback).await?;
        }
        Ok(scratch)
    }

    /// The timeline is named, since PostgreSQL's search for the latest stops at a missing number. There
    /// is always a target, so that PostgreSQL fails if the WAL ends before it.
    async fn start(
        repository: &Repository,
        way: Way<'_>,
        target: Target,
        pace: Pace,
    ) -> anyhow::Result<Self> {
        let stop: String = match target {
            Target::Latest => format!("recovery_target_lsn = '{}'", way.reach.lsn),
            Target::Time(time) => format!(
                "recovery_target_time = '{}'",
                time.to_string().replace('Z', "+00")
            ),
        };
        let (timeline, prepared) = (way.reach.timeline, most_prepared().await?);
        let get: String = format!("pgbackrest --pg1-path={DATA} archive-get %f \"%p\"");
        // pgBackRest's fetching ahead can lose a request at a change of timeline, and PostgreSQL takes any
        // failure for a missing file. So a plain fetch has the last word.
        let settings: String = format!(
            "{SETTINGS}{stop}
            recovery_target_timeline = {timeline}
            max_prepared_transactions = {prepared}
            unix_socket_directories = '{SCRATCH_SOCKET_DIR}'
            restore_command = '{get} --archive-async --archive-timeout=5 --process-max=2 \
                --spool-path={FOLDER}/spool --lock-path={FOLDER}/locks || {get}'\n"
        );
        for (name, text) in [
            ("postgresql.conf", settings.as_str()),
            ("postgresql.auto.conf", ""),
            ("pg_hba.conf", "local all postgres trust\n"),
            ("recovery.signal", ""),
        ] {
            fs::write(format!("{DATA}/{name}"), text)?;
        }
        fs::create_dir_all(SCRATCH_SOCKET_DIR)?;
        let mut command: Command = pace.command("postgres");
        command.args(["-D", DATA]);
        command.stdin(Stdio::null()).stderr(fs::File::create(LOG)?);
        repository.lend(Some(way.place), &mut command)?;
        let (postmaster, _group) = program::start(&mut command, Signal::SIGQUIT)?;
        Ok(Self { postmaster, _group })
    }

    async fn await_recovery(&mut self) -> anyhow::Result<()> {
        loop {
            let state: String =
                fs::read_to_string(format!("{DATA}/postmaster.pid")).unwrap_or_default();
            if state.lines().any(|line| line.trim() == "ready") {
                return Ok(());
            }
            if self.postmaster.try_wait()?.is_some() {
                let log: String = String::from_utf8_lossy(&fs::read(LOG)?).into();
                let mut causes = (log.lines())
                    .filter_map(|line| Some(&line[line.find("FATAL:").or(line.find("PANIC:"))?..]));
                bail!(
                    "the replay failed ({}); {CURE}",
                    causes.next().or(log.lines().last()).unwrap_or_default()
                );
            }
            sleep(Duration::from_millis(50)).await;
        }
    }

    /// Reads every table and B-tree index, with its pages' checksums. Returns what is wrong.
    pub async fn check(&self) -> anyhow::Result<Option<String>> {
        let mut amcheck = Command::new("pg_amcheck");
        amcheck.args(["--all", "--install-missing", "--host", SCRATCH_SOCKET_DIR]);
        amcheck.env("PGOPTIONS", OPTIONS);
        let output = program::run(&mut amcheck, &[]).await?;
        let said: String = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into();
        let first_lines: Vec<&str> = said.lines().map(str::trim).take(4).collect();
        Ok((!output.status.success()).then(|| first_lines.join(" ")))
    }
}

async fn sql(database: &str, script: &str) -> anyhow::Result<String> {
    let mut psql = Command::new("psql");
    psql.args([
        "-XAtq",
        "--set=ON_ERROR_STOP=1",
        "--host",
        SCRATCH_SOCKET_DIR,
    ]);
    psql.envs([
        ("PGDATABASE", database),
        ("PGOPTIONS", OPTIONS),
        ("PGCLIENTENCODING", "UTF8"),
    ]);
    let output = program::run(&mut psql, script.as_bytes()).await?;
    ensure!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr).trim()
    );
    Ok(String::from_utf8(output.stdout)?)
}

/// Room for the prepared transactions of the backup's time, and for a limit that was raised since.
async fn most_prepared() -> anyhow::Result<u32> {
    let control = program::run(Command::new("pg_controldata").arg(DATA), &[]).await?;
    let control: String = String::from_utf8(control.stdout)?;
    let value = control
        .lines()
        .find_map(|line| line.strip_prefix("max_prepared_xacts setting:"));
    Ok(value
        .context("the backup has no control file")?
        .trim()
        .parse::<u32>()?
        + 100)
}
