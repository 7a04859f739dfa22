//! Why a descent gave no result.

use std::io;

use reknit_kv::{ReadError, StoreError};

/// A failure to read the store, or to use the scratch files.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store failed, or the work was cancelled.
    #[error(transparent)]
    Read(#[from] ReadError),
    /// The descent's own files failed.
    #[error(transparent)]
    Scratch(#[from] io::Error),
}

impl From<StoreError> for Error {
    fn from(error: StoreError) -> Self {
        Self::Read(error.into())
    }
}
