//! What an import and a whole cluster's restore share: roles and databases arrive under cover, and
//! one transaction then puts them all in place.

pub mod catalog;
pub mod plan;
pub mod staging;
mod statements;
