//! The connection budget of a Compose project.
