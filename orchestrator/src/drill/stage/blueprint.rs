//! Resolves the `[stack]` of a drill into the Compose model that its throwaway project runs.

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};

use super::isolate::isolate;
use super::{Scratch, disks};
use crate::docker::compose::{Compose, Config};
use crate::docker::engine::Part;
use crate::drill::file::{Stack, Values};
use crate::suggest;

/// They say how to build the images here, and nothing about how the stack behaves.
const BUILD_VARIABLES: [&str; 3] = [
    "DEVRAL_BASE_IMAGE",
    "DEVRAL_RUST_IMAGE",
    "DEVRAL_BUILD_NETWORK",
];

/// `ambient` is what the command line and the current folder point at.
pub async fn blueprint(stack: &Stack, ambient: &Compose, scratch: &Scratch) -> Result<Config> {
    if let Some(backup) = &stack.backup {
        ensure!(
            backup.is_file(),
            "the drill starts from {0}, which is missing; write it with `devral backup --all {0}`",
            backup.display()
        );
    }
    let mut compose = match &stack.builtin {
        Some(overlays) => Compose {
            files: builtin_files(overlays, scratch)?,
            variables: blanked_settings(),
            ..Compose::default()
        },
        None if stack.files.is_empty() => ambient.clone(),
        None => Compose {
            env_files: ambient.env_files.clone(),
            ..Compose::default()
        },
    };
    compose.files.extend(stack.files.iter().cloned());
    for (name, value) in &stack.variables {
        (compose.variables).insert(name.clone(), value.resolve(&Values::new())?);
    }
    let mut config = compose.config().await?;
    if !stack.overlay.is_empty() {
        let folder = scratch.subfolder()?;
        let files = [folder.join("base.json"), folder.join("overlay.json")];
        fs::write(&files[0], serde_json::to_vec(&config.0)?)?;
        fs::write(&files[1], serde_json::to_vec(&stack.overlay)?)?;
        compose.files = files.to_vec();
        let merged = compose.config().await;
        config = merged.context("Compose refuses `stack.overlay`")?;
    }
    for service in stack.without.iter().chain(&stack.stopped) {
        config.service(service)?;
    }
    let mut needed = config.services_without_monitoring();
    // A copy must not ask an authority for the live site's certificates.
    needed.retain(|name| config.part_of(name) != Some(Part::Https));
    let without = (config.services())
        .filter(|name| !needed.contains(name) || stack.without.iter().any(|left| left == name));
    let model: Config = isolate(&config, &without.collect::<Vec<_>>())?;
    disks::plan(&model, &stack.disks)?;
    Ok(model)
}

fn builtin_files(overlays: &[String], scratch: &Scratch) -> Result<Vec<PathBuf>> {
    let root = scratch.path().join("stack");
    if !root.exists() {
        crate::stack::unpack(&root)?;
    }
    let known: Vec<String> = (fs::read_dir(root.join("compose"))?.flatten())
        .filter_map(|entry| {
            Some(
                entry
                    .file_name()
                    .to_str()?
                    .strip_suffix(".yaml")?
                    .to_owned(),
            )
        })
        .collect();
    let mut files = vec![root.join("compose.yaml")];
    for overlay in overlays {
        ensure!(
            known.contains(overlay),
            "there is no built-in overlay `{overlay}`; {}",
            suggest::hint(overlay, known.iter().map(String::as_str))
        );
        files.push(root.join(format!("compose/{overlay}.yaml")));
    }
    Ok(files)
}

/// A built-in stack is the same whatever the user's shell has set for a stack of their own.
fn blanked_settings() -> BTreeMap<String, String> {
    (std::env::vars_os().filter_map(|(name, _)| name.into_string().ok()))
        .filter(|name| name.starts_with("DEVRAL_") && !BUILD_VARIABLES.contains(&name.as_str()))
        .map(|name| (name, String::new()))
        .collect()
}
