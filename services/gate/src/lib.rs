//! The store's one address. It relays PostgreSQL sessions to the current primary, enforces the connection
//! limit, holds new connections during a takeover and cuts those to a deposed primary.

mod barrier;
mod cancel;
mod config;
mod conversation;
mod gate;
mod greeting;
mod hold;
mod identity;
mod limit;
mod lobby;
mod metrics;
mod pump;
mod reign;
mod relay;
mod router;
mod server;
mod view;
mod wire;

pub use config::Config;
pub use gate::Gate;
pub use identity::Identity;
pub use router::follow;
pub use server::serve;
