//! The archiver's settings.

use anyhow::{Context, ensure};
use devral_cluster::{NodeName, Topology};
use devral_link::Tls;
use devral_service::Settings;
use hyper::Uri;
use std::{fmt, fs, ops::RangeInclusive, path::PathBuf, time::Duration};

/// Where a repository that is not in S3 is mounted.
pub const FOLDER: &str = "/var/lib/devral-archive";

const DAY: u64 = 24 * 3600;
const S3_URL: &str = "DEVRAL_ARCHIVE_S3_URL";

pub struct Config {
    /// Where to begin looking for the store. Its record names the others.
    pub nodes: Vec<NodeName>,
    pub tls_dir: Option<PathBuf>,
    pub location: Location,
    pub passphrase: Option<String>,
    pub interval: Duration,
    pub backup_every: Duration,
    pub verify_every: Duration,
    pub retention: Duration,
    pub backup_bytes_per_second: u64,
    pub backlog_limit: u64,
}

pub enum Location {
    Folder,
    S3(Box<S3>),
}

pub struct S3 {
    pub host: String,
    pub port: u16,
    pub bucket: String,
    /// Empty, or with a slash in front.
    pub folder: String,
    pub region: String,
    pub key: String,
    pub secret: String,
    pub ca_file: Option<String>,
}

impl Config {
    pub fn read(mut settings: Settings) -> anyhow::Result<Self> {
        let nodes: String = settings.get("DEVRAL_NODES", "store-1,store-2,store-3".to_owned())?;
        let topology = Topology::parse(&nodes, None).context("DEVRAL_NODES")?;
        let mut period = |name: &str, default: u64, most: u64, words: &str| {
            let time: Duration = settings.duration(name, Duration::from_secs(default))?;
            let is_fit: bool = (1..=most).contains(&time.as_secs());
            ensure!(is_fit, settings.invalid(name, format!("use 1s to {words}")));
            Ok(time)
        };
        let config = Self {
            interval: period("DEVRAL_ARCHIVE_INTERVAL", 30, 45, "45s")?,
            backup_every: period("DEVRAL_ARCHIVE_BACKUP_EVERY", DAY, 366 * DAY, "366d")?,
            verify_every: period("DEVRAL_ARCHIVE_VERIFY_EVERY", 7 * DAY, 366 * DAY, "366d")?,
            retention: period("DEVRAL_ARCHIVE_RETENTION", 7 * DAY, 3660 * DAY, "3660d")?,
            backup_bytes_per_second: megabytes(
                &mut settings,
                "DEVRAL_ARCHIVE_BACKUP_RATE_MB",
                50,
                1..=10_000,
            )?,
            backlog_limit: megabytes(
                &mut settings,
                "DEVRAL_ARCHIVE_BACKLOG_MB",
                2048,
                0..=1_000_000,
            )?,
            nodes: topology.data_nodes().cloned().collect(),
            tls_dir: settings.optional("DEVRAL_TLS_DIR")?,
            passphrase: secret(&mut settings, "DEVRAL_ARCHIVE_PASSPHRASE")?,
            location: Location::read(&mut settings)?,
        };
        settings.finish()?;
        Ok(config)
    }

    pub fn tls(&self) -> anyhow::Result<Option<Tls>> {
        self.tls_dir.as_ref().map(Tls::load).transpose()
    }

    /// What no message may show.
    pub fn secrets(&self) -> Vec<&str> {
        let keys: Vec<&String> = match &self.location {
            Location::Folder => Vec::new(),
            Location::S3(s3) => vec![&s3.key, &s3.secret],
        };
        let all = keys.into_iter().chain(&self.passphrase);
        all.map(String::as_str).collect()
    }
}

fn megabytes(
    settings: &mut Settings,
    name: &str,
    default: u64,
    range: RangeInclusive<u64>,
) -> anyhow::Result<u64> {
    let count: u64 = settings.get(name, default)?;
    let cure: String = format!("use {} to {}", range.start(), range.end());
    ensure!(range.contains(&count), settings.invalid(name, cure));
    Ok(count << 20)
}

/// From the variable, or from the file that `NAME_FILE` names.
fn secret(settings: &mut Settings, name: &str) -> anyhow::Result<Option<String>> {
    let value: Option<String> = settings.optional(name)?;
    let Some(path) = settings.optional::<String>(&format!("{name}_FILE"))? else {
        return Ok(value);
    };
    ensure!(value.is_none(), "set {name} or {name}_FILE, not both");
    let bytes: Vec<u8> =
        fs::read(&path).with_context(|| format!("{name}_FILE: cannot read {path}"))?;
    let text: &str = str::from_utf8(&bytes).unwrap_or_default();
    let text: &str = devral_format::text::without_bom(text).trim();
    ensure!(
        !text.is_empty() && !text.contains(char::is_control),
        "{name}_FILE: {path} must hold one line of UTF-8"
    );
    Ok(Some(text.to_owned()))
}

impl Location {
    fn read(settings: &mut Settings) -> anyhow::Result<Self> {
        let url: Option<String> = settings.optional(S3_URL)?;
        let region: String = settings.get("DEVRAL_ARCHIVE_S3_REGION", "us-east-1".to_owned())?;
        let ca_file: Option<String> = settings.optional("DEVRAL_ARCHIVE_S3_CA_FILE")?;
        let key: Option<String> = secret(settings, "DEVRAL_ARCHIVE_S3_KEY")?;
        let secret: Option<String> = secret(settings, "DEVRAL_ARCHIVE_S3_SECRET")?;
        let Some(url) = url else {
            ensure!(
                key.or(secret).is_none(),
                "there are S3 credentials and no {S3_URL}: set it, or remove them to archive on this host"
            );
            return Ok(Self::Folder);
        };
        // The value is not quoted, as it may hold a login.
        let (host, port, bucket, folder) = split_url(&url).with_context(|| {
            format!(
                "{S3_URL} must read https://HOST/BUCKET or https://HOST:PORT/BUCKET/FOLDER, such as \
                 https://s3.eu-west-1.amazonaws.com/shop-archive. pgBackRest needs TLS, and the \
                 credentials have settings of their own"
            )
        })?;
        let (key, secret) = key.zip(secret).with_context(|| {
            format!("{S3_URL} needs DEVRAL_ARCHIVE_S3_KEY and DEVRAL_ARCHIVE_S3_SECRET")
        })?;
        Ok(Self::S3(Box::new(S3 {
            host,
            port,
            bucket,
            folder,
            region,
            key,
            secret,
            ca_file,
        })))
    }
}

fn split_url(url: &str) -> Option<(String, u16, String, String)> {
    let uri: Uri = url.parse().ok()?;
    let is_plain: bool = uri.scheme_str() == Some("https") && !url.contains(['@', '?', '#', '%']);
    let mut parts = uri.path().split('/').filter(|part| !part.is_empty());
    let (host, bucket): (&str, &str) = uri.host().zip(parts.next()).filter(|_| is_plain)?;
    let port: u16 = match uri
        .authority()?
        .as_str()
        .strip_prefix(host)?
        .strip_prefix(':')
    {
        Some(port) => port.parse().ok()?,
        None => 443,
    };
    let folder: String = parts.map(|part| format!("/{part}")).collect();
    Some((host.to_owned(), port, bucket.to_owned(), folder))
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder => write!(f, "the archiver's volume"),
            Self::S3(s3) => write!(
                f,
                "https://{}:{}/{}{}",
                s3.host, s3.port, s3.bucket, s3.folder
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEYS: [(&str, &str); 2] = [
        ("DEVRAL_ARCHIVE_S3_KEY", "key"),
        ("DEVRAL_ARCHIVE_S3_SECRET", "hush"),
    ];

    fn read(pairs: &[(&str, &str)]) -> Result<Config, String> {
        Config::read(Settings::from_pairs(pairs.iter().copied())).map_err(|e| format!("{e:#}"))
    }

    fn location(url: &str) -> Result<String, String> {
        read(&[&KEYS[..], &[(S3_URL, url)]].concat()).map(|config| config.location.to_string())
    }

    #[test]
    fn a_url_is_read_as_people_write_it_and_a_wrong_one_is_never_quoted() {
        for (url, read) in [
            ("https://s3.test/shop", "https://s3.test:443/shop"),
            (
                " HTTPS://s3.test:9000/shop//a/b/ ",
                "https://s3.test:9000/shop/a/b",
            ),
        ] {
            assert_eq!(location(url).unwrap(), read);
        }
        for url in [
            "s3://shop/a",
            "http://s3.test/shop",
            "https://s3.test/",
            "https://s3.test:99999/shop",
            "https://key:hush@s3.test/shop",
        ] {
            let refusal = location(url).unwrap_err();
            assert!(refusal.contains("https://HOST/BUCKET") && !refusal.contains("hush"));
        }
    }

    #[test]
    fn half_a_setting_is_refused_with_its_cure() {
        for (pairs, cure) in [
            (&KEYS[..], "no DEVRAL_ARCHIVE_S3_URL"),
            (
                &[(S3_URL, "https://s3.test/shop")],
                "needs DEVRAL_ARCHIVE_S3_KEY",
            ),
            (&[("DEVRAL_ARCHIVE_INTERVAL", "2m")], "1s to 45s"),
            (&[("DEVRAL_ARCHIVE_RETENTION", "7")], "write 500ms or 20s"),
            (&[("DEVRAL_ARCHIVE_BACKUP_RATE_MB", "0")], "1 to 10000"),
            (&[("DEVRAL_ARCHIVE_RETENSION", "7d")], "did you mean"),
        ] {
            let refusal = read(pairs).err().unwrap();
            assert!(refusal.contains(cure), "{refusal}");
        }
    }

    #[test]
    fn a_secret_in_a_file_is_the_same_however_an_editor_saved_it() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let setting = [(
            "DEVRAL_ARCHIVE_PASSPHRASE_FILE",
            file.path().to_str().unwrap(),
        )];
        for saved in ["é $x", "é $x\n", "\u{feff}é $x\r\n"] {
            fs::write(&file, saved).unwrap();
            assert_eq!(read(&setting).unwrap().passphrase.unwrap(), "é $x");
        }
        for saved in ["\n", "two\nlines"] {
            fs::write(&file, saved).unwrap();
            assert!(read(&setting).err().unwrap().contains("one line"));
        }
    }
}
