//! The serving end of a stream about a validator's votes, from a coordinator or a standby.

use std::convert::Infallible;

use reknit_net::{PeerId, Stream};
use serde::de::DeserializeOwned;
use tokio::sync::oneshot;

use super::remote_signer::{ReachesQuorum, SignForNode};
use super::roster::SyncWith;
use super::shared::Shared;
use super::shareholder::Cosign;
use crate::error::{Error, Rule};
use crate::handle::Guardians;
use crate::keys::PublicKey;
use crate::limits::EXCHANGE_TIMEOUT;
use crate::validator::cosigner::Nonces;
use crate::validator::message::{Answer, Forward, Forwarded, Outcome, Readiness};
use crate::wire::{self, Hello, Reply};

pub(super) struct VoteStream<'a> {
    shared: &'a Shared,
    node: &'a Guardians,
    peer: PeerId,
    sender: PublicKey,
    stream: &'a mut Stream,
}

impl<'a> VoteStream<'a> {
    pub async fn accept(
        shared: &'a Shared,
        node: &'a Guardians,
        peer: PeerId,
        hello: Hello,
        stream: &'a mut Stream,
    ) -> Result<Self, Error> {
        let accepted = Self { shared, node, peer, sender: hello.key, stream };
        accepted.check_sender()?;
        hello.verify(shared.view().roster.group(), peer)?;
        wire::write(accepted.stream, &Reply::Accepted).await?;
        Ok(accepted)
    }

    /// Answers calls as a guardian.
    pub async fn cosign(mut self) -> Result<Infallible, Error> {
        let mut nonces = Nonces::default();
        loop {
            let cosign = Cosign { sender: self.sender, call: self.next().await?, nonces };
            let answered = self.node.shareholder.send(cosign).await?;
            if let Err(Error::Refused(Rule::OtherBasis)) = answered {
                self.node.roster_actor.send(SyncWith(self.peer)).await?;
            }
            let answer;
            (answer, nonces) = answered.unwrap_or_else(|error| {
                let outcome = Outcome::Failed(error.for_peer());
                (
                    Answer { outcome, readiness: Readiness::Unable(error.for_peer()) },
                    Nonces::default(),
                )
            });
            wire::write(self.stream, &answer).await?;
        }
    }

    /// Has the requests of another coordinator's nodes signed.
    pub async fn sign_forwarded(mut self) -> Result<Infallible, Error> {
        let signer = &self.node.remote_signer;
        loop {
            let mut result = None;
            if let Some(request) = self.next::<Forward>().await? {
                let (reply, signed) = oneshot::channel();
                signer.send(SignForNode { request, is_forwarded: true, reply }).await?;
                result = signed.await.ok();
            }
            let reaches_quorum = signer.send(ReachesQuorum).await?;
            wire::write(self.stream, &Forwarded { result, reaches_quorum }).await?;
        }
    }

    async fn next<T: DeserializeOwned>(&mut self) -> Result<T, Error> {
        let call = wire::within(EXCHANGE_TIMEOUT, wire::read(self.stream)).await?;
        self.check_sender().map(|()| call)
    }

    fn check_sender(&self) -> Result<(), Error> {
        if !self.shared.view().roster.head().asks_votes(&self.sender) {
            return Err(Rule::NotFromCoordinator.into());
        }
        Ok(())
    }
}
