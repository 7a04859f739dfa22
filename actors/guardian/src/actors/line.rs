//! The coordinator's line to the guardians, for calls about the threshold key.

use std::sync::Arc;

use reknit_supervise::Scope;

use super::Shared;
use crate::limits::EXCHANGE_TIMEOUT;
use crate::threshold::message::{Basis, KeyCall, KeyReply, KeyStep};
use crate::wire::{self, Hello, Reply, Request};
use crate::{Error, PublicKey, Roster, Rule};

#[derive(Clone)]
pub(super) struct Line {
    pub shared: Shared,
    pub scope: Scope,
    pub hello: Option<Hello>,
    /// What the calls assume.
    pub roster: Arc<Roster>,
}

impl Line {
    /// Returns the guardian's reply, unchecked.
    pub async fn call(&self, guardian: PublicKey, step: KeyStep) -> Result<KeyReply, Error> {
        let hello = self.hello.clone().ok_or(Rule::NotCoordinator)?;
        let basis = Basis::of(&self.roster);
        let request = Request::Key(KeyCall { hello, basis, step }.into());
        let exchange = async {
            let peer = self.shared.wait_for(|view| view.directory.get(&guardian).copied()).await;
            wire::ask(&*self.shared.transport, peer, &request).await
        };
        match wire::within(EXCHANGE_TIMEOUT, exchange).await?.0 {
            Reply::Key(reply) => Ok(reply),
            other => Err(other.unwelcome()),
        }
    }
}
