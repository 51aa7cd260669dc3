//! Writes a ready stack into a user's folder.

mod app;

use std::fs;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::compose::dotenv;
use crate::compose::files::{BASES, first_existing};
use crate::outcome::failure;
pub use app::{App, Pool};

/// Holds the images' sources and the overlays, apart from the user's own Dockerfile and manifests.
const SOURCES: &str = "devral";
const DRILL: &str = "drills/first.toml";
const PASSWORD: &str = "DEVRAL_APP_PASSWORD";
const HEADING: &str = "# Written by `devral init`, and yours to edit. Variables go in .env, and devral/compose/ has overlays.\n";

/// Writes the stack around `app`, or around the sample app. Returns what it wrote, and overwrites nothing.
pub fn write(folder: &Path, app: Option<&App>) -> Result<Vec<&'static str>> {
    app.map(App::validate).transpose()?;
    let mut written = vec!["compose.yaml", "grafana", SOURCES, DRILL];
    if let Some(taken) = first_existing(folder, &BASES).or_else(|| first_existing(folder, &written))
    {
        return Err(failure(format!(
            "{} exists, and init overwrites nothing; move it away, or name a new folder: `devral init stack`",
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
    crate::stack::unpack(&sources)?;
    let stack = fs::read_to_string(sources.join("compose.yaml"))?;
    let (_, body) = stack
        .split_once("\n\n")
        .context("the stack's file has no heading")?;
    let mut compose = app::swap(body, "  context: .\n", &format!("  context: {SOURCES}\n"))?;
    if let Some(app) = app {
        compose = app.fit(
            &compose,
            &fs::read_to_string(sources.join("compose/own-app.yaml"))?,
        )?;
        written.extend(add_password(&folder.join(".env"))?.then_some(".env"));
    }
    fs::write(
        sources.join("compose.yaml"),
        format!("{HEADING}\n{compose}"),
    )?;
    for name in ["grafana", "compose.yaml"] {
        fs::rename(sources.join(name), folder.join(name)).with_context(cannot_write)?;
    }
    fs::rename(&sources, folder.join(SOURCES)).with_context(cannot_write)?;
    fs::write(folder.join(DRILL), include_str!("first-drill.toml")).with_context(cannot_write)?;
    Ok(written)
}

/// An app that is not ours takes its password from its environment, so Compose must know it.
fn add_password(path: &Path) -> Result<bool> {
    let attempt = || {
        let mut file = fs::OpenOptions::new()
            .read(true)
            .append(true)
            .create(true)
            .mode(0o600)
            .open(path)?;
        let text = std::io::read_to_string(&file)?;
        if dotenv::get(&text, PASSWORD).is_some_and(|password| !password.is_empty()) {
            return Ok(false);
        }
        let gap = if text.is_empty() || text.ends_with('\n') {
            ""
        } else {
            "\n"
        };
        writeln!(file, "{gap}{PASSWORD}={:032x}", rand::random::<u128>())?;
        std::io::Result::Ok(true)
    };
    attempt().with_context(|| format!("cannot write {}", path.display()))
}
