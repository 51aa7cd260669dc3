//! Lays a case over the rest of its file, and fills in its parameters.

use std::collections::BTreeMap;

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use super::mistake::{Mistake, Node};
use super::text::{Piece, pieces};

/// Parameters may use each other. This much inserted text ends a cycle, or an explosion.
const MOST_INSERTED_BYTES: usize = 4 << 20;
const MOST_NESTING: usize = 16;

/// Tables merge key by key. Anything else, lists included, is replaced.
pub fn overlay<'a>(base: &mut DeTable<'a>, over: DeTable<'a>) {
    for (key, value) in over {
        match (base.get_mut(&key).map(Spanned::get_mut), value.get_ref()) {
            (Some(DeValue::Table(base)), DeValue::Table(over)) => overlay(base, over.clone()),
            _ => drop(base.insert(key, value)),
        }
    }
}

pub struct Parameters<'a> {
    values: BTreeMap<String, Node<'a>>,
    inserted: usize,
}

impl<'a> Parameters<'a> {
    /// `settings` come from the command line, and replace the parameters of those names.
    pub fn new(declared: DeTable<'a>, settings: &'a [(String, String)]) -> Self {
        let mut values: BTreeMap<_, _> = declared
            .into_iter()
            .map(|(key, value)| (key.into_inner().into_owned(), value))
            .collect();
        for (name, text) in settings {
            if let Some(node) = values.get_mut(name) {
                *node.get_mut() = match DeValue::parse(text) {
                    Ok(value) if !node.get_ref().is_str() => value.into_inner(),
                    _ => DeValue::String(text.into()),
                };
            }
        }
        Parameters {
            values,
            inserted: 0,
        }
    }

    pub fn names(&self) -> impl Iterator<Item = &String> {
        self.values.keys()
    }

    /// A string that is one `${name}` becomes the parameter, whatever its type. Names that are no
    /// parameters stay, for the steps to fill in.
    pub fn fill(&mut self, node: &mut Node<'a>, depth: usize) -> Result<(), Mistake> {
        let span = node.span();
        if depth > 0 {
            self.inserted += node.get_ref().as_str().map_or(0, str::len) + 16;
        }
        if depth > MOST_NESTING || self.inserted > MOST_INSERTED_BYTES {
            let message = "these parameters refer to themselves, or grow past 4 MB";
            return Err(Mistake::new(span, message));
        }
        match node.get_mut() {
            DeValue::Table(table) => table
                .iter_mut()
                .try_for_each(|(_, value)| self.fill(value, depth)),
            DeValue::Array(items) => items.iter_mut().try_for_each(|item| self.fill(item, depth)),
            DeValue::String(text) => {
                let whole = text.strip_prefix("${").and_then(|t| t.strip_suffix('}'));
                match self.lookup(whole.unwrap_or_default(), depth)? {
                    Some(value) => *node = value,
                    None => *text = self.interpolate(text, span, depth)?.into(),
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn lookup(&mut self, name: &str, depth: usize) -> Result<Option<Node<'a>>, Mistake> {
        let Some(mut value) = self.values.get(name).cloned() else {
            return Ok(None);
        };
        self.fill(&mut value, depth + 1)?;
        Ok(Some(value))
    }

    fn interpolate(
        &mut self,
        text: &str,
        span: std::ops::Range<usize>,
        depth: usize,
    ) -> Result<String, Mistake> {
        let mut result = String::new();
        for piece in pieces(text) {
            result += &match piece {
                Piece::Literal(literal) => literal.to_owned(),
                Piece::Escape => "$${".to_owned(),
                Piece::Name(name) => match self.lookup(name, depth)?.map(Spanned::into_inner) {
                    None => format!("${{{name}}}"),
                    Some(DeValue::String(text)) => text.into_owned(),
                    Some(DeValue::Integer(number)) => number.to_string(),
                    Some(DeValue::Float(number)) => number.to_string(),
                    Some(DeValue::Boolean(truth)) => truth.to_string(),
                    Some(_) => {
                        let message =
                            format!("`{name}` is not a single value: it must stand alone");
                        return Err(Mistake::new(span, message));
                    }
                },
            };
        }
        Ok(result)
    }
}
