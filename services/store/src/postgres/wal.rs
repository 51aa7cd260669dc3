//! The files in `pg_wal`.

use crate::files::{self, PG_WAL};
use anyhow::Context;
use devral_cluster::{
    Fork, Lsn, Term, Timeline,
    archive::{SEGMENT_BYTES as SEGMENT, Segment},
};
use std::{
    fs::{self, File},
    os::unix::fs::FileExt,
};

pub const SEGMENT_MEGABYTES: u64 = SEGMENT >> 20;
const PAGE: u64 = 8192;

const DIVERGED: &str = "/var/lib/devral/diverged";
const DIVERGED_SETS: usize = 3;
const DIVERGED_SEGMENTS: usize = 16;

/// The segments, by where they start and then by timeline.
fn segments() -> anyhow::Result<Vec<(Lsn, String)>> {
    let named = files::names(PG_WAL)?
        .into_iter()
        .filter_map(|name| Some((Segment::named(&name)?.start, name)));
    let mut segments: Vec<(Lsn, String)> = named.collect();
    segments.sort();
    Ok(segments)
}

/// What the segments take. A node with no data has none.
pub fn bytes() -> u64 {
    segments().map_or(0, |segments| segments.len() as u64 * SEGMENT)
}

pub fn oldest() -> anyhow::Result<Lsn> {
    Ok(segments()?.first().map_or(Lsn(0), |(start, _)| *start))
}

/// What the newest history file says, if there is one.
pub fn newest_fork() -> anyhow::Result<Option<Fork>> {
    let number = |name: &String| u32::from_str_radix(name.strip_suffix(".history")?, 16).ok();
    let read = |number: u32| {
        let path: String = history_path(Timeline(number));
        parse_fork(Timeline(number), &fs::read_to_string(&path)?)
            .with_context(|| format!("cannot make sense of {path}"))
    };
    files::names(PG_WAL)?
        .iter()
        .filter_map(number)
        .max()
        .map(read)
        .transpose()
}

fn history_path(timeline: Timeline) -> String {
    format!("{PG_WAL}/{:08X}.history", timeline.0)
}

pub fn forget(timeline: Timeline) -> anyhow::Result<()> {
    fs::remove_file(history_path(timeline))?;
    Ok(devral_durable::sync_name(history_path(timeline))?)
}

fn parse_fork(timeline: Timeline, history: &str) -> Option<Fork> {
    let mut fields = history.trim_end().lines().last()?.split('\t');
    Some(Fork {
        parent: Timeline(fields.next()?.parse().ok()?),
        timeline,
        at: fields.next()?.parse().ok()?,
    })
}

/// The bytes of page header that start at `at`.
fn header_at(at: u64) -> u64 {
    match (at % SEGMENT, at % PAGE) {
        (0, _) => 40,
        (_, 0) => 24,
        _ => 0,
    }
}

/// The room for records between two positions.
fn room(from: u64, to: u64) -> u64 {
    let headers = (from.next_multiple_of(PAGE)..to)
        .step_by(PAGE as usize)
        .map(header_at);
    (to - from).saturating_sub(headers.sum())
}

/// Whether a whole record lies after `replayed`. A receiver can stop in the middle of one, and
/// then replay has ended although it is short of `received`.
pub fn holds_whole_record(replayed: Lsn, received: Lsn) -> anyhow::Result<bool> {
    const SMALLEST_RECORD: u64 = 24;
    let room: u64 = room(replayed.0, received.0.min(replayed.0 + (2 << 30)));
    if room < SMALLEST_RECORD {
        return Ok(false);
    }
    let at: u64 = replayed.0 + header_at(replayed.0);
    let (_, name) = (segments()?
        .into_iter()
        .rfind(|(start, _)| start.0 == at - at % SEGMENT))
    .with_context(|| format!("no WAL segment holds {replayed}"))?;
    let mut length: [u8; 4] = [0; 4];
    File::open(format!("{PG_WAL}/{name}"))?.read_exact_at(&mut length, at % SEGMENT)?;
    Ok((SMALLEST_RECORD..=room).contains(&u32::from_ne_bytes(length).into()))
}

/// Copies the WAL that a rebuild for `term` will drop, for `pg_waldump`. It holds no acknowledged
/// write, unless the cluster ran in an unsafe mode or was recovered.
pub async fn keep_aside(term: Term, from: Lsn, to: Lsn) -> anyhow::Result<()> {
    let folder: String = format!("{DIVERGED}/term-{:010}", term.0);
    fs::create_dir_all(&folder)?;
    for old in files::names(DIVERGED)?.iter().rev().skip(DIVERGED_SETS) {
        files::remove(format!("{DIVERGED}/{old}")).await?;
    }
    let dropped = segments()?
        .into_iter()
        .filter(|(start, _)| start.0 + SEGMENT > from.0 && *start <= to);
    for (_, name) in dropped.take(DIVERGED_SEGMENTS) {
        tokio::fs::copy(format!("{PG_WAL}/{name}"), format!("{folder}/{name}")).await?;
    }
    Ok(())
}

/// Erases the WAL after `end`.
pub fn cut(end: Lsn) -> anyhow::Result<()> {
    for (start, name) in segments()?
        .into_iter()
        .filter(|(start, _)| start.0 + SEGMENT > end.0)
    {
        let path: String = format!("{PG_WAL}/{name}");
        if start >= end {
            fs::remove_file(path)?;
        } else {
            let file: File = File::options().write(true).open(path)?;
            file.set_len(end.0 - start.0)?;
            file.set_len(SEGMENT)?;
            file.sync_all()?;
        }
    }
    Ok(File::open(PG_WAL)?.sync_all()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_last_line_of_a_history_is_the_fork() {
        let history = "1\t0/1900000\tno recovery target specified\n\n3\t0/2A00F58\tno recovery target specified\n";
        let fork = Fork {
            parent: Timeline(3),
            timeline: Timeline(5),
            at: Lsn(0x2A0_0F58),
        };
        assert_eq!(parse_fork(Timeline(5), history), Some(fork));
    }

    #[test]
    fn page_headers_are_no_room_for_records() {
        assert_eq!(room(100, PAGE), PAGE - 100);
        assert_eq!(room(PAGE - 8, 2 * PAGE), 8 + PAGE - 24);
        assert_eq!(room(SEGMENT, SEGMENT + 100), 60);
    }
}
