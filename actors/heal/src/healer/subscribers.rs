//! Delivers the healer's events, without ever waiting for a subscriber.

use tokio::sync::broadcast;

use crate::report::Event;

/// Events that may wait for one subscriber. Beyond that, the oldest are dropped.
const QUEUE_LEN: usize = 256;

#[derive(Default)]
pub struct Subscribers {
    /// One queue for each subscriber, so that a slow one holds back no other's progress events.
    queues: Vec<broadcast::Sender<Event>>,
}

impl Subscribers {
    pub fn subscribe(&mut self) -> broadcast::Receiver<Event> {
        self.queues.retain(|queue| queue.receiver_count() > 0);
        let (queue, events) = broadcast::channel(QUEUE_LEN);
        self.queues.push(queue);
        events
    }

    pub fn publish(&self, event: &Event) {
        let is_progress = matches!(event, Event::Progress(_));
        for queue in &self.queues {
            // Progress enters only an empty queue, so it never pushes another event out.
            if !is_progress || queue.is_empty() {
                _ = queue.send(event.clone());
            }
        }
    }
}
