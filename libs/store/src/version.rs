//! The version of the stored format.

/// The version of everything that this release stores.
pub const FORMAT_VERSION: u32 = 1;
