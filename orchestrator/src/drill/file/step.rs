//! The vocabulary of steps. A step is a table with exactly one verb among its keys.

use serde::Deserialize;

use super::matcher::Matcher;
use super::reading::Reading;
use super::stack::Stack;
use super::text::{Late, Targets, Text, Texts, Time};
use crate::drill::faults::{Percent, Signal, WriteRate};

#[derive(Clone, Debug)]
pub struct Step {
    pub line: usize,
    /// The verb and its subject, for progress and errors.
    pub title: String,
    pub body: Body,
    /// The services and roles that it names, to check against the stack.
    pub targets: Vec<String>,
    pub demands: Demands,
    pub matcher: Matcher,
}

#[derive(Clone, Debug)]
pub enum Body {
    Fault(Fault),
    Command(Command),
    Reading(Reading),
    Control(Control),
    Repeat(Late<u32>, Vec<Step>),
    Each(Texts, Vec<Step>),
    Together(Vec<Vec<Step>>),
    /// Runs branches drawn at random, one after another, for this long.
    Shuffle(Time, Vec<Vec<Step>>),
}

impl Step {
    pub fn children(&self) -> Vec<&Step> {
        match &self.body {
            Body::Repeat(_, steps) | Body::Each(_, steps) => steps.iter().collect(),
            Body::Together(branches) | Body::Shuffle(_, branches) => {
                branches.iter().flatten().collect()
            }
            _ => Vec::new(),
        }
    }

    /// Whether it can break a stack or change its data.
    pub fn is_destructive(&self) -> bool {
        use Reading::{Bulk, Exec, Sql};
        matches!(
            self.body,
            Body::Fault(_)
                | Body::Command(_)
                | Body::Reading(Bulk(_) | Exec { .. } | Sql(_))
                | Body::Control(Control::GoBack { .. })
        )
    }

    /// Whether it, or a step inside it, needs a disk from `stack.disks`.
    pub(crate) fn needs_disk(&self) -> bool {
        use Fault::{HealDisk, SlowDisk, StallDisk};
        matches!(
            self.body,
            Body::Fault(SlowDisk { .. } | StallDisk { .. } | HealDisk { .. })
        ) || self.children().into_iter().any(Step::needs_disk)
    }
}

/// The keys that go with any verb.
#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Demands {
    #[serde(rename = "as")]
    pub save: Option<String>,
    /// Saves how long the step took, in milliseconds.
    pub timed: Option<String>,
    pub within: Option<Time>,
    pub throughout: Option<Time>,
    #[serde(default)]
    pub outcome: Outcome,
}

impl Demands {
    pub const KEYS: [&str; 5] = ["as", "timed", "within", "throughout", "outcome"];
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Outcome {
    #[default]
    Success,
    Error,
    Either,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Fault {
    Partition {
        partition: Vec<Targets>,
    },
    Isolate {
        isolate: Targets,
    },
    Cut {
        cut: Targets,
        from: Targets,
        #[serde(default)]
        one_way: bool,
        #[serde(default)]
        ports: Vec<u16>,
    },
    Loss {
        loss: Targets,
        percent: Late<Percent>,
        from: Option<Targets>,
    },
    Throttle {
        throttle: Targets,
        kbit: Late<std::num::NonZeroU32>,
    },
    Heal {
        heal: Healing,
    },
    Kill {
        kill: Targets,
    },
    Stop {
        stop: Targets,
    },
    Start {
        start: Targets,
    },
    Restart {
        restart: Targets,
    },
    Freeze {
        freeze: Targets,
        #[serde(rename = "for")]
        time: Option<Time>,
    },
    Thaw {
        thaw: Targets,
    },
    Signal {
        signal: Late<Signal>,
        on: Targets,
        process: Text,
    },
    Wipe {
        wipe: Targets,
    },
    Fill {
        fill: Targets,
        #[serde(default)]
        leave_mb: u32,
    },
    Free {
        free: Targets,
    },
    Readdress {
        readdress: Targets,
    },
    #[serde(rename = "slow_disk")]
    SlowDisk {
        slow_disk: Targets,
        mb_per_second: Late<WriteRate>,
    },
    #[serde(rename = "stall_disk")]
    StallDisk {
        stall_disk: Targets,
        #[serde(rename = "for")]
        time: Option<Time>,
    },
    #[serde(rename = "heal_disk")]
    HealDisk {
        heal_disk: Targets,
    },
    Recreate {
        recreate: Targets,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Healing {
    Network,
    All,
}

/// Runs the orchestrator itself against the drill's project.
#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Command {
    Scale {
        scale: Text,
        to: Late<u32>,
        #[serde(default)]
        flags: Vec<Text>,
    },
    Roll {
        roll: Text,
        #[serde(default)]
        flags: Vec<Text>,
    },
    /// To one node, or to "any".
    Switchover { switchover: Targets },
    Devral {
        devral: Vec<Text>,
        interrupt: Option<Interrupt>,
        /// A JSON pointer into its result, to yield in place of all that it printed.
        field: Option<Text>,
    },
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Interrupt {
    pub signal: Late<Signal>,
    /// Counted from when the command prints `on_output`, or else from its start.
    pub after: Option<Time>,
    pub on_output: Option<Text>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "kebab-case", deny_unknown_fields)]
pub enum Control {
    /// Names the primary, then the standbys.
    Name {
        name: Vec<String>,
    },
    Sleep {
        sleep: Time,
    },
    Load {
        load: String,
    },
    Unload {
        unload: String,
    },
    Restack {
        restack: Stack,
    },
    /// Restores to so many random moments of a workload.
    #[serde(rename = "go_back")]
    GoBack {
        go_back: Late<u32>,
        workload: String,
    },
}
