//! `App::fit`, which edits any text that its caller gives it. `devral init` renders a template instead.

use anyhow::{Context, Result, ensure};

use crate::ops::init::{App, Pool};

impl App {
    /// `stack` with the replica of `overlay` in place of its own.
    pub fn fit(&self, stack: &str, overlay: &str) -> Result<String> {
        let mut replica = swap(service(overlay, "replica")?, " !override", "")?;
        let image = replica
            .lines()
            .find(|line| line.starts_with("    image:"))
            .context("the overlay names no image")?;
        replica = swap(&replica, image, &format!("    image: \"{}\"", self.image))?;
        if let Some(Pool { size, variable }) = &self.pool {
            let size = match variable {
                Some(name) => {
                    let size = format!("${{DEVRAL_POOL_SIZE:-{size}}}");
                    replica = swap(
                        &replica,
                        "    labels:\n",
                        &format!("      \"{name}\": {size}\n    labels:\n"),
                    )?;
                    size
                }
                None => size.to_string(),
            };
            replica = swap(
                &replica,
                "# devral.pool-size: \"8\"",
                &format!("devral.pool-size: \"{size}\""),
            )?;
        }
        let stack = swap(stack, service(stack, "replica")?, &replica)?;
        // The stack of release 0.1 has no such setting.
        let stack = stack.replace("${DEVRAL_APP_METRICS:-}", "${DEVRAL_APP_METRICS:-none}");
        let stack = swap(
            &stack,
            "-replica:8080}",
            &format!("-replica:{}}}", self.port),
        )?;
        swap(
            &stack,
            "${DEVRAL_READY_PATH:-}",
            &format!("${{DEVRAL_READY_PATH:-{}}}", self.ready_path),
        )
    }
}

/// A service's lines, up to the next empty one.
fn service<'a>(file: &'a str, name: &str) -> Result<&'a str> {
    let start = file
        .find(&format!("\n  {name}:"))
        .with_context(|| format!("the stack has no {name}"))?;
    Ok(file[start + 1..]
        .split("\n\n")
        .next()
        .unwrap_or_default()
        .trim_end())
}

fn swap(text: &str, old: &str, new: &str) -> Result<String> {
    ensure!(text.contains(old), "the stack in this binary lacks {old:?}");
    Ok(text.replace(old, new))
}
