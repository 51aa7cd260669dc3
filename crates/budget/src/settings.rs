//! All that a service is told: by flags, by variables, and by the files that it mounts.

use crate::compose::{Service, file_name, split};
use crate::mounts::{Content, Disk, extension, joined};
use crate::names::{Name, Shape};
use crate::note::Remark;
use crate::outline::Outline;
use crate::{Number, Part, Source, spellings};

#[derive(Clone, Debug)]
pub struct Setting {
    pub name: Name,
    pub value: String,
    pub source: Source,
}

pub struct App<'a> {
    pub service: &'a Service,
    pub disk: Disk<'a>,
    /// The command's words, and then those of each mounted script that it runs.
    pub words: Vec<String>,
    /// In order of precedence: flags, variables, files.
    pub settings: Vec<Setting>,
    /// What might have held more of them.
    pub doubts: Vec<Remark>,
    /// A file that should hold a database's address could not be read.
    pub hides_address: bool,
}

/// Where the store writes the app's URL, which states no pool.
const OWN_SECRETS: &str = "/run/devral/";
/// Settings are compared in pairs, and a file with more is data.
const MOST_SETTINGS: usize = 2000;

impl Setting {
    /// The variable or the file that holds it, or `command`.
    pub fn within(&self) -> String {
        match &self.source {
            Source::Parameter { within, .. } => within.clone(),
            whole => whole.to_string(),
        }
    }

    pub fn is_in_file(&self) -> bool {
        self.within().starts_with('/')
    }
}

impl<'a> App<'a> {
    pub fn read(service: &'a Service, disk: Disk<'a>) -> App<'a> {
        let mut app = App {
            service,
            disk,
            words: service.words(),
            settings: Vec::new(),
            doubts: Vec::new(),
            hides_address: false,
        };
        app.read_scripts();
        app.add_words("command", &app.words.clone());
        for (name, value) in service.variables() {
            app.add_variable(name, value);
        }
        // devral's own parts take nothing of the budget from a file.
        if service.part().is_none_or(|part| part == Part::Unknown) {
            app.read_files();
        }
        app
    }

    pub fn get(&self, spelling: &str) -> Option<&Setting> {
        self.settings
            .iter()
            .find(|setting| setting.name.is(spelling))
    }

    /// Its value as a number, which may be left to a variable: `$N`, `${N:-5}`, `ENV.fetch("N") { 5 }`.
    pub fn number(&self, text: &str, source: &Source) -> Option<Number> {
        if let Some(number) = Number::parse(text, source.clone()) {
            return Some(number);
        }
        let lower = text.to_ascii_lowercase();
        let computed =
            text.replace(":-", "").contains(['*', '+', '-', '/', '?']) || lower.contains("cpu");
        if computed || !(text.contains('$') || lower.contains("env")) {
            return None;
        }
        let terms = || text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '_');
        let set = terms()
            .filter(|term| *term != "ENV")
            .find_map(|term| self.service.variables().find(|(name, _)| *name == term));
        if let Some((name, value)) = set {
            return Number::parse(value, Source::Variable(name.to_owned()));
        }
        let mut fallbacks = terms().filter_map(|term| Number::parse(term, source.clone()));
        fallbacks.next().filter(|_| fallbacks.next().is_none())
    }

    fn add(&mut self, name: &str, value: &str, source: Source) {
        if value.is_empty() {
            return;
        }
        // So that an address may be `postgres://${DB_HOST}/shop`. Compose prints each `$` doubled.
        let mut value = value.replace("$$", "$");
        if value.contains("://") && value.contains("${") {
            for (name, set) in self.service.variables() {
                value = value.replace(&format!("${{{name}}}"), set);
            }
        }
        self.settings.push(Setting {
            name: Name::new(name),
            value,
            source,
        });
    }

    /// `--name=value`, `--name value`, `-Dname=value`, `NAME=value`, and a URL by itself.
    fn add_words(&mut self, within: &str, words: &[String]) {
        // The last of two flags wins, and here the first of two settings does.
        for (index, word) in words.iter().enumerate().rev() {
            let next = words.get(index + 1).filter(|next| !next.starts_with('-'));
            let is_url = |text: &str| text.contains("://");
            let (key, value) = match (word.split_once('='), next) {
                (Some((key, value)), _) if !is_url(key) => (key, value),
                _ if is_url(word) => ("", word.as_str()),
                (_, Some(next)) if word.starts_with("--") || word == "-h" => {
                    (word.as_str(), next.as_str())
                }
                _ => continue,
            };
            let name = if key == "-h" {
                "host"
            } else {
                key.trim_start_matches("-D")
            };
            self.add(name, value, Source::parameter(within, key));
        }
    }

    /// A variable may hold flags, a query string or a whole file.
    fn add_variable(&mut self, name: &str, value: &str) {
        if value.starts_with('-') && value.contains(|letter: char| letter.is_ascii_alphabetic()) {
            self.add_words(name, &split(value));
        } else if let Some(query) = value.strip_prefix('?') {
            for (key, value) in url::form_urlencoded::parse(query.as_bytes()) {
                self.add(
                    &format!("{name}.{key}"),
                    &value,
                    Source::parameter(name, &key),
                );
            }
        } else if value.starts_with('{') || value.lines().skip(1).any(|line| line.contains(": ")) {
            self.add_text(name, value);
        } else {
            self.add(name, value, Source::Variable(name.to_owned()));
        }
    }

    fn add_text(&mut self, within: &str, text: &str) {
        let outline = Outline::of(text);
        if self.settings.len() + outline.pairs.len() > MOST_SETTINGS {
            let why = format!("the service would have over {MOST_SETTINGS} settings");
            return self.doubts.push(Remark::Unread {
                path: within.to_owned(),
                why,
            });
        }
        for (key, value) in outline.pairs.iter().rev() {
            self.add(key, value, Source::parameter(within, key));
        }
        if outline.obscure {
            self.doubts.push(Remark::unclear(within));
        }
    }

    fn read_scripts(&mut self) {
        let scripts = self.words.iter().filter(|word| extension(word) == "sh");
        let paths: Vec<_> = scripts.filter_map(|word| self.disk.locate(word)).collect();
        for path in paths {
            match self.disk.text(&path) {
                Ok(text) => {
                    let text = text.replace('\r', "").replace("\\\n", " ");
                    self.words.extend(text.lines().flat_map(split));
                }
                Err(unread) => self.doubts.push(unread),
            }
        }
    }

    fn read_files(&mut self) {
        let mut paths = Vec::new();
        for setting in self.settings.clone() {
            let path = &setting.value;
            if !path.starts_with('/')
                || path.starts_with(OWN_SECRETS)
                || self.disk.get(path).is_none()
            {
                continue;
            }
            match setting.name.folded.strip_suffix("file") {
                Some(_) if is_config(path) && setting.name.holds(&["conf"]) => {
                    paths.push(path.clone())
                }
                Some(_) => self.read_value(&setting),
                None if is_config(path) => paths.push(path.clone()),
                None => {}
            }
        }
        for target in self.disk.targets() {
            if is_config(target) {
                paths.push(target.to_owned());
            } else {
                match self.configs_in(target) {
                    Ok(found) => paths.extend(found),
                    Err(unread) => self.doubts.push(unread),
                }
            }
        }
        paths.sort();
        paths.dedup();
        for path in paths {
            match self.disk.text(&path) {
                Ok(text) => self.add_text(&path, &text),
                Err(unread) => self.doubts.push(unread),
            }
        }
    }

    /// `NAME_FILE` holds the value of `NAME`. A password's file is left unopened.
    fn read_value(&mut self, setting: &Setting) {
        let Source::Variable(variable) = &setting.source else {
            return;
        };
        let spelled = &variable[..variable.to_ascii_lowercase().rfind("file").unwrap_or(0)];
        let name = Name::new(spelled);
        let is_address = (name.is_about_database()
            && name.ends_with(&[
                "url",
                "uri",
                "dsn",
                "host",
                "hostname",
                "connection",
                "datasource",
            ]))
            || name.holds(&["connectionstring"]);
        if !is_address && name.shape() != Shape::Pool {
            return;
        }
        match self.disk.text(&setting.value) {
            Ok(text) => self.add(
                spelled,
                text.trim(),
                Source::parameter(&setting.value, variable),
            ),
            Err(unread) => {
                self.hides_address |= is_address;
                self.doubts.push(unread);
            }
        }
    }

    /// The files of settings in a mounted folder and in its `config`. A volume counts as unread only
    /// if its path says that it holds settings, since most hold data.
    fn configs_in(&self, folder: &str) -> Result<Vec<String>, Remark> {
        let for_settings = Name::new(file_name(folder)).has(&[
            "conf",
            "config",
            "configs",
            "settings",
            "pgbouncer",
        ]);
        if !for_settings && !matches!(self.disk.get(folder), Some(Content::Folder(_))) {
            return Ok(Vec::new());
        }
        let mut paths = self.disk.list(folder)?;
        let inner = joined(folder, "config");
        if paths.contains(&inner) {
            paths.extend(self.disk.list(&inner)?);
        }
        paths.retain(|path| {
            let name = Name::new(file_name(path));
            is_config(path)
                && (for_settings || name.starts_with(spellings::CONFIG_STEMS))
                && !name.has(&["dev", "development", "test", "example", "sample"])
        });
        Ok(paths)
    }
}

fn is_config(path: &str) -> bool {
    spellings::CONFIG_EXTENSIONS.contains(&extension(path))
}
