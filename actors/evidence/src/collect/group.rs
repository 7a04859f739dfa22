//! The attempts that are running, and the logs and events of their collection.

use std::collections::BTreeMap;

use reknit_net::PeerId;
use reknit_supervise::{Cause, Scope};
use tokio::sync::oneshot;
use tokio::time::Instant;

use super::state::{Action, CollectorState};
use super::{journal, schedule};
use crate::env::Env;
use crate::pool::messages::Progress;
use crate::report::{Ending, Event};

/// Carries out what the [`CollectorState`] decides about its attempts.
pub struct Group {
    pub state: CollectorState,
    env: Env,
    running: Vec<Running>,
    /// One for each open activation.
    flows: BTreeMap<u64, Cause>,
}

pub struct Running {
    pub peer: PeerId,
    pub scope: Scope,
    pub flow: Cause,
    pub progress: Progress,
    /// Why it failed, if it did. This comes once it and its workers have been joined.
    pub error: oneshot::Receiver<Option<String>>,
}

impl Group {
    pub fn new(state: CollectorState, env: Env) -> Self {
        Self { state, env, running: Vec::new(), flows: BTreeMap::new() }
    }

    /// Tells the state of each attempt that has ended.
    pub fn read_results(&mut self) {
        self.running.retain_mut(|attempt| {
            let Ok(error) = attempt.error.try_recv() else { return true };
            let peer = attempt.peer;
            let tally = *attempt.progress.borrow();
            let ending = Ending::of(error.is_none(), tally);
            attempt.flow.within(|| match &error {
                Some(error) => tracing::info!(%peer, ?ending, error, "evidence attempt failed"),
                None => tracing::debug!(%peer, ?ending, ?tally, "evidence attempt completed"),
            });
            self.state.attempt_ended(Instant::now(), ending);
            self.env.emit(Event::AttemptEnded { peer, ending, tally, error });
            false
        });
    }

    /// Carries out a step of a collection, in its activation's flow.
    pub fn carry_out(
        &mut self,
        activation: u64,
        action: schedule::Action,
        launch: impl Fn(PeerId, Instant) -> Option<Running>,
    ) {
        let flow = *self.flows.entry(activation).or_insert_with(Cause::new_flow);
        flow.within(|| match action {
            schedule::Action::Armed => {
                tracing::info!("this node is active: collecting evidence from its peers");
                self.env.emit(Event::Armed);
            }
            schedule::Action::Launch { peers, .. } if peers.is_empty() => {
                tracing::info!("no active peer to ask for evidence; trying again later");
            }
            schedule::Action::Launch { peers, deadline } => {
                for peer in &peers {
                    let attempt = launch(*peer, deadline);
                    self.running.extend(attempt);
                }
                self.env.emit(Event::GroupLaunched { peers });
            }
            schedule::Action::CancelGroup => {
                for attempt in &self.running {
                    attempt.scope.cancel();
                }
            }
            schedule::Action::GroupEnded { round, group } => journal::group_ended(round, group),
            schedule::Action::Ended(report) => {
                journal::collection_ended(report);
                self.flows.remove(&activation);
                self.env.emit(Event::CollectionEnded(report));
            }
        });
    }

    /// Waits for the attempts, so that the collection's last line has true counts.
    pub async fn close(self) {
        for attempt in &self.running {
            attempt.scope.shutdown().await;
        }
    }
}

impl Drop for Group {
    /// Here and not in `close`, so that a host that drops its runtime still gets the last line.
    fn drop(&mut self) {
        self.state.shut_down(Instant::now());
        self.read_results();
        while let Some(action) = self.state.next_action() {
            if let Action::Collect(activation, action) = action {
                self.carry_out(activation, action, |_, _| None);
            }
        }
    }
}
