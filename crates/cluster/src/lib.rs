//! The store's decisions, with no I/O and no clock. The containers, the simulator and
//! `devral tune` all run this code.
//!
//! Meant for outside use are the messages in [`api`], the values that they hold (re-exported here),
//! and the two readings of a set of statuses: [`route`] and [`summary`].
//!
//! The other modules are public only for the workspace, where the manager, the gate, the orchestrator
//! and the simulator drive them, and because release 0.1 had most of them.

pub mod api;
pub mod archive;
pub mod cohort;
pub mod detector;
pub mod election;
pub mod lineage;
pub mod node;
pub mod promotion;
pub mod record;
pub mod repair;
pub mod replay;
pub mod route;
pub mod seat;
pub mod settings;
pub mod sharing;
pub mod summary;
pub mod topology;
pub mod types;
pub mod versions;

pub use cohort::{Cohort, Member, SyncRule};
pub use lineage::{Fork, Lineage, Rejoin};
pub use record::{Cause, Phase, Record, Stamped};
pub use topology::{Policy, SingleCopy, Topology, UnsafeMode};
pub use types::{ClusterId, Incarnation, Lsn, NodeName, Position, Term, Timeline};
