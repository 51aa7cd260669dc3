use std::path::Path;

use devral_budget::{Content, Reading, Verdict};
use serde_json::{Value, json};

/// Paths on the host, and their text. A path that is not listed is missing.
pub type Files<'a> = &'a [(&'a str, &'a str)];

/// In place of a file's text.
pub const LOCKED: &str = "(locked)";

pub fn read_project(project: Value, files: Files) -> Reading {
    let host = |wanted: &Path| {
        let below = files
            .iter()
            .filter_map(|(path, text)| Some((Path::new(path).strip_prefix(wanted).ok()?, *text)));
        let mut names = Vec::new();
        for (rest, text) in below {
            match rest.iter().next() {
                Some(name) => names.push(name.to_string_lossy().into_owned()),
                None if text == LOCKED => return Content::Unreadable("it is locked".to_owned()),
                None => return Content::Text(text.to_owned()),
            }
        }
        if names.is_empty() {
            Content::Missing
        } else {
            Content::Folder(names)
        }
    };
    Reading::of(&project.to_string(), &host).unwrap()
}

pub fn read(services: Value, files: Files) -> Reading {
    read_project(json!({"services": services}), files)
}

/// The usable connections, demand and verdict of the one database.
pub fn sum(reading: &Reading) -> (Option<u64>, u64, Verdict) {
    let [database] = &reading.budget.databases[..] else {
        panic!("{reading:#?}");
    };
    (database.usable(), database.demand(), database.verdict())
}

/// The demand and verdict of one app beside a stock server, `pg`.
pub fn beside_pg(app: &Value, files: Files) -> (u64, Verdict) {
    let (_, demand, verdict) = sum(&read(
        json!({"pg": {"image": "postgres:17"}, "app": app}),
        files,
    ));
    (demand, verdict)
}

pub fn bind(source: &str, target: &str) -> Value {
    json!({"type": "bind", "source": source, "target": target})
}

pub fn volume(source: &str, target: &str) -> Value {
    json!({"type": "volume", "source": source, "target": target})
}

pub fn said(reading: &Reading) -> String {
    Vec::from_iter(reading.notes.iter().map(ToString::to_string)).join("\n")
}
