//! The repository, through pgBackRest. Each place is a pgBackRest repository of its own, in a folder.

mod command;
mod findings;

use crate::{
    config::{Config, FOLDER, Location},
    program, room,
    store::Primary,
};
use anyhow::{Context, ensure};
use command::{Call, Failed};
use devral_cluster::archive::{Backup, Place, Timestamp};
use serde::Deserialize;
use std::rc::Rc;
use tokio::process::Command;

pub use findings::Findings;

const PLACE_FILE: &str = "place.json";
const BACKUPS: &str = "backup/devral";
/// pgBackRest's exit code for a segment that it has with other bytes.
const DUPLICATE: i32 = 45;
/// For the first call of every look, which a user may be waiting for.
const QUICKLY: &str = "--io-timeout=4";
/// The most that its retention can be. devral decides what goes.
const KEEP_ALL: &str = "--repo1-retention-full=9999999";

pub struct Repository(pub Rc<Config>);

pub enum Pushed {
    Stored,
    /// The place has other WAL under that name.
    Conflict,
}

#[derive(Deserialize)]
struct Stanza {
    status: Status,
    backup: Vec<Listed>,
}

#[derive(Deserialize)]
struct Status {
    code: u32,
}

#[derive(Deserialize)]
struct Listed {
    label: String,
    lsn: Range,
    info: Sizes,
}

#[derive(Deserialize)]
struct Range {
    start: String,
    stop: String,
}

#[derive(Deserialize)]
struct Sizes {
    size: u64,
    repository: Stored,
}

#[derive(Deserialize)]
struct Stored {
    delta: u64,
}

impl Stanza {
    /// With a wrong passphrase, pgBackRest quotes what it has decrypted, and leaves control characters in.
    fn read(info: &[u8]) -> anyhow::Result<Self> {
        let json: String = String::from_utf8_lossy(info).replace(char::is_control, "");
        let [stanza]: [Self; 1] = serde_json::from_str(&json)?;
        Ok(stanza)
    }
}

impl Repository {
    pub fn is_local(&self) -> bool {
        matches!(self.0.location, Location::Folder)
    }

    /// Those that are named as places are, after a cluster. A volume may have others, such as `lost+found`.
    pub async fn folders(&self) -> anyhow::Result<Vec<String>> {
        Call::at_root(&self.0)
            .names(&["--filter=^[0-9a-f]{16}-", QUICKLY])
            .await
    }

    /// Whether pgBackRest can read its own description of a place, with this passphrase.
    pub async fn opens(&self, place: &Place) -> anyhow::Result<bool> {
        const OK: u32 = 0;
        const NO_BACKUP: u32 = 2;
        Ok([OK, NO_BACKUP].contains(&self.stanza(place).await?.status.code))
    }

    /// Other commands take a place that they cannot decrypt for an empty one.
    async fn must_open(&self, place: &Place) -> anyhow::Result<()> {
        ensure!(
            self.opens(place).await?,
            "{} does not open: DEVRAL_ARCHIVE_PASSPHRASE is not the one that it was written with, \
             or pgBackRest's info files are lost",
            place.name
        );
        Ok(())
    }

    /// The description of the place in a folder, if it has one.
    pub async fn description(&self, folder: &str) -> anyhow::Result<Option<Vec<u8>>> {
        let path: String = format!("{folder}/{PLACE_FILE}");
        let get: [&str; 4] = ["repo-get", "--raw", "--ignore-missing", &path];
        match Call::at_root(&self.0).run(&get).await {
            Err(Failed { code: Some(1), .. }) => Ok(None),
            got => Ok(Some(got?.stdout)),
        }
    }

    pub async fn describe(&self, place: &Place) -> anyhow::Result<()> {
        let path: String = format!("{}/{PLACE_FILE}", place.name);
        let call = Call::at_root(&self.0).reading(serde_json::to_vec_pretty(place)?);
        Ok(call.run(&["repo-put", "--raw", &path]).await.map(drop)?)
    }

    pub async fn create(&self, place: &Place, primary: Primary) -> anyhow::Result<()> {
        let call = Call::at(&self.0, place)?.on(primary);
        Ok(call.run(&["stanza-create"]).await.map(drop)?)
    }

    /// Its description goes last, so that a removal that is cut short is made again.
    pub async fn remove(&self, place: &Place) -> anyhow::Result<()> {
        for part in ["/archive", "/backup", ""] {
            let path: String = format!("{}{part}", place.name);
            Call::at_root(&self.0)
                .run(&["repo-rm", "--recurse", &path])
                .await?;
        }
        Ok(())
    }

    pub async fn push(&self, place: &Place, name: &str, bytes: &[u8]) -> anyhow::Result<Pushed> {
        if self.is_local() {
            room::check(FOLDER, room::FOR_WAL)?;
        }
        let folder = tempfile::tempdir()?;
        let path: String = format!("{}/{name}", folder.path().display());
        std::fs::write(&path, bytes)?;
        let push: [&str; 3] = ["archive-push", "--no-archive-mode-check", &path];
        match Call::at(&self.0, place)?.run(&push).await {
            Ok(_) => Ok(Pushed::Stored),
            Err(failed) if failed.code == Some(DUPLICATE) => Ok(Pushed::Conflict),
            Err(failed) => Err(failed.into()),
        }
    }

    /// `file` is as [`Findings`] has it. `archive-get` would need a data directory.
    pub async fn get(&self, place: &Place, file: &str) -> anyhow::Result<Vec<u8>> {
        let path: String = format!("archive/{file}");
        let stored = Call::at(&self.0, place)?.run(&["repo-get", &path]).await?;
        let mut zstd = Command::new("zstd");
        Ok(program::run(zstd.arg("-d"), &stored.stdout).await?.stdout)
    }

    /// Its `time` is left for the caller, who must have its WAL archived.
    pub async fn back_up(&self, place: &Place, primary: Primary) -> anyhow::Result<Backup> {
        let backup: [&str; 8] = [
            "backup",
            "--type=full",
            "--start-fast",
            "--no-archive-check",
            "--no-resume",
            "--no-expire-auto",
            "--repo1-bundle",
            KEEP_ALL,
        ];
        Call::at(&self.0, place)?
            .on(primary)
            .gently()
            .run(&backup)
            .await?;
        let made: Listed = self
            .stanza(place)
            .await?
            .backup
            .pop()
            .context("pgBackRest lists no backup")?;
        Ok(Backup {
            label: made.label,
            start: made.lsn.start.parse()?,
            stop: made.lsn.stop.parse()?,
            time: Timestamp::default(),
            bytes: made.info.size,
            stored_bytes: made.info.repository.delta,
            damaged: false,
        })
    }

    async fn stanza(&self, place: &Place) -> anyhow::Result<Stanza> {
        let info = Call::at(&self.0, place)?
            .run(&["info", "--output=json"])
            .await?;
        Stanza::read(&info.stdout)
    }

    /// Removes the backups that the place does not list, whole or begun, and the WAL before the first that it does.
    pub async fn tidy(&self, place: &Place) -> anyhow::Result<()> {
        let call = || Call::at(&self.0, place);
        let mut labels: Vec<String> = call()?.names(&["--filter=^[0-9-]+F$", BACKUPS]).await?;
        labels.retain(|label| place.backups.iter().all(|kept| &kept.label != label));
        for label in labels {
            call()?
                .run(&["repo-rm", "--recurse", &format!("{BACKUPS}/{label}")])
                .await?;
        }
        if !place.backups.is_empty() {
            // It first drops from its own list the backups that are gone.
            call()?
                .run(&[
                    "expire",
                    &format!("--repo1-retention-full={}", place.backups.len()),
                ])
                .await?;
        }
        Ok(())
    }

    /// Reads every file of a place, and compares its checksum.
    pub async fn examine(&self, place: &Place) -> anyhow::Result<Findings> {
        self.must_open(place).await?;
        let listing = Call::at(&self.0, place)?
            .run(&["repo-ls", "--recurse", "archive"])
            .await?;
        let verify: [&str; 5] = [
            "verify",
            "--output=text",
            "--verbose",
            "--log-level-stderr=info",
            // Only the first retry has no pause. On S3 each file of a bundle that was cut short fails.
            "--job-retry=1",
        ];
        let verified = Call::at(&self.0, place)?.gently().run(&verify).await?;
        let [listing, log, summary] = [&listing.stdout, &verified.stderr, &verified.stdout]
            .map(|bytes| String::from_utf8_lossy(bytes));
        Ok(Findings::new(place, &listing, &log, &summary))
    }

    /// Writes a backup's files, and leaves its recovery to the caller.
    pub async fn restore(
        &self,
        place: &Place,
        backup: &Backup,
        folder: &str,
    ) -> anyhow::Result<()> {
        self.must_open(place).await?;
        let (set, path) = (
            format!("--set={}", backup.label),
            format!("--pg1-path={folder}"),
        );
        let restore: [&str; 7] = [
            "restore",
            "--spool-path=/tmp/spool",
            "--type=immediate",
            "--process-max=2",
            "--job-retry-interval=1",
            &set,
            &path,
        ];
        Ok(Call::at(&self.0, place)?.run(&restore).await.map(drop)?)
    }

    /// Lets a program and its children run pgBackRest on a place, or on the whole repository.
    pub fn lend(&self, place: Option<&Place>, command: &mut Command) -> anyhow::Result<()> {
        let call = place.map_or_else(
            || Ok(Call::at_root(&self.0)),
            |place| Call::at(&self.0, place),
        )?;
        command.envs(call.variables());
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_is_read_whatever_bytes_its_message_quotes() {
        let info =
            b"[{\"backup\":[],\"status\":{\"code\":99,\"message\":\"line 1: \xb9\x01\x1f\"}}]\n";
        assert_eq!(Stanza::read(info).unwrap().status.code, 99);
    }
}
