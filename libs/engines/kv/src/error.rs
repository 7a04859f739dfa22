//! Why a read gave no result.

/// Any failure of a store. It stops the reader: a value that cannot be read is not a missing value.
pub type StoreError = Box<dyn std::error::Error + Send + Sync>;

/// Why a long read, which can be cancelled, gave no result.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The store failed.
    #[error(transparent)]
    Store(#[from] StoreError),
    /// The caller asked it to stop.
    #[error("cancelled")]
    Cancelled,
}
