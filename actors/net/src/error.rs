//! Why the swarm could not start.

use std::error::Error;

use reknit_supervise::text::innermost_cause;

/// The network could not start.
#[derive(Debug, thiserror::Error)]
#[error("cannot {action}: {cause}")]
pub struct StartError {
    action: String,
    cause: String,
}

impl StartError {
    pub(crate) fn new(action: impl Into<String>, error: &dyn Error) -> Self {
        Self::because(action, innermost_cause(error))
    }

    pub(crate) fn because(action: impl Into<String>, cause: impl Into<String>) -> Self {
        Self { action: action.into(), cause: cause.into() }
    }
}
