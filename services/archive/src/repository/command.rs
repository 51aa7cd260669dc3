//! One run of pgBackRest. Its settings go by variables, which no list of processes shows.

use crate::{
    config::{Config, FOLDER, Location},
    program::{self, Pace},
    store::Primary,
};
use anyhow::Context;
use devral_cluster::archive::Place;
use std::{fmt, process::Output};
use tokio::process::Command;

/// Seconds. It tries again for about twice this long before it says that the repository is out of reach.
const IO_TIMEOUT: &str = "15";
const LONGEST_MESSAGE: usize = 400;

pub struct Call<'a> {
    config: &'a Config,
    settings: Vec<(&'static str, String)>,
    input: Vec<u8>,
    pace: Pace,
}

#[derive(Debug)]
pub struct Failed {
    pub code: Option<i32>,
    message: String,
}

impl<'a> Call<'a> {
    pub fn at_root(config: &'a Config) -> Self {
        Self::in_folder(config, "")
    }

    pub fn at(config: &'a Config, place: &Place) -> anyhow::Result<Self> {
        let mut call: Self = Self::in_folder(config, &place.name).with("STANZA", "devral");
        if place.encrypted {
            let passphrase: &String = (config.passphrase.as_ref()).with_context(|| {
                format!("{} is encrypted: set DEVRAL_ARCHIVE_PASSPHRASE", place.name)
            })?;
            call = (call.with("REPO1_CIPHER_TYPE", "aes-256-cbc"))
                .with("REPO1_CIPHER_PASS", passphrase);
        }
        Ok(call)
    }

    fn in_folder(config: &'a Config, folder: &str) -> Self {
        let call = Self {
            config,
            settings: Vec::new(),
            input: Vec::new(),
            pace: Pace::Full,
        };
        let call: Self = (call.with("LOG_LEVEL_FILE", "off"))
            .with("LOG_LEVEL_CONSOLE", "off")
            .with("LOG_LEVEL_STDERR", "error")
            .with("LOG_TIMESTAMP", "n")
            .with("COMPRESS_TYPE", "zst")
            .with("COMPRESS_LEVEL", 1)
            .with("IO_TIMEOUT", IO_TIMEOUT);
        let path = |root: &str| format!("/{}", format!("{root}/{folder}").trim_matches('/'));
        let Location::S3(s3) = &config.location else {
            return call.with("REPO1_PATH", path(FOLDER));
        };
        let call: Self = (call.with("REPO1_PATH", path(&s3.folder)))
            .with("REPO1_TYPE", "s3")
            .with("REPO1_S3_URI_STYLE", "path")
            .with("REPO1_S3_ENDPOINT", &s3.host)
            .with("REPO1_STORAGE_PORT", s3.port)
            .with("REPO1_S3_BUCKET", &s3.bucket)
            .with("REPO1_S3_REGION", &s3.region)
            .with("REPO1_S3_KEY", &s3.key)
            .with("REPO1_S3_KEY_SECRET", &s3.secret);
        (s3.ca_file.iter()).fold(call, |call, file| call.with("REPO1_STORAGE_CA_FILE", file))
    }

    fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.settings.push((name, value.to_string()));
        self
    }

    /// It reaches the primary through `devral-archive tunnel`.
    pub fn on(self, primary: Primary) -> Self {
        (self.with("CMD_SSH", "/usr/local/bin/devral-tunnel"))
            .with("PG1_HOST", primary.address)
            .with("PG1_HOST_USER", primary.term)
            .with("PG1_PATH", "/var/lib/devral/pgdata")
            .with("PG1_SOCKET_PATH", "/tmp")
            .with("PG1_USER", "postgres")
    }

    pub fn reading(self, input: Vec<u8>) -> Self {
        Self { input, ..self }
    }

    pub fn gently(self) -> Self {
        Self {
            pace: Pace::Gentle,
            ..self
        }
    }

    pub fn variables(&self) -> impl Iterator<Item = (String, String)> + use<'_, 'a> {
        (self.settings.iter()).map(|(name, value)| (format!("PGBACKREST_{name}"), value.clone()))
    }

    /// The names in a folder.
    pub async fn names(self, arguments: &[&str]) -> anyhow::Result<Vec<String>> {
        let listing: Output = self.run(&[&["repo-ls"], arguments].concat()).await?;
        Ok(str::from_utf8(&listing.stdout)?
            .lines()
            .map(str::to_owned)
            .collect())
    }

    pub async fn run(self, arguments: &[&str]) -> Result<Output, Failed> {
        let mut command: Command = self.pace.command("pgbackrest");
        command.args(arguments).envs(self.variables());
        let (code, message): (Option<i32>, String) =
            match program::run(&mut command, &self.input).await {
                Ok(output) if output.status.success() => return Ok(output),
                Ok(output) => (
                    output.status.code(),
                    String::from_utf8_lossy(&output.stderr).into(),
                ),
                Err(error) => (None, format!("{error:#}")),
            };
        Err(Failed {
            code,
            message: gist(&message, &self.config.secrets()),
        })
    }
}

/// What went wrong, on one line and with no secret. pgBackRest adds whole HTTP exchanges, and hints
/// about settings that devral's users do not have.
fn gist(log: &str, secrets: &[&str]) -> String {
    let error: &str = log.rfind("ERROR: [").map_or(log, |at| &log[at..]);
    if [
        "CryptoError] cipher",
        "CryptoError: cipher",
        "CryptoError: unable to flush",
        "outside of section",
    ]
    .iter()
    .any(|sign| error.contains(sign))
    {
        return "it cannot be decrypted: DEVRAL_ARCHIVE_PASSPHRASE is not the one that it was written with. \
                To change that from now on, run `devral archive backup`".into();
    }
    let (head, exchange) = error
        .split_once("*** Path/Query ***")
        .unwrap_or((error, ""));
    let said = ["Code", "Message"].into_iter().filter_map(|tag| {
        let (_, rest) = exchange.split_once(&format!("<{tag}>"))?;
        Some(rest.split_once('<')?.0)
    });
    let is_noise = |line: &&str| {
        !line.starts_with("ERROR")
            && ["HINT", " retr", "unable to load info file"]
                .iter()
                .any(|it| line.contains(it))
    };
    let mut lines: Vec<&str> = head
        .lines()
        .map(str::trim)
        .filter(|line| !is_noise(line))
        .chain(said)
        .collect();
    lines.retain(|line| !line.is_empty());
    lines.dedup();
    lines.extend(
        head.contains(" 403 ")
            .then_some("(check the key, the secret, the region and the key's rights)"),
    );
    let line: String = lines.join(" ");
    let line: String = (secrets.iter()).fold(line, |line, secret| line.replace(secret, "(hidden)"));
    line.chars().take(LONGEST_MESSAGE).collect()
}

impl fmt::Display for Failed {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "pgBackRest: {}", self.message)
    }
}

impl std::error::Error for Failed {}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_keeps_the_servers_reason_and_no_secret() {
        let log = "WARN: earlier\nERROR: [039]: HTTP request failed with 403 (Forbidden):\n   *** Path/Query ***:\n   \
                   GET /shop\n   <Error><Code>InvalidAccessKeyId</Code><Message>No key AK7</Message></Error>\n";
        assert_eq!(
            gist(log, &["AK7"]),
            "ERROR: [039]: HTTP request failed with 403 (Forbidden): InvalidAccessKeyId No key (hidden) \
             (check the key, the secret, the region and the key's rights)"
        );
        let log = "ERROR: [103]: no repository\n  FormatError: key/value found outside of section at line 1: \u{fffd}";
        assert!(gist(log, &[]).contains("DEVRAL_ARCHIVE_PASSPHRASE"));
    }
}
