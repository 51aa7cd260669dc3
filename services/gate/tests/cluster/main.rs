//! The gate in front of a real cluster. These tests need Docker, and the images that `scripts/test` builds.

mod cancel;
mod clients;
mod stack;
mod takeover;
