//! Entry points for fuzzers and simulations. Nothing here is promised to stay as it is.

pub(crate) mod cluster;
pub(crate) mod fuzz;
mod key_samples;
mod scenario;
pub(crate) mod weather;

pub use fuzz::{fuzz, fuzz_seeds};
pub use scenario::simulate;
