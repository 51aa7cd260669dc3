//! Reads the headers of a segment's records.

use anyhow::ensure;
use devral_cluster::{
    Lsn,
    archive::{Reach, SEGMENT_BYTES, Segment, Timestamp},
};
use std::collections::BTreeSet;

const PAGE: usize = 8192;
const FIRST_PAGE_HEADER: usize = 40;
const PAGE_HEADER: usize = 24;
const RECORD_HEADER: usize = 24;

/// Resource managers, which are the kinds of records.
const XLOG: u8 = 0;
const TRANSACTION: u8 = 1;
const STANDBY: u8 = 8;
const MESSAGE: u8 = 21;
const SWITCH: u8 = 0x40;
const COMMIT: u8 = 0x00;
/// The length of the empty message that the manager's own commits hold.
const OWN_MESSAGE: usize = 57;
/// PostgreSQL counts from 2000.
const EPOCH: u64 = 946_684_800_000_000;

#[derive(Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub reach: Option<Reach>,
    /// There may be more in it than the manager's heartbeats and PostgreSQL's checkpoints.
    pub has_work: bool,
    /// Where a switch to the next segment ends it.
    switched_at: Option<usize>,
    /// Where its pages stop being its own.
    own_bytes: usize,
}

/// Checks a whole segment, and gives it the bytes that it has on every node: past a switch, a
/// standby's file can still hold an older segment.
pub fn settle(segment: Segment, bytes: &mut [u8]) -> anyhow::Result<Contents> {
    let contents: Contents = read(segment, bytes);
    ensure!(
        bytes.len() as u64 == SEGMENT_BYTES
            && (contents.switched_at.is_some() || contents.own_bytes == bytes.len()),
        "its {segment} is not whole"
    );
    if let Some(end) = contents.switched_at {
        bytes[end..].fill(0);
    }
    Ok(contents)
}

/// `bytes` may be only the start of the segment.
pub fn read(segment: Segment, bytes: &[u8]) -> Contents {
    let (mut stream, mut contents): (Vec<u8>, Contents) = Default::default();
    for page in bytes.chunks(PAGE) {
        let at: usize = contents.own_bytes;
        let header: usize = [PAGE_HEADER, FIRST_PAGE_HEADER][usize::from(at == 0)];
        if page.len() < header || number::<8>(page, 8) != Some(segment.start.0 + at as u64) {
            break;
        }
        stream.extend_from_slice(&page[header..]);
        contents.own_bytes += page.len();
    }
    // The rest of a record that began in the segment before.
    let rest: usize = number::<4>(bytes, 16).unwrap_or(0) as usize;
    let mut at: usize = rest.next_multiple_of(8);
    contents.has_work = rest > 0;
    if (1..RECORD_HEADER).contains(&rest) && number::<4>(&stream, at) == Some(0) {
        contents.switched_at = Some(offset(at));
    }
    let mut own: BTreeSet<Option<u64>> = BTreeSet::new();
    while let Some(record) = record_at(&stream, at) {
        let (xid, kind, operation) = (number::<4>(record, 4), record[17], record[16] & 0x70);
        match kind {
            XLOG if record[16] & 0xF0 == SWITCH => {
                contents.switched_at = Some(offset(at + record.len() - 1) + 1);
                break;
            }
            XLOG | STANDBY => {}
            MESSAGE if record.len() == OWN_MESSAGE => drop(own.insert(xid)),
            TRANSACTION => contents.has_work |= !own.contains(&xid),
            _ => contents.has_work = true,
        }
        if let Some(time) =
            commit_time(record).filter(|_| (kind, operation) == (TRANSACTION, COMMIT))
        {
            contents.reach = Some(Reach {
                time: contents.reach.map_or(time, |before| before.time.max(time)),
                lsn: Lsn(segment.start.0 + offset(at) as u64),
                timeline: segment.timeline,
            });
        }
        at += record.len().next_multiple_of(8);
    }
    contents
}

fn record_at(stream: &[u8], at: usize) -> Option<&[u8]> {
    let length: usize = number::<4>(stream, at)? as usize;
    stream
        .get(at..at + length)
        .filter(|_| length >= RECORD_HEADER)
}

/// A commit's data starts with its time, after at most an origin, a parent and the data's length.
fn commit_time(record: &[u8]) -> Option<Timestamp> {
    let mut at: usize = RECORD_HEADER;
    loop {
        match record.get(at)? {
            252 => at += 5,
            253 => at += 3,
            254 => break at += 5,
            255 => break at += 2,
            _ => return None,
        }
    }
    Some(Timestamp(number::<8>(record, at)?.checked_add(EPOCH)?))
}

/// Where a byte of the records is in the file.
fn offset(in_stream: usize) -> usize {
    let as_if_alike: usize = in_stream + FIRST_PAGE_HEADER - PAGE_HEADER;
    as_if_alike + (as_if_alike / (PAGE - PAGE_HEADER) + 1) * PAGE_HEADER
}

/// WAL has its processor's byte order. The images are built only for little-endian ones.
fn number<const BYTES: usize>(bytes: &[u8], at: usize) -> Option<u64> {
    let mut wide: [u8; 8] = [0; 8];
    wide[..BYTES].copy_from_slice(bytes.get(at..at + BYTES)?);
    Some(u64::from_le_bytes(wide))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The start of a segment that PostgreSQL 17 wrote: two heartbeats, then two long rows, then a
    /// switch. The positions and times are those that `pg_waldump` shows.
    const START: &[u8] = include_bytes!("../tests/segment-start.bin");

    fn segment() -> Segment {
        Segment::named("000000010000000000000004").unwrap()
    }

    #[test]
    fn heartbeats_are_no_work_and_the_last_commit_is_the_reach() {
        assert!(!read(segment(), &START[..0xF8]).has_work);
        let contents = read(segment(), START);
        let reach = contents.reach.unwrap();
        assert!(contents.has_work);
        assert_eq!(reach.lsn.to_string(), "0/1004928");
        assert_eq!(reach.time.to_string(), "2027-01-01T01:58:12.462958Z");
    }

    #[test]
    fn whatever_follows_a_switch_settles_to_the_same_bytes() {
        let filled = |filler: u8| {
            let mut bytes = START.to_vec();
            bytes.resize(SEGMENT_BYTES as usize, filler);
            bytes
        };
        let mut recycled = filled(7);
        settle(segment(), &mut recycled).unwrap();
        assert!(recycled == filled(0));
    }

    #[test]
    fn a_segment_that_breaks_off_or_is_another_is_refused() {
        let mut cut = START[..PAGE].to_vec();
        cut.resize(SEGMENT_BYTES as usize, 0);
        assert!(settle(segment(), &mut cut).is_err());
        let mut whole = START.to_vec();
        whole.resize(SEGMENT_BYTES as usize, 0);
        let other = Segment::named("000000010000000000000099").unwrap();
        assert!(settle(other, &mut whole).is_err());
    }

    #[test]
    fn a_switch_may_straddle_two_segments() {
        let mut bytes = vec![7; SEGMENT_BYTES as usize];
        bytes[..PAGE].fill(0);
        bytes[..FIRST_PAGE_HEADER].copy_from_slice(&START[..FIRST_PAGE_HEADER]);
        bytes[16] = 8;
        settle(segment(), &mut bytes).unwrap();
        assert!(bytes[PAGE..].iter().all(|&byte| byte == 0));
    }
}
