//! The connection budget of a Compose project: replicas x processes x pool, summed over the
//! clients of each database, against the connections that the database admits.
//!
//! The input is the output of `docker compose config --format json`, and the contents of the files
//! that the project mounts. Nothing here does I/O, and results hold only names, numbers and the
//! paths of mounted files, so none can hold a password.
//!
//! [`Budget`], [`Reading`] and the types that they hold are meant for outside use. [`Part`] is
//! public only for the orchestrator.

mod budget;
mod change;
mod clients;
mod compose;
mod connection;
mod defaults;
mod limit;
mod links;
mod mounts;
mod names;
mod network;
mod note;
mod number;
mod outline;
mod part;
mod pooler;
mod pools;
mod processes;
mod room;
mod servers;
mod settings;
mod spellings;

pub use budget::{Budget, Client, Database, Kind, Pool, Uncounted, Verdict};
pub use change::{Change, Refusal};
pub use clients::Reading;
pub use mounts::Content;
pub use note::{Note, Remark};
pub use number::{Number, Source};
pub use part::Part;
pub use room::Gap;
pub use spellings::label;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the resolved Compose configuration cannot be read: {0}")]
    Malformed(#[from] serde_json::Error),
    #[error("service {service}: label {label} must be a whole number, such as \"8\"")]
    NotANumber {
        service: String,
        label: &'static str,
    },
    #[error(
        "service {service}: label devral.database names {database}, which is no service of this project; name the database's service, or `none`"
    )]
    NoSuchDatabase { service: String, database: String },
}
