//! Reads figures from a page in Prometheus's text format.

use super::file::{Combine, Unit};

/// The values of every series of this name that has all these labels.
pub fn series(page: &str, name: &str, labels: &[(&String, String)]) -> Vec<f64> {
    let value = |line: &str| {
        let rest = line.strip_prefix(name)?;
        let (present, rest) = match rest.strip_prefix('{') {
            Some(rest) => rest.rsplit_once('}')?,
            None => ("", rest.strip_prefix(' ')?),
        };
        let present = format!(",{present}");
        let has = |(key, value): &(&String, String)| present.contains(&format!(",{key}={value:?}"));
        let value = rest.split_whitespace().next()?.parse().ok();
        value.filter(|_| labels.iter().all(has))
    };
    page.lines().filter_map(value).collect()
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
