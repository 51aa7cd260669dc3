//! A file of WAL, and its name.

use crate::{Lineage, Lsn, Timeline};
use serde::{Deserialize, Serialize};
use std::fmt;

/// A promotion copies the last segment and each standby fetches it again, so small ones are quick.
pub const SEGMENT_BYTES: u64 = 4 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Segment {
    pub start: Lsn,
    pub timeline: Timeline,
}

impl Segment {
    /// The one file that holds all of a lineage's WAL from `start` up to `end`. A new timeline's
    /// first file begins with a copy of its parent's last, so that is the file of the last byte.
    pub fn holding(lineage: &Lineage, start: Lsn, end: Lsn) -> Self {
        Self {
            start,
            timeline: lineage.timeline_at(end),
        }
    }

    pub fn at(timeline: Timeline, lsn: Lsn) -> Self {
        let start = Lsn(lsn.0 - lsn.0 % SEGMENT_BYTES);
        Self { start, timeline }
    }

    pub fn named(name: &str) -> Option<Self> {
        let part = |at: usize| u32::from_str_radix(name.get(at..at + 8)?, 16).ok();
        (name.len() == 24).then_some(Self {
            start: Lsn((u64::from(part(8)?) << 32) + u64::from(part(16)?) * SEGMENT_BYTES),
            timeline: Timeline(part(0)?),
        })
    }

    pub fn end(self) -> Lsn {
        Lsn(self.start.0 + SEGMENT_BYTES)
    }
}

impl fmt::Display for Segment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (high, low): (u64, u64) = (self.start.0 >> 32, self.start.0 & 0xFFFF_FFFF);
        let timeline: u32 = self.timeline.0;
        write!(f, "{timeline:08X}{high:08X}{:08X}", low / SEGMENT_BYTES)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_gives_the_timeline_and_the_start() {
        let segment = Segment::named("0000001A00000002000003FF").unwrap();
        assert_eq!(segment.timeline, Timeline(26));
        assert_eq!(segment.end(), Lsn(3 << 32));
        assert_eq!(segment.to_string(), "0000001A00000002000003FF");
        assert_eq!(Segment::named("00000007.history"), None);
        assert_eq!(Segment::named("000000070000000200000003.partial"), None);
    }
}
