//! An HTTP/1.1 reverse proxy over the replicas that can do work.
//!
//! hyper faces the clients. The leg to the replicas is in [`wire`] and runs inside the client's
//! own task, so a request crosses no channel, sets no timer, and is serialised once however often
//! it is tried.

mod admin;
mod body;
mod client;
mod config;
mod metrics;
mod private_paths;
mod proxy;
mod refusal;
mod server;
mod upstream;
mod wire;

pub use admin::{Action, Target};
pub use config::Config;
pub use server::serve;

/// No lock here is held across anything that can panic, so a poisoned one is still sound.
fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex
        .lock()
        .unwrap_or_else(std::sync::PoisonError::into_inner)
}
