//! Reads what people type and what releases store. It touches no file and no socket.
//!
//! It is public only for the workspace. Services outside it take [`Settings`] from `devral-service`.

pub mod pgpass;
pub mod settings;
pub mod stored;
pub mod text;

pub use settings::{Settings, SettingsError};
