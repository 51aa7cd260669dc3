//! The access log: a line of JSON for each request, on standard output.

mod entry;
mod writer;

pub use entry::Entry;
pub use writer::AccessLog;
