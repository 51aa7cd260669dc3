//! Drills: a stack, a workload, faults, and a verdict.
//!
//! A [`campaign`] gives each case of each [`file`] a throwaway project from [`stage`], and an
//! attempt runs its steps there.

mod attempt;
pub mod campaign;
pub mod catalog;
pub mod display;
mod fates;
pub(crate) mod faults;
mod figures;
pub mod file;
mod lookout;
mod metrics;
mod open_faults;
pub mod plan;
mod relay;
mod session;
pub mod stage;
mod steps;
pub mod table;
pub(crate) mod workload;
