//! Packs stack/ and drills/ into the archives that the binary carries.
//!
//! stack/ holds links into the repository, which `cargo package` turns into copies. Cargo leaves
//! out any folder with a Cargo.toml, so each manifest is linked as `Cargo.toml.in`.

use std::error::Error;
use std::fs;
use std::path::{Path, PathBuf};

type Archive = tar::Builder<Vec<u8>>;

fn main() -> Result<(), Box<dyn Error>> {
    for folder in ["stack", "drills"] {
        println!("cargo::rerun-if-changed={folder}");
        let mut archive = tar::Builder::new(Vec::new());
        archive.mode(tar::HeaderMode::Deterministic);
        pack(&mut archive, Path::new(folder), Path::new(""))?;
        let target = PathBuf::from(std::env::var("OUT_DIR")?).join(format!("{folder}.tar"));
        fs::write(target, archive.into_inner()?)?;
    }
    Ok(())
}

/// Where Git cannot make a link, as on Windows, it writes a file that holds the link's target.
fn follow(source: &Path) -> PathBuf {
    let text: String = fs::read_to_string(source).unwrap_or_default();
    if !text.starts_with("../") || text.contains('\n') {
        return source.to_owned();
    }
    let target: PathBuf = source.with_file_name(text);
    println!("cargo::rerun-if-changed={}", target.display());
    target
}

fn pack(archive: &mut Archive, source: &Path, name: &Path) -> Result<(), Box<dyn Error>> {
    let source: &Path = &follow(source);
    if source.is_dir() {
        let entries = fs::read_dir(source)?.map(|entry| Ok(entry?.file_name()));
        let mut entries = entries.collect::<std::io::Result<Vec<_>>>()?;
        entries.sort();
        return entries
            .iter()
            .try_for_each(|entry| pack(archive, &source.join(entry), &name.join(entry)));
    }
    let is_manifest = name.ends_with("Cargo.toml.in");
    let name = if is_manifest {
        &name.with_extension("")
    } else {
        name
    };
    Ok(archive.append_path_with_name(source, name)?)
}
