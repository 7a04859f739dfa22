//! Write-ahead logs, and the record framing that manifests share with them.

pub(crate) mod batch;
pub(crate) mod file;
pub(crate) mod records;
pub(crate) mod replay;
pub(crate) mod segment;

/// No chunk crosses a multiple of this.
pub(crate) const BLOCK_SIZE: usize = 32 << 10;
/// Checksum, length and type.
pub(crate) const LEGACY_HEADER: usize = 7;
/// Those, and the log's number.
pub(crate) const RECYCLABLE_HEADER: usize = 11;
