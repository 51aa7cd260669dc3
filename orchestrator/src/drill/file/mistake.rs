//! What is wrong with a drill file, where, and what was probably meant.

use std::ops::Range;

use serde::de::{DeserializeOwned, IntoDeserializer};
use toml::Spanned;
use toml::de::DeValue;

pub type Node<'a> = Spanned<DeValue<'a>>;

#[derive(Debug)]
pub struct Mistake {
    /// The offset in the file, in bytes.
    at: usize,
    message: String,
}

impl Mistake {
    pub fn new(span: Range<usize>, message: impl Into<String>) -> Mistake {
        Mistake {
            at: span.start,
            message: message.into(),
        }
    }

    /// `also` are words that would have been right, besides those that the error itself quotes.
    pub fn from_toml(error: &toml::de::Error, span: Range<usize>, also: &[&str]) -> Mistake {
        let message = in_serdes_words(error.message());
        let mut quoted = message.split('`').skip(1).step_by(2);
        let hint = match quoted.next() {
            Some(word) if message.starts_with("unknown") => {
                suggestion(word, quoted.chain(also.iter().copied()))
            }
            _ => String::new(),
        };
        Mistake::new(error.span().unwrap_or(span), format!("{message}{hint}"))
    }

    pub fn explain(&self, origin: &str, source: &str) -> anyhow::Error {
        let line = line_of(source, self.at);
        let text = source.lines().nth(line - 1).unwrap_or_default().trim();
        let text: String = text
            .replace(char::is_control, " ")
            .chars()
            .take(160)
            .collect();
        anyhow::anyhow!("{origin}:{line}: {}\n  {line} | {text}", self.message)
    }
}

/// The toml crate has its own wording for a wrong key in an enum's variant.
fn in_serdes_words(message: &str) -> String {
    let lists = message.strip_prefix("unexpected keys in table: ");
    match lists.and_then(|lists| lists.split_once(", available keys: ")) {
        Some((wrong, right)) => {
            let [wrong, right] = [wrong, right].map(|keys| keys.replace(", ", "`, `"));
            format!("unknown field `{wrong}`, expected one of `{right}`")
        }
        None => message.to_owned(),
    }
}

pub fn line_of(source: &str, offset: usize) -> usize {
    let before = source.bytes().take(offset);
    before.filter(|byte| *byte == b'\n').count() + 1
}

/// "; did you mean `x`?", or nothing when no candidate is close.
pub fn suggestion<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let closest = crate::suggest::closest(&word.to_lowercase(), candidates);
    closest.map_or_else(String::new, |word| format!("; did you mean `{word}`?"))
}

pub fn decode<T: DeserializeOwned>(node: Node, also: &[&str]) -> Result<T, Mistake> {
    let span = node.span();
    T::deserialize(node.into_deserializer()).map_err(|error| Mistake::from_toml(&error, span, also))
}

pub fn table(node: Node<'_>) -> Result<toml::de::DeTable<'_>, Mistake> {
    let span = node.span();
    match node.into_inner() {
        DeValue::Table(table) => Ok(table),
        other => Err(Mistake::new(
            span,
            format!("expected a table, found {}", other.type_str()),
        )),
    }
}

pub fn list(node: Node<'_>) -> Result<Vec<Node<'_>>, Mistake> {
    let span = node.span();
    match node.into_inner() {
        DeValue::Array(items) => Ok(items.into_iter().collect()),
        other => Err(Mistake::new(
            span,
            format!("expected a list, found {}", other.type_str()),
        )),
    }
}
