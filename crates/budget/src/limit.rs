//! How many connections a server admits.

use std::path::Path;

use crate::compose::{Service, file_name, flag_values, split};
use crate::mounts::{Content, Disk, extension, joined};
use crate::note::Remark;
use crate::outline::uncommented;
use crate::spellings::{self, label};
use crate::{Database, Error, Kind, Number, Part, Source};

const DEFAULT_MAX_CONNECTIONS: u64 = 100;
const DEFAULT_RESERVED: u64 = 3;
const LIMIT: &str = "max_connections";
const SUPERUSER: &str = "superuser_reserved_connections";
const RESERVED: &str = "reserved_connections";
const SETTINGS: [&str; 3] = [LIMIT, SUPERUSER, RESERVED];
const INIT_SCRIPTS: &str = "/docker-entrypoint-initdb.d";
/// A loop of includes ends here.
const MOST_FILES: usize = 64;

/// The database that `service` runs, with no clients yet.
pub fn database(
    name: &str,
    service: &Service,
    disk: &Disk,
    remarks: &mut Vec<Remark>,
) -> Result<Database, Error> {
    let labelled = service.numeric_label(name, label::MAX_CONNECTIONS)?;
    let (kind, limit, reserved) = if service.part() == Some(Part::Gate) {
        let stated = (service.variable("DEVRAL_CLIENT_LIMIT"))
            .or_else(|| service.variable("DEVRAL_CONNECTION_LIMIT"));
        (
            Kind::Gate,
            stated.and_then(|(text, source)| Number::parse(text, source)),
            Vec::new(),
        )
    } else {
        let files = Files::read(service, disk);
        let stated = |name| {
            let (text, source) = in_command(service, name)
                .or_else(|| files.last(name))
                .or_else(|| in_variable(service, "POSTGRES_INITDB_ARGS", name))?;
            Some(Number::parse(&text, source))
        };
        let stock = has_default_limit(service)
            .then(|| Number::new(DEFAULT_MAX_CONNECTIONS, Source::Default));
        // No file can override the command.
        let doubts = files
            .doubts
            .iter()
            .filter(|_| in_command(service, LIMIT).is_none());
        let doubts: Vec<_> = doubts.chain(&files.caps).cloned().collect();
        let limit = stated(LIMIT).unwrap_or(stock).filter(|_| doubts.is_empty());
        remarks.extend(doubts.into_iter().filter(|_| labelled.is_none()));
        let superuser =
            (stated(SUPERUSER).flatten()).unwrap_or(Number::new(DEFAULT_RESERVED, Source::Default));
        (
            Kind::Postgres,
            limit,
            [superuser]
                .into_iter()
                .chain(stated(RESERVED).flatten())
                .collect(),
        )
    };
    Ok(Database {
        service: name.to_owned(),
        kind,
        limit: labelled.or(limit),
        reserved,
        clients: Vec::new(),
    })
}

fn has_default_limit(service: &Service) -> bool {
    match service.image_name() {
        "postgres" => service.is_one_of(spellings::STOCK_POSTGRES),
        // It tunes itself to the machine.
        name if name.starts_with("timescaledb") => false,
        _ => service.is_one_of(spellings::SERVER_IMAGES),
    }
}

/// A setting among the server's flags, or the variables that its image turns into flags.
pub fn in_command(service: &Service, name: &str) -> Option<(String, Source)> {
    let words = service.words();
    let short = |flag| {
        // To initdb, in the same script, -N is a switch.
        let text = flag_values(&words, flag)
            .filter(|text| text.parse::<u32>().is_ok())
            .last()?;
        Some((text.to_owned(), Source::parameter("command", flag)))
    };
    let (flag, variable) = match name {
        LIMIT => (
            short("-N"),
            service
                .variable("POSTGRESQL_MAX_CONNECTIONS")
                .filter(|_| service.image_name() != "postgres"),
        ),
        "port" => (short("-p"), service.variable("PGPORT")),
        _ => (None, None),
    };
    flag.or_else(|| among(&words, "command", name))
        .or_else(|| in_variable(service, "POSTGRESQL_EXTRA_FLAGS", name))
        .or(variable.map(|(text, source)| (text.to_owned(), source)))
}

fn in_variable(service: &Service, variable: &str, name: &str) -> Option<(String, Source)> {
    among(&split(service.variable(variable)?.0), variable, name)
}

/// The last `name=value`, in any of the forms that the server accepts.
fn among(words: &[String], within: &str, name: &str) -> Option<(String, Source)> {
    words.iter().rev().find_map(|word| {
        let bare = ["--set=", "--", "-c"]
            .iter()
            .find_map(|flag| word.strip_prefix(flag))
            .unwrap_or(word);
        let (key, value) = bare.split_once('=')?;
        key.replace('-', "_")
            .eq_ignore_ascii_case(name)
            .then(|| (value.to_owned(), Source::parameter(within, name)))
    })
}

/// What the server's mounted files say.
#[derive(Default)]
struct Files {
    /// Name, value and path, with the one that holds last.
    settings: Vec<(&'static str, String, String)>,
    opened: Vec<String>,
    /// What may set the limit.
    doubts: Vec<Remark>,
    /// What gives a role or a database a limit of its own.
    caps: Vec<Remark>,
}

impl Files {
    fn read(service: &Service, disk: &Disk) -> Files {
        let mut files = Files::default();
        let data = service
            .variable("PGDATA")
            .map_or("/var/lib/postgresql/data", |(path, _)| path);
        // A data folder is usually closed to us. Its files count if they are open, or mounted singly.
        let in_data = |name| {
            let path = joined(data, name);
            let single = disk.targets().any(|target| target == path);
            (single || matches!(disk.get(&path), Some(Content::Text(_)))).then_some(path)
        };
        let named = in_command(service, "config_file").map(|(path, _)| path);
        if let Some(path) = named.or_else(|| in_data("postgresql.conf")) {
            files.configuration(disk, &path, true);
        }
        files.scripts(service, disk);
        if let Some(path) = in_data("postgresql.auto.conf") {
            files.configuration(disk, &path, true);
        }
        files.strays(disk);
        files
    }

    fn last(&self, name: &str) -> Option<(String, Source)> {
        let (_, value, path) = self.settings.iter().rfind(|(key, ..)| *key == name)?;
        Some((value.clone(), Source::parameter(path, name)))
    }

    fn open(&mut self, disk: &Disk, path: &str) -> Option<String> {
        self.opened.push(path.to_owned());
        disk.text(path)
            .map_err(|unread| self.doubts.push(unread))
            .ok()
    }

    fn list(&mut self, disk: &Disk, folder: &str, extensions: &[&str]) -> Vec<String> {
        let paths = disk.list(folder).map_err(|unread| self.doubts.push(unread));
        let wanted = |path: &String| extensions.contains(&extension(path));
        paths.into_iter().flatten().filter(wanted).collect()
    }

    fn configuration(&mut self, disk: &Disk, path: &str, required: bool) {
        if !required && disk.get(path) == Some(Content::Missing) {
            return;
        }
        if self.opened.len() > MOST_FILES {
            return self.doubts.push(Remark::unclear(path));
        }
        let folder = Path::new(path)
            .parent()
            .unwrap_or(Path::new("/"))
            .to_string_lossy();
        for line in self
            .open(disk, path)
            .unwrap_or_default()
            .split(['\n', '\r'])
        {
            let line = line.split('#').next().unwrap_or_default().trim();
            let (key, value) = line.split_once(['=', ' ', '\t']).unwrap_or((line, ""));
            let value = value.trim_matches(['=', ' ', '\t', '\'']);
            match key.to_ascii_lowercase().as_str() {
                "include" => self.configuration(disk, &joined(&folder, value), true),
                "include_if_exists" => self.configuration(disk, &joined(&folder, value), false),
                "include_dir" => {
                    for path in self.list(disk, &joined(&folder, value), &["conf"]) {
                        self.configuration(disk, &path, true);
                    }
                }
                key => {
                    let name = SETTINGS.iter().find(|name| **name == key);
                    self.settings
                        .extend(name.map(|name| (*name, value.to_owned(), path.to_owned())));
                }
            }
        }
    }

    /// Only `ALTER SYSTEM SET` is followed. Any other way to touch a setting is a doubt.
    fn scripts(&mut self, service: &Service, disk: &Disk) {
        let own = service
            .words()
            .into_iter()
            .filter(|word| extension(word) == "sh");
        let mut paths: Vec<_> = own.filter_map(|word| disk.locate(&word)).collect();
        paths.extend(self.list(disk, INIT_SCRIPTS, &["sh", "sql", "gz", "xz", "zst"]));
        for path in paths {
            if !["sh", "sql"].contains(&extension(&path)) {
                self.doubts.push(Remark::Unread {
                    path,
                    why: "it is compressed".to_owned(),
                });
                continue;
            }
            let text = self
                .open(disk, &path)
                .unwrap_or_default()
                .to_ascii_lowercase();
            let code = match extension(&path) {
                "sql" => without_sql_comments(&text),
                _ => Vec::from_iter(text.split(['\n', '\r']).map(uncommented)).join("\n"),
            };
            let in_word = |letter: char| letter.is_ascii_alphanumeric() || "_.$-".contains(letter);
            let words: Vec<_> = code
                .split(|letter| !in_word(letter))
                .filter(|word| !word.is_empty() && *word != "to")
                .collect();
            for (index, word) in words.iter().enumerate() {
                let (before, value) = (
                    &words[..index],
                    words.get(index + 1).copied().unwrap_or_default(),
                );
                let name = SETTINGS.iter().find(|name| word.ends_with(**name));
                match name {
                    Some(name) if before.ends_with(&["alter", "system", "set"]) => {
                        self.settings.push((name, value.to_owned(), path.clone()));
                    }
                    Some(_) if before.ends_with(&["show"]) => {}
                    Some(_) => self.doubts.push(Remark::unclear(&path)),
                    None if ["postgresql.conf", "postgresql.auto.conf"].contains(word) => {
                        self.doubts.push(Remark::unclear(&path));
                    }
                    None if *word == "all" && before.ends_with(&["system", "reset"]) => {
                        self.doubts.push(Remark::unclear(&path));
                    }
                    None if *word == "limit"
                        && before.ends_with(&["connection"])
                        && value != "-1" =>
                    {
                        self.caps
                            .push(Remark::unclear(format!("CONNECTION LIMIT in {path}")));
                    }
                    None => {}
                }
            }
        }
    }

    /// Mounted configuration that nothing in sight loads. The image may, so it must not bear on the limit.
    fn strays(&mut self, disk: &Disk) {
        let mut paths = Vec::new();
        for target in disk.targets() {
            match file_name(target) {
                "pg_hba.conf" | "pg_ident.conf" => {}
                name if name.ends_with(".conf") || name.ends_with(".conf.sample") => {
                    paths.push(target.to_owned())
                }
                "conf" | "conf.d" => paths.extend(self.list(disk, target, &["conf"])),
                _ if target.trim_end_matches('/') == "/etc/postgresql" => {
                    paths.extend(self.list(disk, target, &["conf"]))
                }
                _ => {}
            }
        }
        for path in paths.iter().filter(|path| !self.opened.contains(path)) {
            let mut stray = Files::default();
            stray.configuration(disk, path, true);
            self.doubts.extend(stray.doubts);
            if !stray.settings.is_empty() {
                self.doubts.push(Remark::unclear(path));
            }
        }
    }
}

fn without_sql_comments(text: &str) -> String {
    let mut code = String::new();
    let mut rest = text;
    let mut quoted = false;
    while let Some(letter) = rest.chars().next() {
        let end = match rest.as_bytes() {
            [b'-', b'-', ..] if !quoted => rest.find(['\n', '\r']).or(Some(rest.len())),
            [b'/', b'*', ..] if !quoted => rest.find("*/").map(|at| at + 2).or(Some(rest.len())),
            _ => None,
        };
        quoted ^= letter == '\'';
        code.push(end.map_or(letter, |_| ' '));
        rest = &rest[end.unwrap_or(letter.len_utf8())..];
    }
    code
}
