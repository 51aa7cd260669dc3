//! The sample app: a library's loan service. It knows one database URL, and nothing of the cluster.

mod api;
mod config;
mod database;
mod loan;
mod metrics;
mod pool;
mod server;

pub use config::Config;
pub use server::serve;
