//! The gate in front of a real cluster. These tests need Docker, and the images that `scripts/test` builds.

mod cancel;
mod clients;
mod module;
mod outcomes;
mod scene;
mod sessions;
mod stack;
mod takeover;
mod wire;
