//! The coordinator's line to the guardians, for calls about the threshold key.

use std::sync::Arc;

use reknit_supervise::Scope;

use super::shared::Shared;
use crate::error::{Error, Rule};
use crate::keys::PublicKey;
use crate::limits::EXCHANGE_TIMEOUT;
use crate::roster::chain::Roster;
use crate::threshold::census::ShareCount;
use crate::threshold::message::{Basis, KeyReply, KeyStep};
use crate::view::View;
use crate::wire::{self, Hello, KeyCall, Reply, Request};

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
        self.call_with(guardian, step, None).await
    }

    /// As [`Line::call`], and shows the guardian a count of the shares.
    pub async fn call_with(
        &self,
        guardian: PublicKey,
        step: KeyStep,
        count: Option<ShareCount>,
    ) -> Result<KeyReply, Error> {
        let hello = self.hello.clone().ok_or(Rule::NotCoordinator)?;
        let basis = Basis::of(&self.roster);
        // A copy of a whole data directory can prove its share, and must not be dealt the next one.
        let must_be_home = matches!(step, KeyStep::Open(_));
        let locate = |view: &View| {
            let peer = view.directory.get(&guardian).copied();
            peer.filter(|_| !(must_be_home && view.away.contains(&guardian)))
        };
        let request = Request::Key(KeyCall { hello, basis, step, count }.into());
        let exchange = async {
            let peer = self.shared.wait_for(locate).await;
            wire::ask(&*self.shared.transport, peer, &request).await
        };
        match wire::within(EXCHANGE_TIMEOUT, exchange).await?.0 {
            Reply::Key(reply) => Ok(reply),
            other => Err(other.unwelcome()),
        }
    }
}
