//! Connections to store nodes: TLS, control calls and status streams.
//!
//! Meant for outside use, by a program that has the cluster's control token: a [`Link`] holds that token
//! and any [`Tls`], [`watch()`] follows a node's status, and [`control::Client`] makes the other calls.
//!
//! The rest is public only for the workspace: the server's half of a link, its untyped calls, which also
//! reach etcd, the names of the routes and subcommands in [`control`], and the [`archive`] port.

pub mod archive;
pub mod control;
mod link;
mod pool;
mod resolve;
mod tls;
mod watch;

pub use link::Link;
pub use resolve::resolve;
pub use tls::{SERVER_NAME, Stream, Tls};
pub use watch::{Sighting, watch};
