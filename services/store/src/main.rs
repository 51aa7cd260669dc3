//! The cluster manager, which supervises PostgreSQL and an etcd member.

fn main() {}
