//! The fuzz targets, and their first inputs.

mod seal;
#[cfg(test)]
mod seeds;
mod targets;

pub use targets::{fuzz_log, fuzz_table};
