//! What the subcommands do: plans, then their execution.

pub mod adopt;
pub mod archive;
pub mod backup;
pub mod certs;
pub mod check;
mod deployment;
pub mod gates;
pub mod heal;
pub mod import;
pub mod init;
pub mod partition;
mod postgres;
pub mod scale;
pub mod status;
pub mod store;
pub mod transfer;
pub mod tune;
