//! Serving the pool to peers.

mod export;
mod exporter;
mod snapshot;

pub use exporter::EXPORT_SLOTS;
pub(crate) use exporter::{Exporter, GetExportStatus};
