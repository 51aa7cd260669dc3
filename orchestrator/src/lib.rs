//! The orchestrator: it reads a Compose project, and changes or breaks it through the Docker API.
//!
//! What is meant for outside use is the `devral` command, which [`cli::main`] runs. Every other
//! public item is for this workspace's tests, or is there because release 0.1 had it.
//!
//! Imports point down this list:
//!
//! | Module | Job |
//! |---|---|
//! | `cli` | Arguments and printing, one file a subcommand. |
//! | `ops` | What the subcommands do: plans, then their execution. |
//! | `drill` | Drill files, their stage, steps, faults and workloads. A step runs an operation as a user does, through the command. |
//! | `docker` | The engine, and Compose and Swarm behind one type for a deployment. |
//! | The rest | Small leaves that any of those may use. |

pub mod cli;
mod docker;
pub mod drill;
pub mod interrupt;
pub mod lock;
mod ops;
pub mod outcome;
pub mod output;
mod released;
pub mod stack;
pub mod suggest;
mod when;

pub use released::*;
