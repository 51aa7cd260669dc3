//! The `devral` command as users run it.

#[path = "../support/mod.rs"]
mod support;

mod analysis;
mod certs;
mod monitoring;
mod usage;
