//! How an actor or a blocking job can end without a result.

use std::any::Any;

/// Why an actor or a blocking job gave no result.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Died {
    /// It panicked with this message.
    #[error("panicked: {0}")]
    Panicked(String),
    /// Its scope was cancelled.
    #[error("cancelled")]
    Cancelled,
    /// It stopped by itself.
    #[error("stopped without a result")]
    Stopped,
}

impl Died {
    pub(crate) fn from_panic(payload: Box<dyn Any + Send>) -> Self {
        let text = match payload.downcast::<String>() {
            Ok(text) => *text,
            Err(other) => other.downcast_ref::<&str>().unwrap_or(&"no message").to_string(),
        };
        Self::Panicked(text)
    }
}
