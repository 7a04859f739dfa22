//! Errors for the host, and the reasons for which one transfer fails.

use std::io;

use actix::MailboxError;
use reknit_supervise::Died;

use crate::format::malformed::Malformed;
use crate::format::network::ThorNetwork;

/// A failure of the evidence part.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting is out of range.
    #[error("evidence.{key} must be {expected}")]
    #[non_exhaustive]
    Config {
        /// The setting's name.
        key: &'static str,
        /// Its range.
        expected: &'static str,
    },
    /// The data directory failed.
    #[error(transparent)]
    Store(#[from] reknit_store::Error),
    /// The pool holds evidence that was signed for this network, which is not the configured one.
    #[error(
        "the pool holds evidence of {0}: set evidence.network to that, or use another data directory"
    )]
    OtherNetwork(ThorNetwork),
    /// The last writes did not reach the disk.
    #[error("the evidence pool was not saved in full: {0}")]
    Unsaved(String),
    /// The bytes are not a `QuorumState`.
    #[error(transparent)]
    Malformed(#[from] Malformed),
    /// The host could not answer.
    #[error("the host failed: {0}")]
    Host(String),
    /// The work was cancelled, or the actor that did it died.
    #[error("the work was interrupted: {0}")]
    Interrupted(String),
}

impl From<Died> for Error {
    fn from(death: Died) -> Self {
        Self::Interrupted(death.to_string())
    }
}

impl From<MailboxError> for Error {
    fn from(_: MailboxError) -> Self {
        Self::Interrupted("an actor stopped or restarted".into())
    }
}

/// Why one transfer, in either direction, did not complete.
#[derive(Debug, thiserror::Error)]
pub(crate) enum Failure {
    #[error("{0}")]
    Dial(io::Error),
    #[error("the stream ended at {0}: the peer is busy, refuses this node or went away")]
    Reset(&'static str),
    #[error("the stream failed at {0}: {1}")]
    Stream(&'static str, io::Error),
    #[error("{0} took longer than evidence.frame_timeout")]
    Slow(&'static str),
    #[error("the transfer ran past its deadline")]
    Deadline,
    #[error("expected {0}, but got a frame of {1} bytes")]
    Length(&'static str, u32),
    #[error("expected {}, but got \"{}\"", .0, .1.escape_ascii())]
    Unexpected(&'static str, Vec<u8>),
    #[error("waiting batches would exceed evidence.spool_quota")]
    SpoolFull,
    #[error("the exchange ended, but the import is incomplete: {0}")]
    Incomplete(Error),
    #[error(transparent)]
    Local(#[from] Error),
}
