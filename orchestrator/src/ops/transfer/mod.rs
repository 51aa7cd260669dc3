//! What an import and the restores of several databases share: roles and databases arrive under
//! cover, and one transaction then puts them all in place.

pub mod catalog;
mod compare;
pub mod copy;
pub mod names;
pub mod plan;
pub mod source;
pub mod space;
pub mod staging;
mod statements;
