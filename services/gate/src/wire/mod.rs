//! The little of PostgreSQL's wire protocol that the gate needs, with no I/O.

pub mod command;
pub mod error;
pub mod message;
pub mod module;
pub mod scram;
pub mod startup;
