//! Whether a restored copy holds what the store did at one moment.

use std::collections::HashSet;

use crate::{Action, Moment, Operation, Value};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Mismatch<'a> {
    /// Acknowledged before the moment, and not there.
    pub missing: Vec<&'a Value>,
    /// Begun after it, and there.
    pub premature: Vec<&'a Value>,
}

/// A write that was under way at the moment may be there or not.
pub fn as_of<'a>(
    operations: &'a [Operation],
    moment: Moment,
    held: &HashSet<&str>,
) -> Mismatch<'a> {
    let mut mismatch = Mismatch::default();
    for operation in operations {
        let Action::Write { value, .. } = &operation.action else {
            continue;
        };
        match held.contains(value.0.as_str()) {
            false if operation.acknowledged() && operation.end < moment => {
                mismatch.missing.push(value)
            }
            true if operation.start > moment => mismatch.premature.push(value),
            _ => {}
        }
    }
    mismatch
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Outcome;

    #[test]
    fn it_finds_a_write_too_few_and_a_write_too_many() {
        let write = |name: &str, start, end, outcome| Operation {
            scheduled: Moment(start),
            start: Moment(start),
            end: Moment(end),
            action: Action::Write {
                value: Value(name.into()),
                book: None,
            },
            outcome,
            error: None,
        };
        let operations = [
            write("before", 1, 2, Outcome::Acknowledged),
            write("unsure", 1, 2, Outcome::Unknown),
            write("during", 4, 6, Outcome::Acknowledged),
            write("after", 7, 8, Outcome::Acknowledged),
        ];
        let counts = |held: &[&str]| {
            let found = as_of(&operations, Moment(5), &held.iter().copied().collect());
            (found.missing.len(), found.premature.len())
        };
        assert_eq!(counts(&["before"]), (0, 0));
        assert_eq!(counts(&["before", "unsure", "during"]), (0, 0));
        assert_eq!(counts(&["during"]), (1, 0));
        assert_eq!(counts(&["before", "after"]), (0, 1));
    }
}
