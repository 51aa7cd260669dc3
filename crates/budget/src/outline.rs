//! The keys and values of a file of settings. YAML, TOML, INI, properties, dotenv and the plain
//! assignments of a script are alike enough for one reader, which needs only names and numbers.

use serde_json::Value;

#[derive(Default)]
pub struct Outline {
    /// Each key has its section and its parents before it: `database.pool.max`.
    pub pairs: Vec<(String, String)>,
    /// Some line speaks of a pool in a form that gave no pair.
    pub obscure: bool,
}

/// Deeper parents are dropped, so that a key's length has a bound.
const DEEPEST: usize = 12;

impl Outline {
    pub fn of(text: &str) -> Outline {
        let mut outline = Outline::default();
        match serde_json::from_str(text) {
            Ok(document @ Value::Object(_)) => outline.flatten(&mut Vec::new(), &document),
            _ => outline.scan(text),
        }
        outline
    }

    fn add(&mut self, path: &[&str], value: &str) {
        let keys = path
            .iter()
            .rev()
            .filter(|key| !key.is_empty())
            .take(DEEPEST);
        let mut keys: Vec<_> = keys.copied().collect();
        keys.reverse();
        self.pairs
            .push((keys.join("."), unquoted(value).to_owned()));
    }

    fn flatten<'a>(&mut self, path: &mut Vec<&'a str>, value: &'a Value) {
        match value {
            Value::Object(entries) => {
                for (key, inner) in entries {
                    path.push(key);
                    self.flatten(path, inner);
                    path.pop();
                }
            }
            Value::Array(items) => items.iter().for_each(|item| self.flatten(path, item)),
            Value::String(text) => self.add(path, text),
            Value::Null => {}
            other => self.add(path, &other.to_string()),
        }
    }

    fn scan(&mut self, text: &str) {
        let mut path = vec![""];
        let mut indents: Vec<usize> = Vec::new();
        for raw in text.split(['\n', '\r']) {
            let line = uncommented(raw).trim_end_matches([',', ';']);
            if line.is_empty() {
                continue;
            }
            if line.starts_with('[') && line.ends_with(']') {
                (path, indents) = (vec![line.trim_matches(['[', ']'])], Vec::new());
                continue;
            }
            let indent = raw.len() - raw.trim_start().len();
            while indents.pop_if(|parent| *parent >= indent).is_some() {
                path.pop();
            }
            let (key, value) = entry(line);
            path.push(key);
            if value.is_empty() || value.starts_with('&') || value.ends_with(['{', '(', '[']) {
                // A call that goes on in the next line has a value, though not one to be read.
                if value.ends_with('(') {
                    self.add(&path, value);
                }
                indents.push(indent);
                continue;
            }
            if value.starts_with('{') && value.contains([':', '=']) {
                self.braces(path.clone(), value);
            } else {
                self.add(&path, value);
                self.obscure |= !mentions_pool(key) && hides_pool(value);
            }
            path.pop();
        }
    }

    /// `{pool: {min: 1, max: 5}}`, on one line.
    fn braces<'a>(&mut self, mut path: Vec<&'a str>, text: &'a str) {
        for piece in text.split_inclusive(['{', '}', ',']) {
            let (key, value) = entry(piece.trim_end_matches(['{', '}', ',']).trim());
            path.push(key);
            if piece.ends_with('{') {
                continue;
            }
            if !value.is_empty() {
                self.add(&path, value);
            }
            path.pop();
            if piece.ends_with('}') {
                path.pop();
            }
        }
    }
}

/// The line without its comment and the space around it.
pub fn uncommented(line: &str) -> &str {
    let line = line.trim();
    if ["#", ";", "//", "-- ", "<!--"]
        .iter()
        .any(|mark| line.starts_with(mark))
    {
        return "";
    }
    let ends = [" #", "\t#", " // ", " ; "]
        .iter()
        .filter_map(|mark| line.find(mark));
    line[..ends.min().unwrap_or(line.len())].trim_end()
}

/// A line that has no key is all value.
fn entry(line: &str) -> (&str, &str) {
    let starts = ["- ", "export ", "const "];
    let line = starts
        .iter()
        .find_map(|start| line.strip_prefix(start))
        .unwrap_or(line);
    let in_key = |letter: char| letter.is_ascii_alphanumeric() || "_.-\"'[]$".contains(letter);
    let (key, rest) = line.split_at(line.find(|letter| !in_key(letter)).unwrap_or(line.len()));
    let marked = ["=>", ":", "="]
        .iter()
        .find_map(|mark| rest.trim_start().strip_prefix(mark));
    match marked.or_else(|| rest.strip_prefix([' ', '\t'])) {
        Some(value) if !rest.starts_with("://") => (unquoted(key), value.trim()),
        _ => ("", line),
    }
}

fn unquoted(text: &str) -> &str {
    text.trim().trim_matches(['"', '\''])
}

fn mentions_pool(text: &str) -> bool {
    text.to_ascii_lowercase().contains("pool")
}

/// As `create_engine(url, pool_size=50)` does. A connection string is read later.
fn hides_pool(value: &str) -> bool {
    mentions_pool(value) && value.contains(['(', '<', ','])
}
