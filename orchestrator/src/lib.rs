//! The orchestrator: it reads a Compose project, and changes or breaks it through the Docker API.

pub mod check;
pub mod commands;
pub mod compose;
pub mod drill;
pub mod engine;
pub mod faults;
pub mod init;
pub mod interrupt;
pub mod lock;
pub mod outcome;
pub mod output;
pub mod project;
pub mod scale;
pub mod stack;
pub mod status;
pub mod store;
pub mod suggest;
pub mod swarm;
pub mod tune;
pub mod workload;
