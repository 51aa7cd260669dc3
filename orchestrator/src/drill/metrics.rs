//! Reads figures from a page in Prometheus's text format.

use super::file::{Combine, Unit};

pub struct Series<'a> {
    /// What stands between the braces.
    labels: &'a str,
    pub value: f64,
}

impl<'a> Series<'a> {
    /// For labels whose values have no comma and no escape.
    pub fn label(&self, key: &str) -> Option<&'a str> {
        let value = |pair: &'a str| {
            pair.strip_prefix(key)?
                .strip_prefix("=\"")?
                .strip_suffix('"')
        };
        self.labels.split(',').find_map(value)
    }
}

/// Every series of this name.
pub fn labelled<'a>(page: &'a str, name: &str) -> impl Iterator<Item = Series<'a>> {
    page.lines().filter_map(move |line| {
        let rest: &str = line.strip_prefix(name)?;
        let (labels, rest) = match rest.strip_prefix('{') {
            Some(rest) => rest.rsplit_once('}')?,
            None => ("", rest.strip_prefix(' ')?),
        };
        let value: f64 = rest.split_whitespace().next()?.parse().ok()?;
        Some(Series { labels, value })
    })
}

/// The values of every series of this name that has all these labels.
pub fn series(page: &str, name: &str, labels: &[(&String, String)]) -> Vec<f64> {
    let has_all = |series: &Series| {
        let present: String = format!(",{}", series.labels);
        (labels.iter()).all(|(key, value)| present.contains(&format!(",{key}={value:?}")))
    };
    let found = labelled(page, name).filter(has_all);
    found.map(|series| series.value).collect()
}

/// One text from the figures of several containers.
pub fn combine(figures: &[f64], how: Combine, unit: Option<Unit>) -> String {
    let show = |figure: f64| match unit {
        Some(Unit::Megabytes) => format!("{:.1} MB", figure / 1e6),
        Some(Unit::Milliseconds) => format!("{:.0} ms", figure * 1e3),
        None => figure.to_string(),
    };
    let (count, sum) = (
        figures.len(),
        figures.iter().fold(0.0, |sum, one| sum + one),
    );
    match how {
        Combine::Sum => show(sum),
        Combine::Max => show(figures.iter().copied().fold(f64::MIN, f64::max)),
        Combine::Each => format!("{count} x {}", show(sum / count as f64)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const PAGE: &str = "# HELP open Open.\nopen 3\nopen_peak 17\n\
                        bytes{process=\"etcd\"} 2e7\nbytes{node=\"a\",process=\"manager\"} 4000000\n";

    #[test]
    fn a_name_matches_whole_and_labels_narrow_it() {
        assert_eq!(series(PAGE, "open", &[]), [3.0]);
        assert_eq!(series(PAGE, "bytes", &[]), [2e7, 4e6]);
        let manager = [(&"process".to_owned(), "manager".to_owned())];
        assert_eq!(series(PAGE, "bytes", &manager), [4e6]);
        assert!(series(PAGE, "ope", &[]).is_empty());
    }

    #[test]
    fn each_shows_the_count_times_the_mean() {
        let text = combine(&[3e6, 5e6], Combine::Each, Some(Unit::Megabytes));
        assert_eq!(text, "2 x 4.0 MB");
    }
}
