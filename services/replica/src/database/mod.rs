//! PostgreSQL: reaching it, the statements, and what each of its errors leaves known.

mod address;
mod connection;
mod failure;
mod statements;
mod tls;

pub use address::Database;
pub use connection::Connection;
pub use failure::{ConnectError, Failure};
