//! Times as people type them, and as they are shown.

use std::time::SystemTime;

use anyhow::{Context, Result, bail, ensure};
use devral_cluster::archive::Timestamp;
use devral_cluster::archive::span::Target;
use jiff::fmt::temporal::Pieces;
use jiff::tz::TimeZone;
use jiff::{Span, Zoned};

const FORMS: &str = "write latest, \"5m ago\", 14:30, \"yesterday 9:05pm\", \
    \"2027-01-31 14:30:05\" or 2027-01-31T14:30:05Z, with a zone such as +01:00 or Europe/Paris if you like";

#[derive(Debug, PartialEq)]
pub struct When {
    pub target: Target,
    /// The zone that it was read in, if the text named none and needed one.
    pub assumed: Option<String>,
}

/// `now` is in this machine's zone.
pub fn read(text: &str, now: &Zoned) -> Result<When> {
    let words = text
        .split_whitespace()
        .filter(|word| !word.eq_ignore_ascii_case("at"));
    let words: Vec<&str> = words.collect();
    let lower: String = words.join(" ").to_lowercase();
    let (time, is_assumed): (jiff::Timestamp, bool) = match lower.as_str() {
        "latest" | "now" => {
            return Ok(When {
                target: Target::Latest,
                assumed: None,
            });
        }
        _ => match (lower.strip_suffix("ago"), lower.strip_prefix('@')) {
            (Some(span), _) => ago(span.trim(), now).map(|time| (time, false)),
            (_, Some(seconds)) => (format!("{seconds}s").parse().ok())
                .and_then(|since| jiff::Timestamp::from_duration(since).ok())
                .map(|time| (time, false)),
            _ => on_the_clock(&words, now)?,
        }
        .with_context(|| format!("{text:?} is not a time; {FORMS}"))?,
    };
    let zone: &str = now.time_zone().iana_name().unwrap_or("this machine's");
    let target = Timestamp::from(SystemTime::from(time));
    if time > now.timestamp() {
        let read_in: String = if is_assumed {
            format!(", read in the zone {zone},")
        } else {
            String::new()
        };
        bail!(
            "{text:?}{read_in} is in the future; add the day or the zone that you mean, or write latest"
        );
    }
    Ok(When {
        target: Target::Time(target),
        assumed: is_assumed.then(|| zone.to_owned()),
    })
}

fn ago(span: &str, now: &Zoned) -> Option<jiff::Timestamp> {
    let span: String = match span.split_once(' ') {
        Some(("a" | "an" | "one", unit)) => format!("1 {unit}"),
        _ => span.replace(" and ", " "),
    };
    let span: Span = span
        .parse()
        .ok()
        .filter(|span: &Span| !span.is_negative())?;
    Some(now.checked_sub(span).ok()?.timestamp())
}

/// Also says whether the zone was assumed.
fn on_the_clock(words: &[&str], now: &Zoned) -> Result<Option<(jiff::Timestamp, bool)>> {
    let is_zone = |word: &str| {
        word.starts_with(char::is_alphabetic)
            && !["am", "pm"].contains(&word.to_lowercase().as_str())
    };
    let (name, words): (Option<&str>, &[&str]) = match words {
        [rest @ .., last] if !rest.is_empty() && is_zone(last) => (Some(last), rest),
        _ => (None, words),
    };
    // The database has a few abbreviations, as zones that change to summer time. One is a fixed offset.
    let named: Option<TimeZone> = match name.map(str::to_uppercase).as_deref() {
        Some("Z" | "UTC" | "GMT") => Some(TimeZone::UTC),
        Some(name) if name.contains('/') => Some(
            TimeZone::get(name)
                .ok()
                .with_context(|| format!("there is no zone {name}; {FORMS}"))?,
        ),
        _ => None,
    };
    let zone: &TimeZone = named.as_ref().unwrap_or(now.time_zone());
    let Some(text) = in_iso(words, &now.with_time_zone(zone.clone())) else {
        return Ok(None);
    };
    let Ok(pieces) = Pieces::parse(&text) else {
        return Ok(None);
    };
    let clock = pieces.date().to_datetime(pieces.time().unwrap_or_default());
    if let Some(offset) = pieces.to_numeric_offset() {
        return Ok(Some((offset.to_timestamp(clock)?, false)));
    }
    let both = [
        zone.to_ambiguous_zoned(clock).earlier()?,
        zone.to_ambiguous_zoned(clock).later()?,
    ];
    if let Some(name) = name.filter(|_| named.is_none()) {
        let fits = |time: &&Zoned| time.strftime("%Z").to_string().eq_ignore_ascii_case(name);
        let time = both.iter().find(fits);
        let time = time.with_context(|| format!("{name} is not this machine's zone; {FORMS}"))?;
        return Ok(Some((time.timestamp(), false)));
    }
    ensure!(
        both[0] == both[1],
        "the clocks were changed around {clock}, so add an offset: {} or {}",
        both[0].strftime("%:z"),
        both[1].strftime("%:z")
    );
    Ok(Some((both[0].timestamp(), named.is_none())))
}

/// A day, a time of day or both, as ISO 8601 has them.
fn in_iso(words: &[&str], now: &Zoned) -> Option<String> {
    let (first, rest) = words.split_first()?;
    let is_date: bool = first
        .get(..4)
        .is_some_and(|year| year.parse::<u16>().is_ok());
    let (day, time): (String, String) = match first.to_lowercase().as_str() {
        "today" => (now.date().to_string(), rest.concat()),
        "yesterday" => (now.date().yesterday().ok()?.to_string(), rest.concat()),
        _ if is_date => (first.replace('/', "-"), rest.concat()),
        _ => (now.date().to_string(), words.concat()),
    };
    let time: String = time.to_lowercase();
    let half: Option<u8> =
        (time.ends_with("am").then_some(0)).or(time.ends_with("pm").then_some(12));
    let time: &str = &time[..time.len() - half.map_or(0, |_| 2)];
    let (hour, after): (&str, &str) = time.split_at(time.find(':').unwrap_or(time.len()));
    match (hour.parse::<u8>(), half) {
        _ if time.is_empty() => Some(day),
        (Ok(hour @ 1..=12), Some(half)) => Some(format!("{day}T{:02}{after}", hour % 12 + half)),
        // A bare number could as well be minutes ago.
        (Ok(hour), None) if !after.is_empty() => Some(format!("{day}T{hour:02}{after}")),
        (Err(_), None) if day.contains(['T', 't']) => Some(day + time),
        _ => None,
    }
}

/// In this machine's zone, in a form that [`read`] takes.
pub fn show(time: Timestamp) -> String {
    let Ok(zoned) = Zoned::try_from(SystemTime::from(time)) else {
        return time.to_string();
    };
    zoned.strftime("%Y-%m-%d %H:%M:%S%.3f %:z").to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(text: &str) -> Result<(String, bool), String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let now = "2027-11-02T15:00:00Z".parse::<jiff::Timestamp>().unwrap();
        let when = read(text, &now.to_zoned(zone)).map_err(|error| format!("{error:#}"))?;
        let time = match when.target {
            Target::Latest => "latest".to_owned(),
            Target::Time(time) => time.to_string()[5..23].to_owned(),
        };
        Ok((time, when.assumed.is_some()))
    }

    #[test]
    fn times_are_read_as_people_type_them() {
        for (text, utc, assumed) in [
            (" Latest\r\n", "latest", false),
            ("5m ago", "11-02T14:55:00.000", false),
            ("a second ago", "11-02T14:59:59.000", false),
            ("1 hour and 30 Minutes ago", "11-02T13:30:00.000", false),
            ("2 days ago", "10-31T15:00:00.000", false),
            ("14:30", "11-02T13:30:00.000", true),
            ("9:05:07", "11-02T08:05:07.000", true),
            ("12 AM", "11-01T23:00:00.000", true),
            ("yesterday at 9:05pm", "11-01T20:05:00.000", true),
            ("14:30 utc", "11-02T14:30:00.000", false),
            ("2027-07-01", "06-30T22:00:00.000", true),
            ("2027/07/01\u{a0}14:30", "07-01T12:30:00.000", true),
            ("2027-07-01T14:30:05", "07-01T12:30:05.000", true),
            ("2027-07-01t14:30:05z", "07-01T14:30:05.000", false),
            ("2027-07-01 14:30:05.25+03", "07-01T11:30:05.250", false),
            ("2027-07-01 14:30:05 -0700", "07-01T21:30:05.000", false),
            ("2027-07-01 14:30:05.123 UTC", "07-01T14:30:05.123", false),
            ("2027-10-31 02:30 CEST", "10-31T00:30:00.000", false),
            ("2027-10-31 02:30 CET", "10-31T01:30:00.000", false),
            ("@1814452205.5", "07-01T14:30:05.500", false),
        ] {
            assert_eq!(at(text), Ok((utc.to_owned(), assumed)), "{text}");
        }
    }

    #[test]
    fn a_time_that_is_not_certain_is_refused_with_the_cure() {
        for (text, cure) in [
            ("", "write latest"),
            ("5m", "write latest"),
            ("5", "write latest"),
            ("-5m ago", "write latest"),
            ("01/02/2027", "write latest"),
            ("13pm", "write latest"),
            ("2027-02-30 10:00", "write latest"),
            ("é", "write latest"),
            ("16:30", "in the future"),
            ("14:30 PST", "not this machine's zone"),
            ("14:30 Mars/Olympus", "there is no zone"),
            ("2027-10-31 02:30", "add an offset: +02:00 or +01:00"),
            ("2027-03-28 02:30", "add an offset"),
        ] {
            let refusal = at(text).unwrap_err();
            assert!(refusal.contains(cure), "{text}: {refusal}");
        }
    }

    #[test]
    fn what_is_shown_reads_back() {
        let time = Timestamp(1_798_768_692_414_000);
        let now = Zoned::try_from(SystemTime::from(time)).unwrap();
        assert_eq!(read(&show(time), &now).unwrap().target, Target::Time(time));
    }
}
