//! Whether the last write failed, so that each spell of failure is reported once.

use crate::error::Error;
use crate::status::Event;

#[derive(Debug, Default)]
pub(crate) struct StoreError(Option<String>);

impl StoreError {
    /// Takes the result of a write, and gives the event to emit if a spell of failure has begun.
    pub fn note<T>(&mut self, result: &Result<T, Error>) -> Option<Event> {
        let was_failing = self.0.is_some();
        self.0 = result.as_ref().err().map(Error::to_string);
        if was_failing { None } else { self.message().map(Event::StoreFailed) }
    }

    pub fn message(&self) -> Option<String> {
        self.0.clone()
    }
}
