//! One repair: taking the client's locks, having the client work out new files, and exchanging them.

pub mod discard;
pub mod kept;
pub mod locked;
pub mod locks;
pub mod plan;
pub mod proposal;
pub mod sources;
pub mod summary;
