//! The samples, and their medians, spread and ratios.

use std::cell::RefCell;
use std::process::ExitCode;
use std::time::SystemTime;

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Unit {
    Seconds,
    Milliseconds,
    Kilobytes,
    Megabytes,
    Count,
    PerSecond,
    PerCpuSecond,
}

impl Unit {
    fn suffix(self) -> &'static str {
        match self {
            Self::Seconds => " (s)",
            Self::Milliseconds => " (ms)",
            Self::Kilobytes => " (KB)",
            Self::Megabytes => " (MB)",
            Self::Count => "",
            Self::PerSecond => " (a second)",
            Self::PerCpuSecond => " (requests a CPU-second)",
        }
    }

    /// How many times better `ours` is. Counts of failures have no ratio, nor have two zeros.
    fn advantage(self, ours: f64, theirs: f64) -> Option<f64> {
        match self {
            Self::Count => None,
            _ if ours == 0.0 && theirs == 0.0 => None,
            Self::PerSecond | Self::PerCpuSecond => Some(ours / theirs),
            _ => Some(theirs / ours),
        }
    }
}

struct Measure {
    name: String,
    unit: Unit,
    series: Vec<Series>,
    /// The subjects took turns, so their samples pair up by round.
    in_turns: bool,
}

struct Series {
    subject: &'static str,
    /// As they were taken, and never empty.
    samples: Vec<f64>,
}

/// devral against one peer, round by round. The machine's speed drifts more than the subjects
/// differ, and this cancels most of the drift.
#[derive(Serialize)]
struct Duel {
    peer: &'static str,
    median_ratio: f64,
    rounds_ahead: usize,
    rounds: usize,
}

fn sorted(samples: &[f64]) -> Vec<f64> {
    let mut samples = samples.to_vec();
    samples.sort_by(f64::total_cmp);
    samples
}

fn median(samples: &[f64]) -> f64 {
    let (samples, count) = (sorted(samples), samples.len());
    (samples[(count - 1) / 2] + samples[count / 2]) / 2.0
}

fn is_ours(subject: &str) -> bool {
    subject.starts_with("devral")
}

impl Series {
    fn is_ours(&self) -> bool {
        is_ours(self.subject)
    }

    fn median(&self) -> f64 {
        median(&self.samples)
    }
}

impl Measure {
    /// None, unless `series` is devral's.
    fn peers_of(&self, series: &Series) -> impl Iterator<Item = &Series> {
        let all = self.series.iter();
        all.filter(|peer| series.is_ours() && !peer.is_ours())
    }

    /// Its advantage over each peer.
    fn ratios(&self, series: &Series) -> Vec<(&'static str, f64)> {
        let ratio = |peer: &Series| self.unit.advantage(series.median(), peer.median());
        self.peers_of(series)
            .filter_map(|peer| Some((peer.subject, ratio(peer)?)))
            .collect()
    }

    fn duels(&self, series: &Series) -> Vec<Duel> {
        let duel = |peer: &Series| {
            let rounds = series.samples.iter().zip(&peer.samples);
            let ratios = rounds.map(|(ours, theirs)| self.unit.advantage(*ours, *theirs));
            let ratios: Vec<f64> = ratios.collect::<Option<_>>()?;
            self.in_turns.then(|| Duel {
                peer: peer.subject,
                median_ratio: median(&ratios),
                rounds_ahead: ratios.iter().filter(|ratio| **ratio > 1.0).count(),
                rounds: ratios.len(),
            })
        };
        self.peers_of(series).filter_map(duel).collect()
    }
}

pub struct Report {
    machine: Value,
    measures: RefCell<Vec<Measure>>,
    errors: RefCell<Vec<String>>,
}

impl Report {
    pub fn new() -> anyhow::Result<Self> {
        let read = |path| std::fs::read_to_string(path).unwrap_or_default();
        let cpus = read("/proc/cpuinfo");
        let model = cpus.lines().find(|line| line.starts_with("model name"));
        Ok(Self {
            machine: json!({
                "cpu": model.and_then(|line| line.split_once(": ")).map(|(_, name)| name),
                "cores": std::thread::available_parallelism()?,
                "kernel": read("/proc/sys/kernel/osrelease").trim(),
                "load_at_start": read("/proc/loadavg").split(' ').next(),
                "started": humantime::format_rfc3339_seconds(SystemTime::now()).to_string(),
            }),
            measures: RefCell::default(),
            errors: RefCell::default(),
        })
    }

    pub fn add(&self, name: &str, unit: Unit, subject: &'static str, sample: f64) {
        self.record(name, unit, subject, sample, false);
    }

    /// For a measure that every subject gives once in each round.
    pub fn add_turn(&self, name: &str, unit: Unit, subject: &'static str, sample: f64) {
        self.record(name, unit, subject, sample, true);
    }

    /// A loss of devral's fails the run. A peer's is a figure like any other.
    pub fn add_lost_writes(&self, client: &str, subject: &'static str, lost: usize) {
        let measure: String = format!("Acknowledged writes lost, {client}");
        self.add(&measure, Unit::Count, subject, lost as f64);
        if lost > 0 && is_ours(subject) {
            self.failed(format!(
                "{subject}: {lost} acknowledged {client} write(s) lost, which breaks the guarantee"
            ));
        }
    }

    fn record(&self, name: &str, unit: Unit, subject: &'static str, sample: f64, in_turns: bool) {
        eprintln!("{name}{}: {subject}: {}", unit.suffix(), figure(sample));
        let mut measures = self.measures.borrow_mut();
        let new = Measure {
            name: name.to_owned(),
            unit,
            series: Vec::new(),
            in_turns,
        };
        let measure = entry(&mut measures, |measure| measure.name == name, new);
        let samples = Vec::new();
        let is_subject = |series: &Series| series.subject == subject;
        let series = entry(&mut measure.series, is_subject, Series { subject, samples });
        series.samples.push(sample);
    }

    pub fn failed(&self, error: String) {
        eprintln!("{error}");
        self.errors.borrow_mut().push(error);
    }

    pub fn exit_code(&self) -> ExitCode {
        u8::from(!self.errors.borrow().is_empty()).into()
    }

    /// In Markdown.
    pub fn table(&self) -> String {
        let mut table =
            "| Measure | Subject | Median | Least to most | Runs | Times better than | Round by round |\n\
                         |---|---|---|---|---|---|---|\n"
                .to_owned();
        for measure in self.measures.borrow().iter() {
            let mut name = format!("{}{}", measure.name, measure.unit.suffix());
            for series @ Series { subject, samples } in &measure.series {
                let (name, median) = (std::mem::take(&mut name), figure(series.median()));
                let runs = samples.len();
                let spread = match sorted(samples)[..] {
                    [least, .., most] => format!("{} to {}", figure(least), figure(most)),
                    _ => String::new(),
                };
                let ratios = measure.ratios(series).into_iter();
                let ratios = ratios.map(|(peer, ratio)| format!("{peer}: {}", figure(ratio)));
                let ratios = ratios.collect::<Vec<_>>().join("; ");
                let duels = measure.duels(series).into_iter().map(|duel| {
                    let (ratio, ahead) = (figure(duel.median_ratio), duel.rounds_ahead);
                    format!("{}: {ratio}, ahead in {ahead}", duel.peer)
                });
                let duels = duels.collect::<Vec<_>>().join("; ");
                table += &format!(
                    "| {name} | {subject} | {median} | {spread} | {runs} | {ratios} | {duels} |\n"
                );
            }
        }
        let errors = self.errors.borrow();
        table + &String::from_iter(errors.iter().map(|error| format!("\nFailed. {error}\n")))
    }

    pub fn json(&self) -> anyhow::Result<String> {
        let measures = self.measures.borrow();
        let results = measures.iter().flat_map(|measure| {
            measure.series.iter().map(move |series| {
                json!({
                    "measure": measure.name,
                    "unit": measure.unit,
                    "subject": series.subject,
                    "median": series.median(),
                    "samples": sorted(&series.samples),
                    "times_better_than": Value::from_iter(measure.ratios(series)),
                    "round_by_round": measure.duels(series),
                })
            })
        });
        Ok(serde_json::to_string_pretty(&json!({
            "version": 1,
            "machine": self.machine,
            "results": Value::from_iter(results),
            "errors": *self.errors.borrow(),
        }))?)
    }
}

fn entry<T>(items: &mut Vec<T>, is_it: impl Fn(&T) -> bool, new: T) -> &mut T {
    match items.iter().position(is_it) {
        Some(index) => &mut items[index],
        None => items.push_mut(new),
    }
}

/// To three significant digits, or as a whole number.
fn figure(value: f64) -> String {
    let decimals = match value {
        _ if value.fract() == 0.0 => 0,
        ..10.0 => 2,
        ..100.0 => 1,
        _ => 0,
    };
    format!("{value:.decimals$}")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::cluster::Make;

    #[test]
    fn a_write_that_devral_loses_fails_the_run_and_a_peers_is_only_reported() {
        for (make, lost, code) in [
            (Make::Devral, 0, ExitCode::SUCCESS),
            (Make::Devral, 1, ExitCode::FAILURE),
            (Make::DevralShortWindow, 1, ExitCode::FAILURE),
            (Make::DevralWithApp, 1, ExitCode::FAILURE),
            (Make::PatroniFastest, 1, ExitCode::SUCCESS),
        ] {
            let report = Report::new().unwrap();
            report.add_lost_writes("SQL", make.name(), lost);
            let table = report.table();
            assert_eq!(report.exit_code(), code, "{table}");
            let row = format!("writes lost, SQL | {} | {lost} |", make.name());
            assert!(table.contains(&row), "{table}");
        }
    }

    #[test]
    fn a_ratio_is_under_one_when_devral_is_behind_whichever_way_is_better() {
        let report = Report::new().unwrap();
        for sample in [9.0, 1.0, 5.0, 3.0] {
            report.add("Outage", Unit::Seconds, "devral", sample);
        }
        report.add("Outage", Unit::Seconds, "peer", 2.0);
        report.add("Rate", Unit::PerSecond, "devral", 100.0);
        report.add("Rate", Unit::PerSecond, "peer", 400.0);
        let table = report.table();
        assert!(
            table.contains("| devral | 4 | 1 to 9 | 4 | peer: 0.50 |"),
            "{table}"
        );
        assert!(
            table.contains("| devral | 100 |  | 1 | peer: 0.25 |"),
            "{table}"
        );
    }

    #[test]
    fn turns_are_compared_within_their_round_and_other_samples_are_not() {
        let report = Report::new().unwrap();
        for (ours, theirs) in [(10.0, 20.0), (40.0, 30.0), (35.0, 70.0)] {
            for (subject, sample) in [("devral", ours), ("peer", theirs)] {
                report.add_turn("Wait", Unit::Seconds, subject, sample);
                report.add("Outage", Unit::Seconds, subject, sample);
            }
        }
        let table = report.table();
        assert!(
            table.contains("| peer: 0.86 | peer: 2, ahead in 2 |"),
            "{table}"
        );
        assert!(table.contains("| peer: 0.86 |  |"), "{table}");
    }
}
