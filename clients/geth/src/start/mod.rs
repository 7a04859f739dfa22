//! The model of geth's start: whether it starts, at which block, and what it will erase.
//!
//! The model only reads, and follows geth's own order from opening the database to its first import.
//! A check runs it on the files as they are, and a repair on a preview of the files as they will be.
//! So no verdict rests on a list of known faults alone.

pub mod freezer;
pub mod model;
pub mod prediction;
pub mod rewind;
