//! What `devral archive` shows.

use std::time::Duration;

use devral_cluster::ClusterId;
use devral_cluster::archive::desk::Overview;
use devral_cluster::archive::span::{self, Hole, Refusal, Span, Target};
use devral_cluster::archive::{Backup, Origin, Place, Standing, Timestamp};
use indicatif::HumanBytes;
use serde::Serialize;

use crate::output::table;
use crate::when::show;

#[derive(Serialize)]
pub struct Picture {
    repository: String,
    encrypted: bool,
    cluster: Option<String>,
    /// Empty until the running cluster's archive has begun.
    lag_seconds: Option<u64>,
    spans: Vec<Stretch>,
    holes: Vec<Gap>,
    backups: Vec<Backup>,
    verified_at: Option<Timestamp>,
    /// What the last verification found.
    faults: Vec<String>,
    warnings: Vec<String>,
    /// The running cluster can be restored, and nothing is failing.
    pub healthy: bool,
}

#[derive(Serialize)]
struct Stretch {
    from: Timestamp,
    until: Timestamp,
    cluster: String,
    folder: String,
    own: bool,
    /// A restore can have it extended to the present.
    growing: bool,
}

#[derive(Serialize)]
struct Gap {
    from: Timestamp,
    /// Empty until a base backup has ended it.
    until: Option<Timestamp>,
    why: &'static str,
}

impl Picture {
    pub fn new(overview: Overview, now: Timestamp) -> Self {
        let Overview {
            repository,
            cluster,
            places,
            standing,
        } = overview;
        let spans: Vec<Span> = span::spans(&places);
        let own = || places.iter().filter(|it| Some(it.cluster) == cluster);
        let current: Option<&Place> = cluster.and_then(|id| Place::current(&places, id));
        let last_tried: Option<&Place> = own().max_by_key(|it| it.verification.tried_at);
        let stretches: Vec<Stretch> = spans.iter().map(|it| Stretch::new(it, cluster)).collect();
        Self {
            repository,
            encrypted: current.or(places.last()).is_some_and(|it| it.encrypted),
            cluster: cluster.map(|id| id.to_string()),
            lag_seconds: current.map(|_| standing.lag(now).as_secs()),
            healthy: stretches.iter().any(|it| it.growing)
                && standing.trouble.is_none()
                && !standing.verify_failed,
            holes: spans
                .iter()
                .filter_map(|it| Gap::after(it, &spans))
                .collect(),
            spans: stretches,
            backups: own().flat_map(|it| it.backups.clone()).collect(),
            verified_at: standing.verified_at,
            faults: last_tried
                .map(|it| it.verification.faults.clone())
                .unwrap_or_default(),
            warnings: standing.warnings(now),
        }
    }

    pub fn text(&self) -> String {
        let or = |text: Option<String>, none: &str| text.unwrap_or_else(|| none.to_owned());
        let backup = |it: &Backup| {
            let (size, stored) = (HumanBytes(it.bytes), HumanBytes(it.stored_bytes));
            format!(
                "{}, {size} stored in {stored}; {} in all",
                show(it.time),
                self.backups.len()
            )
        };
        let no_backup: &str = match self.lag_seconds.is_some() && self.warnings.is_empty() {
            true => "none yet; the first is being taken",
            false => "none",
        };
        let mut lines: Vec<String> = vec![
            format!(
                "Repository: {}{}",
                self.repository,
                if self.encrypted { ", encrypted" } else { "" }
            ),
            format!(
                "Lag: {}",
                or(
                    self.lag_seconds.map(|it| format!("{it} s")),
                    "this cluster is not being archived"
                )
            ),
            format!(
                "Last base backup: {}",
                or(self.backups.last().map(backup), no_backup)
            ),
            format!(
                "Last test restore that passed: {}",
                or(self.verified_at.map(show), "none")
            ),
            String::new(),
            listed(&self.spans),
        ];
        lines.extend(self.holes.iter().map(Gap::text));
        lines.extend(self.faults.iter().map(|fault| format!("FAULT: {fault}")));
        // Those two are above.
        let warnings = self
            .warnings
            .iter()
            .filter(|it| !it.contains("`devral archive` s"));
        lines.extend(warnings.map(|warning| format!("WARNING: {warning}")));
        lines.join("\n")
    }
}

impl Stretch {
    fn new(span: &Span, running: Option<ClusterId>) -> Self {
        let own: bool = Some(span.cluster) == running;
        Self {
            from: span.from,
            until: span.until,
            cluster: span.cluster.to_string(),
            folder: span.place.clone(),
            own,
            growing: own && span.hole.is_none(),
        }
    }
}

impl Gap {
    fn after(span: &Span, all: &[Span]) -> Option<Self> {
        let next = all
            .iter()
            .find(|it| it.cluster == span.cluster && it.from > span.from);
        Some(Self {
            from: span.until,
            until: next.map(|next| next.from),
            why: match span.hole? {
                Hole::Damage => "WAL in the repository is missing or damaged",
                Hole::NewPlace(Origin::WalLost) => {
                    "the nodes gave up WAL that was not archived in time"
                }
                Hole::NewPlace(Origin::Parted) => {
                    "the store was recovered, put back from a snapshot, or lost writes in an unsafe mode"
                }
                Hole::NewPlace(Origin::Clock) => "the store's clock was set back",
                Hole::NewPlace(Origin::Reopened | Origin::Start) => {
                    "the archive was begun anew, as for another passphrase"
                }
            },
        })
    }

    fn text(&self) -> String {
        let until: String = self
            .until
            .map_or_else(|| "the next base backup".to_owned(), show);
        format!("HOLE from {} until {until}: {}.", show(self.from), self.why)
    }
}

fn listed(spans: &[Stretch]) -> String {
    let row = |it: &Stretch| {
        vec![
            // Rounded up, so that what is shown can be asked for.
            show(it.from + Duration::from_micros(999)),
            if it.growing {
                "now".to_owned()
            } else {
                show(it.until)
            },
            it.cluster.clone() + if it.own { " (this one)" } else { "" },
        ]
    };
    match spans.is_empty() {
        true => "Nothing can be restored until there is a base backup.".to_owned(),
        false => table(
            &["CAN BE RESTORED FROM", "UNTIL", "CLUSTER"],
            spans.iter().map(row),
        ),
    }
}

pub fn refusal(target: Target, refusal: &Refusal, running: Option<ClusterId>) -> String {
    let (Refusal::Outside(spans) | Refusal::Ambiguous(spans)) = refusal;
    let gaps: Vec<Gap> = spans
        .iter()
        .filter_map(|it| Gap::after(it, spans))
        .collect();
    let why: String = match (refusal, target) {
        (Refusal::Ambiguous(_), _) => "several clusters' archives have that time".into(),
        (Refusal::Outside(_), Target::Latest) => {
            "the archive has no base backup of that cluster".into()
        }
        (Refusal::Outside(_), Target::Time(time)) => {
            let holds = |gap: &&Gap| gap.from <= time && gap.until.is_none_or(|until| time < until);
            match gaps.iter().find(holds) {
                Some(gap) => format!(
                    "{} is in a hole of the archive, where {}",
                    show(time),
                    gap.why
                ),
                None => format!("{} is outside the archive", show(time)),
            }
        }
    };
    let stretches: Vec<Stretch> = spans.iter().map(|it| Stretch::new(it, running)).collect();
    let has_several: bool = spans.iter().any(|it| it.cluster != spans[0].cluster);
    let or_another: &str = if has_several {
        "\nAnother cluster's past needs --from CLUSTER."
    } else {
        ""
    };
    format!(
        "nothing was changed: {why}.\n{}{or_another}",
        listed(&stretches)
    )
}

/// The archive's line in `devral status`.
pub fn summary(standing: &Standing, now: Timestamp) -> String {
    let rounded = |time: Duration| match time.as_secs() {
        seconds @ ..120 => format!("{seconds} s"),
        seconds @ ..7200 => format!("{} min", seconds / 60),
        seconds => format!("{} h", seconds / 3600),
    };
    let age = |at: Option<Timestamp>| {
        at.map_or_else(|| "none".into(), |at| rounded(now.since(at)) + " ago")
    };
    format!(
        "Archive: {} behind; last base backup {}; last test restore {}",
        rounded(standing.lag(now)),
        age(standing.backup_at),
        age(standing.verified_at)
    )
}
