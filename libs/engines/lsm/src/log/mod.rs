//! Write-ahead logs, and the record framing that manifests share with them.

pub(crate) mod batch;
pub(crate) mod file;
pub(crate) mod records;
pub(crate) mod replay;
pub(crate) mod segment;
pub(crate) mod spill;
