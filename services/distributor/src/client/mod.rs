//! The clients' side: how many there may be, how long each may take, and their sockets.

mod connection;
mod roster;
mod session;
mod stream;
mod turnstile;

pub use connection::{serve, turn_away};
pub use roster::Roster;
pub use session::{Phase, SWEEP_INTERVAL, Session, Timeouts};
pub use turnstile::Turnstile;
