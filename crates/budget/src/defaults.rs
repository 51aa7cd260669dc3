//! The table of known defaults, `defaults.toml`.

use std::sync::LazyLock;

use serde::Deserialize;

use crate::compose::{Service, flag_values, runs};
use crate::note::Remark;
use crate::number::{ASSUMED, ASSUMED_IF};
use crate::settings::App;
use crate::spellings::folded;
use crate::{Number, Source};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Table {
    no_clients: Vec<String>,
    known: Vec<Known>,
}

/// A row. The file says what each field means.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Known {
    name: String,
    images: Vec<String>,
    runs: Vec<String>,
    markers: Vec<String>,
    pub pool: Option<u64>,
    pub pool_settings: Vec<String>,
    pub extra: Option<u64>,
    pub processes: Option<u64>,
    pub process_settings: Vec<String>,
    pub opens_more: bool,
    hint: Option<String>,
    source: String,
    #[serde(skip)]
    shown: String,
}

static TABLE: LazyLock<Table> = LazyLock::new(|| {
    let mut table: Table =
        toml::from_str(include_str!("defaults.toml")).expect("the table is tested");
    for row in &mut table.known {
        row.shown = match row.is_image() {
            false => format!("{ASSUMED_IF} {}'s default holds", row.name),
            true => format!("{ASSUMED}: {}", row.name),
        };
    }
    table
});

pub fn is_no_client(service: &Service) -> bool {
    service.is_one_of(&TABLE.no_clients)
}

/// The first row that fits.
pub fn of(app: &App) -> Option<&'static Known> {
    TABLE.known.iter().find(|row| {
        let running = row.runs.iter().any(|program| runs(&app.words, program));
        let marked = |marker: &String| {
            let marker = folded(marker);
            app.settings
                .iter()
                .any(|setting| setting.name.folded.starts_with(&marker))
        };
        match row.is_image() {
            true => app.service.is_one_of(&row.images) && (running || row.runs.is_empty()),
            false => running || row.markers.iter().any(marked),
        }
    })
}

impl Known {
    /// An image's row describes the whole program. A framework's does not.
    pub fn is_image(&self) -> bool {
        !self.images.is_empty()
    }

    pub fn assume(&'static self, value: u64) -> Number {
        Number::new(value, Source::Derived(&self.shown))
    }

    pub fn citation(&self) -> Remark {
        Remark::Assumed {
            name: self.name.clone(),
            source: self.source.clone(),
        }
    }

    pub fn hint(&self) -> Option<Remark> {
        self.hint.as_deref().map(Remark::hint)
    }
}

/// The first of a row's settings or flags that is given. The inner `None`: it is no number.
pub fn stated(app: &App, names: &[String]) -> Option<Option<Number>> {
    names.iter().find_map(|name| {
        if name.starts_with('-') {
            let text = flag_values(&app.words, name)
                .filter(|text| {
                    text.starts_with(|first: char| first == '$' || first.is_ascii_digit())
                })
                .last()?;
            return Some(app.number(text, &Source::parameter("command", name)));
        }
        app.get(name)
            .map(|setting| app.number(&setting.value, &setting.source))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_row_can_match_says_something_and_has_a_source() {
        for row in &TABLE.known {
            let name = &row.name;
            assert!(
                !name.is_empty() && row.source.starts_with("https://"),
                "{name}"
            );
            assert!(
                row.is_image() || !row.markers.is_empty() || !row.runs.is_empty(),
                "{name}"
            );
            assert!(
                row.pool.is_some_and(|size| size > 0) || row.hint.is_some(),
                "{name}"
            );
        }
    }
}
