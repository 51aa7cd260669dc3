//! An HTTP reverse proxy over the replicas that can do work.

fn main() {}
