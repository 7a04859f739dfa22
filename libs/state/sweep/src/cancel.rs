//! Cancellation for hot loops.

use reknit_kv::{CancellationToken, ReadError};

/// Polls a token once in many steps, because each poll takes a mutex.
pub struct CancelPoller<'a> {
    token: &'a CancellationToken,
    steps: u32,
}

impl<'a> CancelPoller<'a> {
    /// Steps between polls: a few milliseconds of work, unless each step waits for the disk.
    const INTERVAL: u32 = 1024;

    /// A poller that has counted no step yet.
    pub fn new(token: &'a CancellationToken) -> Self {
        Self { token, steps: 0 }
    }

    /// Counts a step. Fails if a poll is due and the token is cancelled.
    #[inline]
    pub fn step(&mut self) -> Result<(), ReadError> {
        self.steps = self.steps.wrapping_add(1);
        if self.steps.is_multiple_of(Self::INTERVAL) && self.token.is_cancelled() {
            return Err(ReadError::Cancelled);
        }
        Ok(())
    }
}
