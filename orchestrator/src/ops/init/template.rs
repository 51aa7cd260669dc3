//! Renders the user's compose.yaml, with the comments and anchors of the stack's own.

use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{Environment, Error, ErrorKind, UndefinedBehavior};
use serde_json::{Value, json};

use super::SOURCES;
use super::app::App;
use crate::stack;

const TEMPLATE: &str = include_str!("compose.yaml.jinja");

/// Nothing is escaped, so `app` must have been validated.
pub fn render(app: Option<&App>) -> Result<String> {
    let app = app.map(|app| {
        json!({
            "image": app.image,
            "port": app.port,
            "ready_path": app.ready_path,
            "pool": app.pool.as_ref().map(|pool| pool.size),
            "pool_variable": app.pool.as_ref().and_then(|pool| pool.variable.as_ref()),
        })
    });
    fill(TEMPLATE, json!({ "sources": SOURCES, "app": app }))
}

/// Renders a template that takes parts of the stack's own compose.yaml, and of its archive's overlay.
pub fn fill(template: &str, values: Value) -> Result<String> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).build()?);
    environment.set_undefined_behavior(UndefinedBehavior::Strict);
    let files: Vec<stack::File> = stack::files()?;
    for (function, name) in [
        ("between", "compose.yaml"),
        ("of_archive", "compose/archive.yaml"),
    ] {
        let file = files.iter().find(|file| file.name == Path::new(name));
        let yaml: String =
            String::from_utf8(file.context("this binary has no stack")?.contents.clone())?;
        environment.add_function(
            function,
            move |after: Option<String>, before: Option<String>| {
                between(&yaml, after.as_deref(), before.as_deref())
            },
        );
    }
    Ok(environment.render_str(template, Serde(values))?)
}

/// The lines between two entries. With no `after` they start below the file's heading.
fn between(yaml: &str, after: Option<&str>, before: Option<&str>) -> Result<String, Error> {
    let lines: Vec<&str> = yaml.lines().skip_while(|line| !has_content(line)).collect();
    let start = after.map_or(Some(0), |path| Some(entry(&lines, path)?.end));
    let end = before.map_or(Some(lines.len()), |path| Some(entry(&lines, path)?.start));
    let found = start
        .zip(end)
        .and_then(|(start, end)| lines.get(start..end));
    found.map(|lines| lines.join("\n")).ok_or_else(|| {
        let detail = format!("the stack in this binary has no {after:?} followed by {before:?}");
        Error::new(ErrorKind::InvalidOperation, detail)
    })
}

/// The lines of the entry at a path such as `services.gate`, in block style with two spaces a level.
fn entry(lines: &[&str], path: &str) -> Option<Range<usize>> {
    let mut keys = path.split('.').enumerate();
    keys.try_fold(0..lines.len(), |mut parent, (depth, key)| {
        let indent = "  ".repeat(depth);
        let (head, inside) = (format!("{indent}{key}:"), format!("{indent} "));
        let start = parent.find(|at| lines[*at].starts_with(&head))?;
        let last = parent
            .filter(|at| has_content(lines[*at]))
            .take_while(|at| lines[*at].starts_with(&inside))
            .last();
        Some(start..last.unwrap_or(start) + 1)
    })
}

fn has_content(line: &str) -> bool {
    !matches!(line.trim_start().chars().next(), None | Some('#'))
}

#[cfg(test)]
mod tests {
    use super::*;

    const YAML: &str = "# Heading\n\na:\n  x: 1\n\n  y:\n    x: 2\n\n# Of b\nb:\n  xx: 3\n  x: 4\n";

    #[test]
    fn an_entry_is_found_by_its_whole_path_and_leaves_the_next_ones_comment() {
        for (after, before, lines) in [
            (None, Some("a.y.x"), "a:\n  x: 1\n\n  y:"),
            (Some("a"), Some("b.x"), "\n# Of b\nb:\n  xx: 3"),
            (Some("b.xx"), None, "  x: 4"),
        ] {
            assert_eq!(between(YAML, after, before).unwrap(), lines);
        }
    }

    #[test]
    fn an_entry_that_is_missing_or_out_of_order_is_an_error() {
        assert!(between(YAML, Some("a.xx"), None).is_err());
        assert!(between(YAML, Some("b"), Some("a")).is_err());
    }
}
