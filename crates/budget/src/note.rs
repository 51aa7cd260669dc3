//! What the numbers alone do not say: why one is missing, and what was assumed.

use std::fmt;

use serde::Serialize;

use crate::spellings::label;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub struct Note {
    pub service: String,
    #[serde(flatten)]
    pub remark: Remark,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Remark {
    /// A file that may bear on the sum, by its path in the container.
    Unread { path: String, why: String },
    /// A setting or a file that may bear on the sum, and gives no number to rely on.
    Unclear { place: String },
    /// It names no database of the project, and yet may use one.
    Suspected { clue: String },
    /// What is known of its image, framework or launcher.
    Hint { text: String },
    /// A number is the default of `name`, as `source` gives it.
    Assumed { name: String, source: String },
    /// Nothing shows that it uses a database.
    NoClient,
}

impl Remark {
    pub(crate) fn unclear(place: impl ToString) -> Remark {
        Remark::Unclear {
            place: place.to_string(),
        }
    }

    pub(crate) fn hint(text: &str) -> Remark {
        Remark::Hint {
            text: text.to_owned(),
        }
    }
}

impl fmt::Display for Note {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: ", self.service)?;
        match &self.remark {
            Remark::Unread { path, why } => write!(f, "{path} was not read: {why}."),
            Remark::Unclear { place } => {
                write!(f, "{place} may change the sum, and devral cannot tell how.")
            }
            Remark::Suspected { clue } => write!(
                f,
                "it names no database here, but {clue}. Name its database in the label {}, or write `none` there.",
                label::DATABASE
            ),
            Remark::Hint { text } => f.write_str(text),
            Remark::Assumed { name, source } => {
                write!(f, "the defaults of {name} are assumed, from {source}")
            }
            Remark::NoClient => f.write_str("nothing shows that it uses a database."),
        }
    }
}
