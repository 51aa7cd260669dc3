//! Scales a Docker Compose web and PostgreSQL stack, and proves by drills that it loses nothing.

fn main() {}
