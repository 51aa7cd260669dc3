//! The `devral` command as users run it.

#[path = "../support/mod.rs"]
mod support;

mod analysis;
mod backup;
mod certs;
mod load;
mod monitoring;
mod plain;
mod probe;
mod scaling;
mod store;
mod usage;
