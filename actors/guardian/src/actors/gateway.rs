//! The actor that admits inbound streams, and the serving of each.

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;

use actix::prelude::*;
use futures::{AsyncReadExt, AsyncWriteExt, StreamExt};
use reknit_net::admission::Admission;
use reknit_net::{Incoming, PeerId, Stream};
use reknit_supervise::{Ctx, Scope};
use tokio::sync::oneshot;

use super::guardian::Serve;
use super::line::Line;
use super::roster::{Merge, SyncWith};
use super::shared::Shared;
use super::shareholder::TakeStep;
use super::vote_stream::VoteStream;
use crate::call::{OUT_OF_TURN, SignedCall};
use crate::error::{Error, Rule};
use crate::handle::Guardians;
use crate::keys::{Hash, PublicKey};
use crate::limits::{
    EXCHANGE_TIMEOUT, MAX_STRANGER_STREAMS, MAX_STREAMS_PER_MEMBER, MAX_STREAMS_PER_STRANGER,
};
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::threshold::message::Basis;
use crate::threshold::reshare_scheduler::KeyKind;
use crate::view::View;
use crate::wire::{self, Hello, KeyCall, PROTOCOL, Reply, Request};

pub(crate) struct Gateway {
    service: Rc<Service>,
    /// Taken before the actor starts, so that the first peer is not turned away.
    incoming: Option<Incoming>,
    /// Open streams of configured or introduced peers.
    members: Admission<PeerId, ()>,
    /// Open streams of peers that were neither when the stream came.
    strangers: Admission<PeerId, ()>,
}

pub(crate) struct Service {
    pub shared: Shared,
    pub node: Guardians,
    pub hello: Option<Hello>,
    pub configured: BTreeSet<PeerId>,
    pub requesters: Vec<PublicKey>,
}

#[derive(Message)]
#[rtype("()")]
struct Inbound(PeerId, Stream);

impl Gateway {
    pub fn new(service: Service) -> Self {
        let incoming = Some(service.shared.transport.accept(PROTOCOL));
        Self {
            service: Rc::new(service),
            incoming,
            members: Admission::new(MAX_STREAMS_PER_MEMBER, usize::MAX),
            strangers: Admission::new(MAX_STREAMS_PER_STRANGER, MAX_STRANGER_STREAMS),
        }
    }

    fn streams(&mut self, is_member: bool) -> &mut Admission<PeerId, ()> {
        if is_member { &mut self.members } else { &mut self.strangers }
    }
}

impl Actor for Gateway {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let gateway = ctx.address();
        let transport = &self.service.shared.transport;
        let mut incoming = self.incoming.take().unwrap_or_else(|| transport.accept(PROTOCOL));
        ctx.scope().spawn(async move {
            while let Some((peer, stream)) = incoming.next().await {
                let _ = gateway.send(Inbound(peer, stream)).await;
            }
        });
    }
}

impl Supervised for Gateway {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.members.clear();
        self.strangers.clear();
    }
}

impl Handler<Inbound> for Gateway {
    type Result = ();

    fn handle(&mut self, Inbound(peer, stream): Inbound, ctx: &mut Ctx<Self>) {
        let located = self.service.shared.view.borrow().directory.values().any(|at| *at == peer);
        let is_member = located || self.service.configured.contains(&peer);
        let admitted = self.streams(is_member).try_admit(peer, ());
        let Some(slot) = admitted else {
            tracing::debug!(%peer, "dropping a guardian stream: too many are open");
            return;
        };
        let service = self.service.clone();
        let scope = ctx.scope().clone();
        let serve = async move { service.serve(&scope, peer, stream).await };
        ctx.spawn(serve.into_actor(self).map(move |(), this, _| {
            this.streams(is_member).remove(slot);
        }));
    }
}

impl Service {
    async fn serve(&self, scope: &Scope, peer: PeerId, mut stream: Stream) {
        let reply = self.reply(scope, peer, &mut stream).await.or_else(|error| {
            tracing::debug!(%peer, "a guardian request failed: {error}");
            match error {
                Error::Unreachable(_) | Error::Interrupted => Err(()),
                Error::Refused(Rule::NotCoordinator) => Ok(Reply::NotCoordinator),
                other => Ok(Reply::Refused(other.for_peer())),
            }
        });
        let Ok(reply) = reply else { return };
        let written = wire::write(&mut stream, &reply).await;
        if written.is_ok() {
            let _ = tokio::time::timeout(EXCHANGE_TIMEOUT, stream.close()).await;
        }
    }

    async fn reply(
        &self,
        scope: &Scope,
        peer: PeerId,
        stream: &mut Stream,
    ) -> Result<Reply, Error> {
        match wire::within(EXCHANGE_TIMEOUT, wire::read(stream)).await? {
            Request::Call(signed) => while_open(stream, self.answer(scope, peer, signed)).await,
            Request::Sync { hello, from, bundle, sharing } => {
                self.expect_group(bundle.group)?;
                bundle.expect_page()?;
                let is_catching_up = self.shared.view().is_catching_up;
                let roster = self.merge(bundle, hello.map(|hello| (peer, hello))).await?;
                let version = roster.head().version;
                let head = roster.head().hash();
                let hello = self.hello.clone();
                let bundle = roster.page_for(from, sharing);
                let sharing = roster.sharing_hash();
                Ok(Reply::Roster { hello, version, head, bundle, sharing, is_catching_up })
            }
            Request::Status { group } => {
                self.expect_group(group)?;
                let mut status = self.node.status().await.ok_or(Error::Interrupted)?;
                status.floor = None;
                status.counts.below_floor = 0;
                status.store_error = status.store_error.map(|_| "its disk failed".into());
                Ok(Reply::Status(status.into()))
            }
            Request::Token => {
                let group = self.shared.view().roster.group();
                Ok(Reply::Token(wire::token(group, self.shared.transport.local_peer(), peer)))
            }
            Request::Submit { hello, request } => {
                self.authorise(scope, peer, hello).await?;
                let receipts = self.node.submit(request.0).await?;
                relay(stream, receipts.map(|receipt| Reply::Receipt(receipt.into()))).await
            }
            Request::Sign { hello, request } => {
                self.authorise(scope, peer, hello).await?;
                let steps = self.node.sign(request.0).await?;
                relay(stream, steps.map(Reply::Signing)).await
            }
            Request::Keygen { hello, scheme, chain } => {
                self.authorise_coordinator(scope, peer, hello).await?;
                let generate = self.node.generate(KeyKind { scheme, chain });
                while_open(stream, generate).await.map(Reply::Generated)
            }
            Request::Refresh { hello } => {
                self.authorise_coordinator(scope, peer, hello).await?;
                while_open(stream, self.node.refresh_shares()).await.map(Reply::Refreshed)
            }
            // It keeps its slot though the stream closes, or steps could pile up without bound.
            Request::Key(call) => self.take_step(scope, peer, *call).await,
            Request::Relay { hello, guardian, step } => {
                self.authorise_coordinator(scope, peer, hello).await?;
                let (shared, roster) = (self.shared.clone(), self.shared.view().roster);
                if roster.sharing().is_some() {
                    return Err(Rule::HasKey.into());
                }
                let line = Line { shared, scope: scope.clone(), hello: self.hello.clone(), roster };
                while_open(stream, line.call(guardian, *step)).await.map(Reply::Key)
            }
            Request::Cosign { hello } => {
                let stream = VoteStream::accept(&self.shared, &self.node, peer, hello, stream);
                match stream.await?.cosign().await? {}
            }
            Request::Forward { hello } => {
                let stream = VoteStream::accept(&self.shared, &self.node, peer, hello, stream);
                match stream.await?.sign_forwarded().await? {}
            }
        }
    }

    /// Freeze votes count though the disk fails, so a bundle with no other news is still taken.
    async fn merge(
        &self,
        bundle: Bundle,
        from: Option<(PeerId, Hello)>,
    ) -> Result<Arc<Roster>, Error> {
        let merged = self.node.roster_actor.send(Merge { bundle: bundle.clone(), from }).await?;
        let roster = self.shared.view().roster;
        match merged {
            Err(Error::Store(_) | Error::Damaged { .. }) if !roster.may_learn_from(&bundle) => {
                Ok(roster)
            }
            other => other,
        }
    }

    /// Knowing the group id is what lets a peer read the roster, so the error does not name it.
    fn expect_group(&self, group: Hash) -> Result<(), Error> {
        let same = group == self.shared.view.borrow().roster.group();
        same.then_some(()).ok_or_else(|| Error::Invalid("I follow another group".into()))
    }

    async fn authorise(&self, scope: &Scope, peer: PeerId, hello: Hello) -> Result<(), Error> {
        let roster = self.shared.view().roster;
        let coordinator = roster.head().coordinator;
        if self.shared.public_key() != Some(coordinator) {
            return Err(Rule::NotCoordinator.into());
        }
        if hello.key != coordinator && !self.requesters.contains(&hello.key) {
            return Err(Rule::NotRequester(hello.key).into());
        }
        let check = move || hello.verify(roster.group(), peer);
        scope.blocking("check a requester", check).await??;
        Ok(())
    }

    async fn authorise_coordinator(
        &self,
        scope: &Scope,
        peer: PeerId,
        hello: Hello,
    ) -> Result<(), Error> {
        let asker = hello.key;
        self.authorise(scope, peer, hello).await?;
        if Some(asker) == self.shared.public_key() {
            Ok(())
        } else {
            Err(Rule::NotFromCoordinator.into())
        }
    }

    async fn take_step(&self, scope: &Scope, peer: PeerId, call: KeyCall) -> Result<Reply, Error> {
        let KeyCall { hello, basis, step, count } = call;
        let group = self.shared.view().roster.group();
        let sender = scope.blocking("check a caller", move || hello.verify(group, peer)).await??;
        let agrees = |view: &View| (Basis::of(&view.roster) == basis).then_some(());
        let view = self.shared.view();
        if agrees(&view).is_none() {
            self.node.roster_actor.send(SyncWith(peer)).await?;
            // Briefly, since it may be the caller that is behind.
            let patience = view.roster.sync_interval();
            let _ = tokio::time::timeout(patience, self.shared.wait_for(agrees)).await;
        }
        let reply = self.node.shareholder.send(TakeStep { sender, basis, step, count }).await??;
        Ok(Reply::Key(reply))
    }

    async fn answer(
        &self,
        scope: &Scope,
        peer: PeerId,
        signed: SignedCall,
    ) -> Result<Reply, Error> {
        self.expect_group(signed.call.group)?;
        let key = self.shared.key.clone().filter(|key| key.public() == signed.call.guardian);
        let key = key.ok_or(Rule::OtherGuardian)?;
        let named = signed.call.record;
        if self.shared.view().roster.record(named).is_none() {
            // The regular syncs ask every other peer meanwhile.
            self.node.roster_actor.send(SyncWith(peer)).await?;
            let fetched = self.shared.wait_for(|view| view.roster.record(named).map(drop));
            let _ = tokio::time::timeout(EXCHANGE_TIMEOUT, fetched).await;
        }
        let roster = self.shared.view().roster;
        let check = move || signed.verify(&roster).map(|()| signed.call);
        let call = scope.blocking("check a call", check).await??;
        if call.pass == OUT_OF_TURN {
            // No pass id guards it against a replay, and a receipt shows it to anyone.
            let is_caller = |view: &View| {
                (view.directory.get(&view.roster.head().coordinator) == Some(&peer)).then_some(())
            };
            let patience = self.shared.view().roster.sync_interval();
            let located = tokio::time::timeout(patience, self.shared.wait_for(is_caller)).await;
            located.map_err(|_| Rule::NotFromCoordinator)?;
        }
        let (consent, given) = oneshot::channel();
        self.node.guardian.send(Serve { call: call.clone(), consent }).await?;
        let outcome = given.await.map_err(|_| Error::Interrupted)??;
        Ok(Reply::Response(
            scope.blocking("sign a response", move || call.respond(&key, outcome)).await?,
        ))
    }
}

/// Accepts a request, and writes each of `replies` as it comes.
async fn relay(
    stream: &mut Stream,
    mut replies: impl futures::Stream<Item = Reply> + Unpin,
) -> Result<Reply, Error> {
    wire::write(stream, &Reply::Accepted).await?;
    while let Some(reply) = while_open(stream, async { Ok(replies.next().await) }).await? {
        wire::write(stream, &reply).await?;
    }
    Ok(Reply::Finished)
}

/// Gives up on `work` once the peer closes the stream, or breaks the protocol by sending more.
async fn while_open<T>(
    stream: &mut Stream,
    work: impl Future<Output = Result<T, Error>>,
) -> Result<T, Error> {
    let mut byte = [0];
    tokio::select! {
        biased;
        done = work => done,
        _ = stream.read(&mut byte) => Err(Error::Unreachable("the peer closed the stream".into())),
    }
}
