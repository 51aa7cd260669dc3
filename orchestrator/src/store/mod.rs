//! The store cluster, seen and steered from outside.
