//! Announces each danger to the key once, and its end.

use crate::status::Event;
use crate::threshold::census::{KeyAlert, ShareCount};

#[derive(Default)]
pub(super) struct Alarm(Option<KeyAlert>);

impl Alarm {
    /// The event to emit, if `count` changes the alert.
    pub fn review(&mut self, count: &ShareCount) -> Option<Event> {
        let alert = count.alert();
        if std::mem::replace(&mut self.0, alert) == alert {
            return None;
        }
        Some(alert.map_or(Event::KeyAlertEnded, Event::KeyAlert))
    }
}
