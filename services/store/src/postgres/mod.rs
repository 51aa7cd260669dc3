//! The node's PostgreSQL: the shell that carries out the decision code's tasks.

mod conf;
mod detach;
mod driver;
mod lead;
mod parked;
mod proof;
mod rebuild;
mod roles;
mod server;
mod survey;
mod wal;

pub use driver::Driver;
pub use proof::{Barrier, prove};
