//! Brings a folder that `init` wrote up to this binary's version.
//!
//! Compose files are the user's, so only the tags of devral's images change in them. The images'
//! sources and the dashboards are devral's. No file is changed or removed before a copy is safe.

use std::fs;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use devral_durable::Access;
use serde::Serialize;

use super::{SOURCES, share, write_file};
use crate::docker::compose::files::{ADOPTED, BASES, OVERRIDES, first_existing};
use crate::outcome::failure;
use crate::stack;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
const IMAGES: [&str; 6] = [
    "distributor",
    "https",
    "prometheus",
    "replica",
    "store",
    "toolbox",
];

/// What a refresh did. Paths are relative to the folder.
#[derive(Debug, Default, Serialize)]
pub struct Refreshed {
    pub written: Vec<PathBuf>,
    pub removed: Vec<PathBuf>,
    /// The folder with what those files held, unless all are new.
    pub previous: Option<PathBuf>,
}

/// It touches no container. After a failure it can be run again.
pub fn refresh(folder: &Path) -> Result<Refreshed> {
    let [crates, services] = ["crates", "services"].map(|name| Path::new(SOURCES).join(name));
    if first_existing(folder, &BASES).is_none() || !folder.join(&services).is_dir() {
        return Err(failure(format!(
            "{} holds no stack from `devral init`; name the folder that has compose.yaml and {SOURCES}/",
            folder.display()
        )));
    }
    let mut wanted: Vec<(PathBuf, Option<Vec<u8>>)> = Vec::new();
    let mut compose_files: Vec<PathBuf> = BASES
        .iter()
        .chain(&OVERRIDES)
        .chain(&[ADOPTED])
        .map(Into::into)
        .collect();
    for stack::File {
        name: source,
        contents,
        ..
    } in stack::files()?
    {
        // An adopted project keeps the dashboards among the sources.
        let is_beside: bool =
            source.starts_with("grafana") && !folder.join(SOURCES).join("grafana").is_dir();
        let name: PathBuf = match is_beside {
            true => source.clone(),
            false => Path::new(SOURCES).join(&source),
        };
        let is_overlay: bool = source.parent() == Some(Path::new("compose"))
            && source.extension().is_some_and(|ending| ending == "yaml");
        if is_overlay && folder.join(&name).exists() {
            compose_files.push(name);
        } else if source != Path::new("compose.yaml") {
            wanted.push((name, Some(contents)));
        }
    }
    // A module that has moved would clash with the file that it left behind.
    let mut present: Vec<PathBuf> = files(folder, &services)?;
    // Release 0.1 had its libraries among the services.
    if folder.join(&crates).is_dir() {
        present.extend(files(folder, &crates)?);
    }
    for name in present {
        if wanted.iter().all(|(known, _)| *known != name) {
            wanted.push((name, None));
        }
    }
    // The tags go last, so that no image of old sources is ever built under a new one.
    for name in compose_files {
        let path: PathBuf = folder.join(&name);
        if path.exists() {
            let text: String = fs::read_to_string(&path)
                .with_context(|| format!("cannot read {}", path.display()))?;
            wanted.push((name, Some(retag(&text, VERSION).into_bytes())));
        }
    }

    let mut done: Refreshed = Refreshed::default();
    let cannot_write = |name: &Path| {
        format!(
            "cannot write {}; mend that, and refresh again",
            folder.join(name).display()
        )
    };
    for (name, contents) in wanted {
        done.put(folder, &name, contents)
            .with_context(|| cannot_write(&name))?;
    }
    let grafana: &Path = Path::new("grafana");
    if done.written.iter().any(|name| name.starts_with(grafana)) {
        share(&folder.join(grafana)).with_context(|| cannot_write(grafana))?;
    }
    // Cargo takes every folder of crates/ for a package.
    for name in [crates, services] {
        prune(&folder.join(&name)).with_context(|| cannot_write(&name))?;
    }
    Ok(done)
}

impl Refreshed {
    /// Makes `name` hold `contents`, or removes it.
    fn put(&mut self, folder: &Path, name: &Path, contents: Option<Vec<u8>>) -> io::Result<()> {
        let path: PathBuf = folder.join(name);
        let before: Option<Vec<u8>> = match fs::read(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => None,
            read => Some(read?),
        };
        if before == contents {
            return Ok(());
        }
        if let Some(before) = before {
            let copy: PathBuf = self.previous(folder)?.join(name);
            write_file(&copy, &before, Access::Mode(0o600))?;
        }
        match contents {
            Some(contents) => {
                self.written.push(name.to_owned());
                write_file(&path, &contents, Access::Usual)
            }
            None => {
                self.removed.push(name.to_owned());
                fs::remove_file(&path)?;
                devral_durable::sync_name(path)
            }
        }
    }

    fn previous(&mut self, folder: &Path) -> io::Result<PathBuf> {
        let name: &PathBuf = match &mut self.previous {
            Some(name) => name,
            none => {
                let made: PathBuf = tempfile::Builder::new()
                    .prefix(&format!("before-{VERSION}-"))
                    .tempdir_in(folder)?
                    .keep();
                none.insert(made.file_name().unwrap_or_default().into())
            }
        };
        Ok(folder.join(name))
    }
}

/// Removes each folder under `folder` that holds nothing else. Links are not followed.
fn prune(folder: &Path) -> io::Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry: fs::DirEntry = entry?;
        if entry.file_type()?.is_dir() {
            prune(&entry.path())?;
            if fs::read_dir(entry.path())?.next().is_none() {
                fs::remove_dir(entry.path())?;
            }
        }
    }
    Ok(())
}

/// The files under `root`'s folder `within`, relative to `root`. Links are not followed.
fn files(root: &Path, within: &Path) -> io::Result<Vec<PathBuf>> {
    let mut found: Vec<PathBuf> = Vec::new();
    for entry in fs::read_dir(root.join(within))? {
        let entry: fs::DirEntry = entry?;
        let (name, kind): (PathBuf, fs::FileType) =
            (within.join(entry.file_name()), entry.file_type()?);
        if kind.is_dir() {
            found.extend(files(root, &name)?);
        } else if kind.is_file() {
            found.push(name);
        }
    }
    found.sort();
    Ok(found)
}

/// `text` with `version` for the tag of each of devral's images. A tag that is no release's stays.
fn retag(text: &str, version: &str) -> String {
    let in_name = |c: char| c.is_ascii_alphanumeric() || "._-:@".contains(c);
    let is_release = |tag: &str| {
        tag.split('.').count() == 3 && tag.split('.').all(|part| part.parse::<u32>().is_ok())
    };
    let retagged = |piece: &str| {
        let word: &str = piece.trim_end_matches(|c| !in_name(c));
        let (image, tag): (&str, &str) = word.rsplit_once(':')?;
        // A variable's default reads ${NAME:-devral-store:1.2.3}.
        let part: &str = image.rsplit(":-").next()?.strip_prefix("devral-")?;
        let rest: &str = &piece[word.len()..];
        // A project's own image reads devral-store:1.2.3-${COMPOSE_PROJECT_NAME}.
        let release: &str = tag.strip_suffix('-').filter(|_| rest == "$").unwrap_or(tag);
        (IMAGES.contains(&part) && is_release(release))
            .then(|| format!("{image}:{version}{}{rest}", &tag[release.len()..]))
    };
    text.split_inclusive(|c| !in_name(c))
        .map(|piece| retagged(piece).unwrap_or_else(|| piece.to_owned()))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_release_of_one_of_devrals_images_is_retagged() {
        for ours in [
            "image: devral-store:1.2.3",
            "image: &a devral-store:1.2.3-${COMPOSE_PROJECT_NAME}",
            "image: \"hub.test:5000/devral-replica:1.2.3\"\r\n",
            "image: ${DEVRAL_REGISTRY:-}devral-store:1.2.3 # é\n",
            "image: ${IMAGE:-devral-prometheus:1.2.3}\n",
        ] {
            assert_eq!(retag(ours, "9.9.9"), ours.replace("1.2.3", "9.9.9"));
        }
        for theirs in [
            "image: shop/web:1.2.3",
            "image: my-devral-store:1.2.3",
            "image: devral-shop:1.2.3",
            "image: devral-store:1.2.3-postgis",
            "image: devral-store:1.2.3@sha256:00",
            "url: http://devral-prometheus:9090",
        ] {
            assert_eq!(retag(theirs, "9.9.9"), theirs);
        }
    }
}
