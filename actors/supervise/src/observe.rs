//! Watching every message of a tree, for trace files and tests.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

/// One message or stream item reaching its handler, or one blocking job reaching its thread.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct Delivery {
    /// The actor's type, or `blocking`.
    pub actor: &'static str,
    /// The message's type, or the job's name.
    pub message: &'static str,
    /// Unique in the process.
    pub id: u64,
    /// The id of the message that caused this one, or 0.
    pub cause: u64,
    /// The flow that it belongs to.
    pub flow: u64,
    /// Tells actors of one type, and blocking threads, apart.
    pub track: u64,
    /// The track of the message that caused this one, or 0.
    pub sender_track: u64,
    /// When it was sent.
    pub sent: Instant,
    /// When its handler began.
    pub started: Instant,
}

/// Sees every delivery, on the thread that handles it.
pub trait Observer: Send + Sync + 'static {
    /// Runs before the handler. A panic here counts as the handler's.
    fn before(&self, _delivery: &Delivery) {}

    /// Runs after a handler that returned.
    fn after(&self, _delivery: &Delivery, _handler_time: Duration) {}
}

/// An observer for tests: it keeps every delivery, and can make one panic.
#[derive(Debug, Default)]
pub struct Recorder(Mutex<Recording>);

#[derive(Debug, Default)]
struct Recording {
    deliveries: Vec<Delivery>,
    traps: Vec<(&'static str, &'static str)>,
}

impl Recorder {
    /// Every delivery so far, in the order in which the handlers began.
    pub fn deliveries(&self) -> Vec<Delivery> {
        self.0.lock().deliveries.clone()
    }

    /// How many messages of a type have reached actors of a type.
    pub fn count(&self, actor: &str, message: &str) -> usize {
        let recording = self.0.lock();
        recording.deliveries.iter().filter(|d| d.actor == actor && d.message == message).count()
    }

    /// Makes the next such delivery panic in place of its handler. `"*"` matches any message.
    pub fn panic_on(&self, actor: &'static str, message: &'static str) {
        self.0.lock().traps.push((actor, message));
    }
}

impl Observer for Recorder {
    fn before(&self, delivery: &Delivery) {
        let mut recording = self.0.lock();
        recording.deliveries.push(delivery.clone());
        let trap = recording.traps.iter().position(|&(actor, message)| {
            actor == delivery.actor && (message == "*" || message == delivery.message)
        });
        if let Some(trap) = trap {
            recording.traps.remove(trap);
            drop(recording);
            // Unlike `panic!`, this prints no backtrace into the test's output.
            std::panic::resume_unwind(Box::new("injected panic"));
        }
    }
}
