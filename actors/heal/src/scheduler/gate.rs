//! The single-flight gate: which request runs, which join it, and which wait.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::report::{Heal, Outcome};

/// Someone who asked. `W` is the way back, if they wait for the report.
pub struct Caller<W> {
    pub waiter: Option<W>,
    pub patience: Option<Duration>,
    pub joined: Instant,
}

/// A request, and all who share it.
pub struct Ticket<W> {
    pub request: Heal,
    pub callers: Vec<Caller<W>>,
}

impl<W> Ticket<W> {
    /// Callers who do not wait are merged, so that asking again and again takes no memory.
    fn join(&mut self, caller: Caller<W>) {
        let unheard = self.callers.iter_mut().find(|known| known.waiter.is_none());
        match unheard {
            Some(known) if caller.waiter.is_none() => {
                known.patience = known.patience.zip(caller.patience).map(|(a, b)| a.max(b));
                known.joined = caller.joined;
            }
            _ => self.callers.push(caller),
        }
    }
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
    pub fn submit(&mut self, request: Heal, waiter: Option<W>, now: Instant) -> Vec<Ticket<W>> {
        let caller = Caller { waiter, patience: request.patience, joined: now };
        let running = self.running.iter_mut().filter(|_| self.stopping.is_none());
        let mut open_tickets = running.chain(&mut self.waiting);
        if let Some(ticket) = open_tickets.find(|ticket| ticket.request.answers(&request)) {
            ticket.join(caller);
            return Vec::new();
        }
        let mut tickets = self.running.iter().chain(&self.waiting);
        let takes_over = tickets.any(|ticket| request.supersedes(&ticket.request));
        let displaced = if takes_over { self.stop(Outcome::Superseded) } else { Vec::new() };
        self.waiting.push_back(Ticket { request, callers: vec![caller] });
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

    /// Those who share the running request.
    pub fn callers(&self) -> &[Caller<W>] {
        self.running.as_ref().map_or(&[], |ticket| &ticket.callers)
    }

    /// Takes some callers off the running request, which goes on for the others.
    pub fn release(&mut self, leaves: impl Fn(&Caller<W>) -> bool) -> Vec<Caller<W>> {
        let Some(ticket) = &mut self.running else { return Vec::new() };
        ticket.callers.extract_if(.., |caller| leaves(caller)).collect()
    }

    /// Lets the next request in, if none is running.
    pub fn admit(&mut self) -> Option<&Heal> {
        if self.running.is_some() {
            return None;
        }
        self.running = self.waiting.pop_front();
        self.running()
    }

    /// Ends the running request, and returns its callers.
    pub fn finish(&mut self) -> Vec<Caller<W>> {
        self.stopping = None;
        self.running.take().map_or_else(Vec::new, |ticket| ticket.callers)
    }
}
