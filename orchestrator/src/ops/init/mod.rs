//! Writes a ready stack into a user's folder.

mod app;
mod refresh;
pub(super) mod template;

use std::fs;
use std::io::{self, ErrorKind};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};
use devral_durable::Access;

use crate::docker::compose::dotenv;
use crate::docker::compose::files::{BASES, first_existing};
use crate::outcome::failure;
use crate::stack;
pub use app::{App, Pool};
pub use refresh::{Refreshed, VERSION, refresh};

/// Holds the images' sources and the overlays, apart from the user's own Dockerfile and manifests.
pub(super) const SOURCES: &str = "devral";
pub(super) const DRILL: &str = "drills/first.toml";
pub(super) const FIRST_DRILL: &str = include_str!("first-drill.toml");
const PASSWORD: &str = "DEVRAL_APP_PASSWORD";

/// Writes the stack around `app`, or around the sample app. Returns what it wrote, and overwrites nothing.
pub fn write(folder: &Path, app: Option<&App>) -> Result<Vec<&'static str>> {
    app.map(App::validate).transpose()?;
    let mut written = vec!["compose.yaml", "grafana", SOURCES, DRILL];
    if let Some(taken) = first_existing(folder, &BASES).or_else(|| first_existing(folder, &written))
    {
        return Err(failure(format!(
            "{} exists, and init overwrites nothing; move it away, or name a new folder: `devral init stack`. \
             `devral init --refresh` upgrades a stack that init wrote",
            taken.display()
        )));
    }
    let cannot_write = || format!("cannot write into {}", folder.display());
    fs::create_dir_all(folder.join("drills")).with_context(cannot_write)?;

    // All is made aside and then moved in, so a failure leaves nothing to block the next try.
    let aside = tempfile::Builder::new()
        .prefix(".devral-")
        .tempdir_in(folder)
        .with_context(cannot_write)?;
    let sources = aside.path().join(SOURCES);
    for file in stack::files()? {
        let path = sources.join(&file.name);
        match file.name == Path::new("compose.yaml") {
            true => {
                let compose = template::render(app)?;
                write_file(&path, compose.as_bytes(), Access::Usual)
            }
            false => write_file(&path, &file.contents, Access::Mode(file.mode)),
        }
        .with_context(cannot_write)?;
    }
    share(&sources.join("grafana")).with_context(cannot_write)?;
    if app.is_some() {
        written.extend(add_password(&folder.join(".env"))?.then_some(".env"));
    }
    for name in ["grafana", "compose.yaml"] {
        fs::rename(sources.join(name), folder.join(name)).with_context(cannot_write)?;
    }
    fs::rename(&sources, folder.join(SOURCES)).with_context(cannot_write)?;
    devral_durable::sync_name(folder.join(SOURCES)).with_context(cannot_write)?;
    devral_durable::write(folder.join(DRILL), FIRST_DRILL, Access::Usual)
        .with_context(cannot_write)?;
    Ok(written)
}

pub(super) fn write_file(path: &Path, contents: &[u8], access: Access) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    devral_durable::write(path, contents, access)
}

/// Lets anyone read a tree, whatever the umask: Grafana reads its files as a user of its own.
fn share(path: &Path) -> io::Result<()> {
    let found: fs::Metadata = fs::symlink_metadata(path)?;
    let mode: u32 = found.permissions().mode();
    let wanted: u32 = mode | if found.is_dir() { 0o055 } else { 0o044 };
    if wanted != mode && !found.is_symlink() {
        fs::set_permissions(path, fs::Permissions::from_mode(wanted))?;
    }
    match found.is_dir() {
        true => fs::read_dir(path)?.try_for_each(|entry| share(&entry?.path())),
        false => Ok(()),
    }
}

/// An app that is not ours takes its password from its environment, so Compose must know it.
fn add_password(path: &Path) -> Result<bool> {
    let attempt = || {
        let (text, access): (String, Access) = match fs::read_to_string(path) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                (String::new(), Access::Mode(0o600))
            }
            text => (text?, Access::Usual),
        };
        if dotenv::get(&text, PASSWORD).is_some_and(|password| !password.is_empty()) {
            return Ok(false);
        }
        let gap = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        let password: u128 = rand::random();
        devral_durable::write(
            path,
            format!("{text}{gap}{PASSWORD}={password:032x}\n"),
            access,
        )?;
        io::Result::Ok(true)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
