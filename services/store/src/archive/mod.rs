//! A node's share in the archive. It runs beside the node's tasks, and no error here stops one.

mod backlog;
mod metrics;
mod port;
mod tool;

pub use backlog::Backlog;
pub use metrics::refresh_metrics;
pub use port::serve;
