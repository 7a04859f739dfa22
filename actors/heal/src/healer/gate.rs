//! The single-flight gate: which request runs, which join it, and which wait.

use std::collections::VecDeque;

use crate::report::{Heal, Mode, Outcome};

/// A request and everyone who waits for its report.
pub struct Ticket<W> {
    pub request: Heal,
    pub waiters: Vec<W>,
}

pub struct Gate<W> {
    running: Option<Ticket<W>>,
    /// How the running request is to end, if it has been told to.
    stopping: Option<Outcome>,
    waiting: VecDeque<Ticket<W>>,
}

impl<W> Default for Gate<W> {
    fn default() -> Self {
        Self { running: None, stopping: None, waiting: VecDeque::new() }
    }
}

impl<W> Gate<W> {
    /// Returns the waiting tickets that `request` displaces.
    pub fn submit(&mut self, request: Heal, waiter: Option<W>) -> Vec<Ticket<W>> {
        let running = self.running.iter_mut().filter(|_| self.stopping.is_none());
        if let Some(ticket) = running.chain(&mut self.waiting).find(|t| t.request.answers(&request))
        {
            ticket.waiters.extend(waiter);
            return Vec::new();
        }
        let is_pivot_move = matches!(request.mode, Mode::Resume | Mode::Rescan)
            && self.running.iter().chain(&self.waiting).any(|t| t.request.root != request.root);
        let displaced = if is_pivot_move { self.stop(Outcome::Superseded) } else { Vec::new() };
        self.waiting.push_back(Ticket { request, waiters: waiter.into_iter().collect() });
        displaced
    }

    /// Tells the running request to end, and returns the waiting tickets.
    pub fn stop(&mut self, outcome: Outcome) -> Vec<Ticket<W>> {
        self.stopping = self.running.is_some().then_some(outcome);
        self.waiting.drain(..).collect()
    }

    pub fn stopping(&self) -> Option<Outcome> {
        self.stopping
    }

    pub fn running(&self) -> Option<&Heal> {
        self.running.as_ref().map(|ticket| &ticket.request)
    }

    /// The request that is running or is next to.
    pub fn upcoming(&self) -> Option<&Heal> {
        self.running().or(self.waiting.front().map(|ticket| &ticket.request))
    }

    /// Lets the next request in, if none is running.
    pub fn admit(&mut self) -> Option<&Heal> {
        if self.running.is_some() {
            return None;
        }
        self.running = self.waiting.pop_front();
        self.running()
    }

    pub fn finish(&mut self) -> Option<Ticket<W>> {
        self.stopping = None;
        self.running.take()
    }
}
