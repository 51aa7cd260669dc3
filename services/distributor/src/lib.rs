//! An HTTP/1.1 reverse proxy over the replicas that can do work.
//!
//! For outside use: [`serve`] runs the proxy with a [`Config`] on listeners that the caller has
//! bound, and an [`Action`] asks a running one to drain, undrain or await a [`Target`]. Nothing
//! else is public.
//!
//! hyper faces the clients. The leg to the replicas runs inside the client's own task, so a
//! request crosses no channel, sets no timer, and is serialised once however often it is tried.
//!
//! A module imports only from the rows below its own:
//!
//! | Module | Job |
//! |---|---|
//! | `server` | The accept loop, and the tasks beside it |
//! | `connection`, `admin` | One client from accept to close; the admin port |
//! | `proxy` | One request: check it, choose a replica, send it, try another |
//! | `body` | A response's body on its way to the client |
//! | `client` | How many clients there may be, how long each may take, and their sockets |
//! | `relay` | Long responses, moved from socket to socket in the kernel |
//! | `replicas` | Finding, checking and choosing replicas, and keeping connections to them |
//! | `access_log` | A line for each request, and the thread that writes them |
//! | `wire` | HTTP/1.1 towards the replicas |
//! | `config`, `refusal`, `metrics` | The settings, the proxy's own answers, and its counters |
//! | `private_paths`, `affinity`, `origin` | The paths that the public port hides, the cookie that names a replica, and what a trusted proxy says |

mod access_log;
mod admin;
mod affinity;
mod body;
mod client;
mod config;
mod connection;
mod metrics;
mod origin;
mod private_paths;
mod proxy;
mod refusal;
mod relay;
mod replicas;
mod server;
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
