//! The node's PostgreSQL: the shell that carries out the decision code's tasks.

mod barrier;
mod conf;
mod control_file;
mod credentials;
mod detach;
mod driver;
mod effort;
mod initialise;
mod lead;
mod pace;
mod parked;
mod proof;
mod roles;
mod server;
mod session;
mod source;
pub mod spare;
mod survey;
pub mod wal;

pub use barrier::Barrier;
pub use conf::SESSION_OPTIONS;
pub use credentials::Registry;
pub use driver::Driver;
pub use pace::pace_checkpoints;
pub use proof::prove;
pub use roles::change_password;
pub use server::keep_wal;
pub use session::Session;
