//! The actor that dials one CometBFT node, and answers its requests.

use std::convert::Infallible;
use std::io;
use std::time::Duration;

use actix::prelude::*;
use reknit_supervise::Ctx;
use reknit_supervise::text::{clipped, printable};
use tokio::sync::{oneshot, watch};
use tokio::time::Instant;

use super::remote_signer::{NodeNews, RemoteSigner, SignForNode};
use super::shared::Shared;
use crate::validator::address::PrivvalAddr;
use crate::validator::message::{SignRequest, SignResult};
use crate::validator::privval;
use crate::validator::refusal::{Refusal, Unsigned};
use crate::validator::socket::NodeSocket;

/// A node that starts waits only 3 s for its signer.
const REDIAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct PrivvalDialer {
    pub shared: Shared,
    /// Its place among the nodes of the setup.
    pub node: usize,
    pub address: PrivvalAddr,
    pub signer: Addr<RemoteSigner>,
    pub serves: watch::Receiver<bool>,
}

impl PrivvalDialer {
    async fn run(self) {
        let (mut serves, node) = (self.serves.clone(), &self.address);
        let mut last_failure = None;
        while serves.wait_for(|serves| *serves).await.is_ok() {
            let mut was_served = false;
            let failure = tokio::select! {
                Err(error) = self.serve(&mut was_served) => error.to_string(),
                _ = serves.wait_for(|serves| !serves) => "another coordinator must serve it".into(),
            };
            self.note_served(false);
            if was_served || last_failure.as_ref() != Some(&failure) {
                tracing::warn!(%node, "not signing for a CometBFT node: {failure}");
            }
            last_failure = Some(failure);
            tokio::time::sleep(REDIAL).await;
        }
    }

    async fn serve(&self, was_served: &mut bool) -> io::Result<Infallible> {
        let mut socket = NodeSocket::dial(&self.address).await?;
        loop {
            let message = socket.read().await?;
            if !std::mem::replace(was_served, true) {
                tracing::info!(node = %self.address, "signing for a CometBFT node");
                self.note_served(true);
            }
            let roster = self.shared.view().roster;
            let Some((key, chain)) = roster.threshold_key().zip(roster.validator_chain()) else {
                return Err(io::Error::other("the roster has no validator's key"));
            };
            let sign = async |request| self.sign(request).await;
            let (reply, refusal) = privval::answer(message, &key, chain, sign).await;
            if let Some(refusal) = refusal {
                self.note_refusal(&refusal);
            }
            socket.write(reply).await?;
        }
    }

    async fn sign(&self, request: SignRequest) -> SignResult {
        let (began, (reply, result)) = (Instant::now(), oneshot::channel());
        self.signer.do_send(SignForNode { request, is_forwarded: false, reply });
        let restarted = |_| Refusal::new(Unsigned::Missed, "the signer has restarted");
        let signatures = result.await.map_err(restarted)??;
        self.signer.do_send(NodeNews::Signed(began.elapsed()));
        Ok(signatures)
    }

    fn note_served(&self, is_served: bool) {
        self.signer.do_send(NodeNews::Served { node: self.node, is_served });
    }

    fn note_refusal(&self, refusal: &Refusal) {
        self.signer.do_send(NodeNews::Unsigned(refusal.kind));
        let (node, text) = (&self.address, printable(clipped(&refusal.text).chars()));
        // Of several nodes, all but the quickest are refused in the ordinary course.
        if matches!(refusal.kind, Unsigned::Regression | Unsigned::Conflict) {
            tracing::debug!(%node, "not signed: {text}");
        } else {
            tracing::warn!(%node, "not signed: {text}");
        }
    }
}

impl Actor for PrivvalDialer {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.note_served(false);
        ctx.spawn(self.clone().run().into_actor(self));
    }
}

impl Supervised for PrivvalDialer {}
