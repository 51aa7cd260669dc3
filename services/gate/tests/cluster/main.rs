//! The gate in front of a real cluster. These tests need Docker, and the images that `scripts/test` builds.

mod cancel;
mod clients;
mod crowd;
mod module;
mod outcomes;
mod scene;
mod sessions;
mod sharing;
mod stack;
mod takeover;
mod wire;
