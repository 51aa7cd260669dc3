//! Reads the files that a project mounts, for its budget.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use anyhow::Result;
use devral_budget::{Budget, Content, Reading};
use devral_format::text::decode_lossy;
use serde_json::Value;

const MOST_MEBIBYTES: u64 = 4;
const MOST_NAMES: usize = 1000;

/// `config` is the project as Compose resolved it.
pub fn reading(config: &Value) -> Result<Reading> {
    Ok(Reading::of(&config.to_string(), &content)?)
}

/// The budget by which a change may be refused.
pub fn stated_budget(config: &Value) -> Result<Budget> {
    Ok(reading(config)?.budget.without_assumptions())
}

fn content(path: &Path) -> Content {
    read(path).unwrap_or_else(|error| match error.kind() {
        ErrorKind::NotFound => Content::Missing,
        _ => Content::Unreadable(error.to_string()),
    })
}

fn read(path: &Path) -> io::Result<Content> {
    let metadata = fs::metadata(path)?;
    if metadata.is_dir() {
        let names = fs::read_dir(path)?.take(MOST_NAMES + 1);
        let names = names.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()));
        let names: Vec<String> = names.collect::<io::Result<_>>()?;
        return match names.len() > MOST_NAMES {
            true => Err(io::Error::other(format!(
                "it has over {MOST_NAMES} entries"
            ))),
            false => Ok(Content::Folder(names)),
        };
    }
    // Opening a pipe would wait for ever.
    if !metadata.is_file() {
        return Err(io::Error::other("it is no regular file"));
    }
    let most = MOST_MEBIBYTES << 20;
    let mut bytes = Vec::new();
    if File::open(path)?.take(most + 1).read_to_end(&mut bytes)? as u64 > most {
        return Err(io::Error::other(format!("it is over {MOST_MEBIBYTES} MiB")));
    }
    Ok(Content::Text(decode_lossy(&bytes).into_owned()))
}
