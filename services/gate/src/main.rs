//! The store's one address: a relay to the primary, with a connection limit.

fn main() {}
