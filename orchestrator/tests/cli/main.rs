//! The `devral` command as users run it.

// A helper that panics fails its test, as it should.
#![allow(clippy::unwrap_used)]

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod adopt_apps;
mod analysis;
mod archive;
mod backup;
mod budget;
mod certs;
mod cluster;
mod import;
mod init;
mod load;
mod machines;
mod monitoring;
mod moving;
mod ordinary;
mod password;
mod plain;
mod probe;
mod production;
mod restore;
mod rolling;
mod scaling;
mod store;
mod usage;
mod whole;
