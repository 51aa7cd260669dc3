//! Finds a drill by its name or its path.

use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail};

use super::file::{Drill, MOST_BYTES};
use crate::suggest;

const ARCHIVE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/drills.tar"));

/// The name and the text of each built-in drill.
pub fn builtin() -> Result<Vec<(String, String)>> {
    let mut drills = Vec::new();
    for entry in tar::Archive::new(ARCHIVE).entries()? {
        let mut entry = entry?;
        let path = entry.path()?.into_owned();
        if let (Some(name), true) = (path.file_stem(), path.extension() == Some("toml".as_ref())) {
            drills.push((
                name.to_string_lossy().into(),
                std::io::read_to_string(&mut entry)?,
            ));
        }
    }
    drills.sort();
    Ok(drills)
}

/// A built-in drill's name comes first; `./name` is the file.
pub fn text(wanted: &str) -> Result<String> {
    let builtin = builtin()?;
    if let Some((_, text)) = builtin.iter().find(|(name, _)| name == wanted) {
        return Ok(text.clone());
    }
    if !wanted.contains(['/', '.']) && !Path::new(wanted).is_file() {
        let hint = suggest::hint(wanted, builtin.iter().map(|(name, _)| name.as_str()));
        bail!("there is no built-in drill or file named {wanted}; {hint}");
    }
    let read = std::fs::File::open(wanted)
        .and_then(|file| std::io::read_to_string(file.take(MOST_BYTES + 1)));
    read.with_context(|| format!("cannot read {wanted} as a drill file, which is TOML in UTF-8"))
}

pub fn load(wanted: &str, settings: &[(String, String)]) -> Result<Drill> {
    Drill::parse(Path::new(wanted), &text(wanted)?, settings)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_built_in_drill_reads_and_says_what_it_is_for() {
        let drills = builtin().unwrap();
        assert!(drills.iter().any(|(name, _)| name == "crash"));
        for (name, _) in drills {
            let drill = load(&name, &[]).unwrap_or_else(|error| panic!("{error:#}"));
            assert!(!drill.description.is_empty(), "{name} has no description");
        }
    }

    #[test]
    fn the_archives_chaos_is_the_same_chaos() {
        let [plain, archived] = ["chaos", "archive-chaos"]
            .map(|name| text(name).unwrap().parse::<toml::Table>().unwrap());
        let shuffle = |drill: &toml::Table| {
            let mut steps = drill["steps"].as_array().unwrap().iter();
            steps.find_map(|step| step.get("shuffle").cloned()).unwrap()
        };
        assert_eq!(shuffle(&plain), shuffle(&archived));
        for (name, value) in plain["parameters"].as_table().unwrap() {
            assert_eq!(&archived["parameters"][name], value);
        }
    }
}
