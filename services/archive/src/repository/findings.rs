//! What is wrong with a place's files. `pgbackrest verify` exits with 0 whatever it finds, and takes
//! a missing segment for the end of one run of WAL and the start of another.

use devral_cluster::{
    Lsn,
    archive::{Place, SEGMENT_BYTES, Segment},
};
use std::{collections::BTreeMap, ops::Range};

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Findings {
    /// The sound segments and their files, by where they start.
    pub sound: BTreeMap<Lsn, (Segment, String)>,
    /// The runs of segments that are missing or damaged.
    pub breaks: Vec<Range<Lsn>>,
    pub damaged_backups: Vec<String>,
}

impl Findings {
    /// `listing` is of the folder `archive`. `log` and `summary` are what the verification printed.
    pub fn new(place: &Place, listing: &str, log: &str, summary: &str) -> Self {
        let mut findings = Self::default();
        let mut files: Vec<(Segment, &str)> = listing.lines().filter_map(segment_in).collect();
        // Of two timelines' files, PostgreSQL replays the later one's.
        files.sort();
        for (segment, file) in files {
            findings
                .sound
                .insert(segment.start, (segment, file.to_owned()));
        }
        (findings.sound).retain(|_, (segment, _)| !log.contains(&format!("/{segment}-")));

        let first: u64 = (place.backups.first()).map_or(u64::MAX, |it| it.start.0 / SEGMENT_BYTES);
        let needed =
            (first..place.archived.lsn.0 / SEGMENT_BYTES).map(|it| Lsn(it * SEGMENT_BYTES));
        for start in needed.filter(|start| !findings.sound.contains_key(start)) {
            let end = Lsn(start.0 + SEGMENT_BYTES);
            match findings.breaks.last_mut().filter(|last| last.end == start) {
                Some(last) => last.end = end,
                None => findings.breaks.push(start..end),
            }
        }
        let labels = place.backups.iter().map(|backup| backup.label.clone());
        findings.damaged_backups = labels
            .filter(|label| !summary.contains(&format!("backup: {label}, status: valid")))
            .collect();
        findings
    }
}

fn segment_in(path: &str) -> Option<(Segment, &str)> {
    let (name, _checksum) = path
        .rsplit('/')
        .next()?
        .strip_suffix(".zst")?
        .split_once('-')?;
    Some((Segment::named(name)?, path))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn findings(present: &[u32], log: &str, status: &str) -> Findings {
        let place: Place = serde_json::from_str(include_str!("../../tests/place-1.json")).unwrap();
        let file =
            |number| format!("devral/17-1/0000000200000000/0000000200000000{number:08X}-c5.zst\n");
        let listing: String = present.iter().map(file).collect();
        let summary = format!(
            "  backup: {}, status: {status}, total",
            place.backups[0].label
        );
        Findings::new(&place, &listing, log, &summary)
    }

    #[test]
    fn a_missing_or_damaged_segment_is_a_break_and_so_is_a_missing_end() {
        let numbers = |found: Findings| {
            let number = |lsn: Lsn| lsn.0 / SEGMENT_BYTES;
            Vec::from_iter(
                found
                    .breaks
                    .iter()
                    .map(|it| number(it.start)..number(it.end)),
            )
        };
        assert_eq!(numbers(findings(&[8, 9, 10, 11, 12], "", "valid")), []);
        let log = "INFO: invalid checksum '17-1/0000000200000000/00000002000000000000000A-c5.zst'";
        assert_eq!(
            numbers(findings(&[8, 10, 11], log, "valid")),
            [9..11, 12..13]
        );
    }

    #[test]
    fn a_backup_is_damaged_unless_it_is_called_valid() {
        assert!(findings(&[], "", "valid").damaged_backups.is_empty());
        for status in ["invalid", "manifest missing"] {
            assert_eq!(findings(&[], "", status).damaged_backups.len(), 1);
        }
    }
}
