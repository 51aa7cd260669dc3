//! The sample app: a library's loan service.

fn main() {}
