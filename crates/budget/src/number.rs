use std::fmt;

use serde::Serialize;

/// How the source of a known default starts.
pub(crate) const ASSUMED: &str = "assumed";
/// How it starts if something out of sight, such as the app's own code, may set another number.
pub(crate) const ASSUMED_IF: &str = "assumed, if";

/// A figure of the budget, and where it came from.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Number {
    pub value: u64,
    pub source: Source,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Source {
    /// The whole value of an environment variable.
    Variable(String),
    /// A parameter within a variable, the command or a mounted file.
    Parameter {
        within: String,
        key: String,
    },
    Label(&'static str),
    /// A key of the Compose file.
    Key(&'static str),
    Default,
    /// Not stated: the words say how it was found, or whose default is assumed.
    Derived(&'static str),
}

impl Number {
    /// Whether it is the known default of an image or a framework, and not the project's word.
    pub fn is_assumed(&self) -> bool {
        matches!(self.source, Source::Derived(words) if words.starts_with(ASSUMED))
    }

    pub(crate) fn is_unconfirmed(&self) -> bool {
        matches!(self.source, Source::Derived(words) if words.starts_with(ASSUMED_IF))
    }

    pub(crate) fn new(value: u64, source: Source) -> Number {
        Number { value, source }
    }

    pub(crate) fn parse(text: &str, source: Source) -> Option<Number> {
        let value: u32 = text.trim().trim_matches(['"', '\'']).parse().ok()?;
        Some(Number::new(value.into(), source))
    }
}

impl Source {
    pub(crate) fn parameter(within: &str, key: &str) -> Source {
        Source::Parameter {
            within: within.to_owned(),
            key: key.to_owned(),
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Variable(name) => f.write_str(name),
            Source::Parameter { within, key } => write!(f, "{key} in {within}"),
            Source::Label(name) => write!(f, "label {name}"),
            Source::Key(words) | Source::Derived(words) => f.write_str(words),
            Source::Default => f.write_str("default"),
        }
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
