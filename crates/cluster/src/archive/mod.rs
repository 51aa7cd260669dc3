//! The continuous archive's rules: what goes in, what nodes keep for it, and what it can restore.
//!
//! One *archiver* copies WAL from the nodes into a repository. A [`Place`] there is one unbroken
//! run of WAL with its base backups. Whatever breaks the run starts a new place.

pub mod desk;
pub mod feed;
pub mod keep;
mod place;
pub mod schedule;
mod segment;
pub mod span;
mod standing;
mod timestamp;

pub use place::{Backup, Break, Origin, PLACE_FORMAT, Place, Reach, Verification};
pub use segment::{SEGMENT_BYTES, Segment};
pub use standing::{Notice, Standing};
pub use timestamp::Timestamp;
