//! Connections to store nodes: TLS, control calls and status streams.
