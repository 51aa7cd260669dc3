//! What the shape of a setting's name says of it.

use crate::spellings::{self, folded};

/// `DB_MAX_POOL_SIZE`, `--db-max-pool-size` and `db.maxPoolSize` are one name.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name {
    pub folded: String,
    words: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    Pool,
    /// The size of a pool of who knows what.
    Perhaps,
    Other,
}

/// No run of known words is longer, and the bound keeps the search for one short.
const LONGEST_WORD: usize = 40;

impl Name {
    pub fn new(text: &str) -> Name {
        let mut spaced = String::new();
        let mut previous = ' ';
        for letter in text.chars() {
            if letter.is_ascii_uppercase() && previous.is_ascii_lowercase() {
                spaced.push(' ');
            }
            spaced.push(letter.to_ascii_lowercase());
            previous = letter;
        }
        let words = spaced.split(|letter: char| !letter.is_ascii_alphanumeric());
        Name {
            folded: folded(text),
            words: words
                .filter(|word| !word.is_empty())
                .map(str::to_owned)
                .collect(),
        }
    }

    pub fn is(&self, spelling: &str) -> bool {
        self.folded == folded(spelling)
    }

    pub fn has(&self, words: &[&str]) -> bool {
        self.words.iter().any(|word| words.contains(&word.as_str()))
    }

    pub fn starts_with(&self, words: &[&str]) -> bool {
        (self.words.first()).is_some_and(|word| words.contains(&word.as_str()))
    }

    pub fn ends_with(&self, endings: &[&str]) -> bool {
        endings.iter().any(|ending| self.folded.ends_with(ending))
    }

    pub fn holds(&self, parts: &[&str]) -> bool {
        parts.iter().any(|part| self.folded.contains(part))
    }

    pub fn is_about_something_else(&self) -> bool {
        let other = |word: &String| {
            spellings::OTHER_WORDS
                .iter()
                .any(|other| word.starts_with(other))
        };
        self.words.iter().any(other)
    }

    pub fn is_about_database(&self) -> bool {
        let about = |word: &String| {
            let mut rests = spellings::DATABASE_WORDS
                .iter()
                .filter_map(|start| word.strip_prefix(start));
            rests.any(|rest| is_plain(rest) || rest.starts_with("pass"))
        };
        self.words.iter().any(about) && !self.is_about_something_else()
    }

    pub fn is_for_reads(&self) -> bool {
        self.has(spellings::READER_WORDS)
    }

    /// What tells one pool of a service from another: `jobs`, in `JOBS_DB_POOL_SIZE`.
    pub fn owner(&self) -> String {
        let own = self.words.iter().filter(|word| !is_plain(word));
        own.map(String::as_str).collect()
    }

    pub fn shape(&self) -> Shape {
        let lesser = |word: &String| {
            (spellings::NOT_THE_SIZE.iter())
                .any(|start| word.strip_prefix(start).is_some_and(is_plain))
        };
        let of_pool = self.holds(&["pool"]);
        if !self.ends_with(spellings::POOL_ENDINGS)
            || self.words.iter().any(lesser)
            || self.is_about_something_else()
            || (self.ends_with(&["maxsize"]) && !self.holds(&["pool", "jdbc", "datasource"]))
            // A server's variable, which a shared env file hands to its clients too.
            || self.is("POSTGRESQL_MAX_CONNECTIONS")
        {
            Shape::Other
        } else if self.is("POSTGRES_MAX_CONNECTIONS") {
            Shape::Perhaps
        } else if self.is_about_database()
            || (of_pool && (self.owner().is_empty() || self.is_for_reads()))
        {
            Shape::Pool
        } else if of_pool {
            Shape::Perhaps
        } else {
            Shape::Other
        }
    }
}

/// Whether it is a run of plain words and words for a database, such as `maxopenconns`.
fn is_plain(word: &str) -> bool {
    let mut known = spellings::PLAIN_WORDS
        .iter()
        .chain(spellings::DATABASE_WORDS);
    word.is_empty()
        || (word.len() <= LONGEST_WORD
            && known.any(|start| word.strip_prefix(start).is_some_and(is_plain)))
}
