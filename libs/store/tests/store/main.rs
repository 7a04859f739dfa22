//! The crate's integration tests, linked as one binary.

mod audit;
mod datadir;
mod hashes;
