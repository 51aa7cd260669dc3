//! Help with a mistyped name.

/// The known name that `given` most likely meant.
pub fn closest<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    known
        .into_iter()
        .map(|name| (strsim::jaro_winkler(given, name), name))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, name)| name)
}

/// "did you mean X?" where one name is close, and otherwise the whole list.
pub fn hint<'a>(given: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    let known: Vec<_> = known.into_iter().collect();
    match closest(given, known.iter().copied()) {
        Some(name) => format!("did you mean {name}?"),
        None if known.is_empty() => "there are none".to_owned(),
        None => format!("choose from {}", known.join(", ")),
    }
}

#[cfg(test)]
mod tests {
    use super::hint;

    #[test]
    fn a_near_miss_gets_one_name_and_a_far_one_the_list() {
        assert_eq!(
            hint("replicas", ["gate", "replica"]),
            "did you mean replica?"
        );
        assert_eq!(
            hint("web", ["gate", "replica"]),
            "choose from gate, replica"
        );
    }
}
