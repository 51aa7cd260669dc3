//! The store's one address. It logs PostgreSQL clients in, relays them to the current primary within the
//! connection limit, and takes their sessions to the next primary after a takeover.
//!
//! What is meant for outside use is the `devral-gate` binary. The items here are public for that binary and
//! for tests: make a [`Gate`] from a [`Config`], then run [`follow`] and [`serve`] side by side.
//!
//! Each part imports only from those below it, and none knows the [`Gate`] that puts them together.
//!
//! | Module | Job |
//! |---|---|
//! | `client` | Accepts a socket, greets it, counts it against the limit, and logs it in. |
//! | `session` | Relays between a client and its backend, and moves the session to another. |
//! | `backend` | Makes every connection and call to the primary that a session needs, and keeps the pool. |
//! | `routing` | Watches the nodes, and says which is the primary. |
//! | `wire` | Reads and writes PostgreSQL's messages, with no I/O. |

mod backend;
mod client;
mod config;
#[doc(hidden)]
pub mod fuzz;
mod gate;
mod keepalive;
mod lock;
mod metrics;
mod routing;
mod session;
mod wire;

pub use config::{Config, Mistake};
pub use gate::{Gate, follow, serve};
pub use routing::Identity;
