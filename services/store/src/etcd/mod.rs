//! The node's etcd member, and the record that it holds.

mod gateway;
mod member;
mod register;

pub use gateway::Etcd;
pub use member::supervise;
pub use register::Register;
