//! The actor that owns the node's roster, and keeps it level with the disk and the peers.

use std::collections::BTreeSet;
use std::sync::Arc;

use actix::prelude::*;
use reknit_net::PeerId;
use reknit_supervise::Ctx;
use tokio::sync::watch;
use tokio::time::Instant;

use super::shared::Shared;
use crate::error::Error;
use crate::limits::DISK_INTERVAL;
use crate::replication::{Action, Found, Replication, Snapshot};
use crate::roster::bundle::Bundle;
use crate::roster::chain::Roster;
use crate::roster_file::RosterFile;
use crate::status::Status;
use crate::store::GuardianStore;
use crate::sync;
use crate::view::View;
use crate::whereabouts::Whereabouts;
use crate::wire::Hello;

pub(crate) struct RosterActor {
    state: Replication,
    shared: Shared,
    store: GuardianStore,
    view: watch::Sender<View>,
    hello: Option<Hello>,
    /// Peers to sync with that may be strangers.
    candidates: BTreeSet<PeerId>,
}

/// Takes records and votes, and the introduction of the peer that sent them.
#[derive(Message)]
#[rtype("Result<Arc<Roster>, Error>")]
pub(crate) struct Merge {
    pub bundle: Bundle,
    pub from: Option<(PeerId, Hello)>,
}

/// Casts this node's freeze vote, or withdraws it.
#[derive(Message)]
#[rtype("Result<Arc<Roster>, Error>")]
pub(crate) struct CastFreeze {
    pub stands: bool,
}

/// Compares rosters with a peer now.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct SyncWith(pub PeerId);

/// Asks when rosters were last compared with the coordinator.
#[derive(Message)]
#[rtype("Option<Instant>")]
pub(crate) struct LastHeard;

/// The roster's share of a status.
#[derive(Message)]
#[rtype(Status)]
pub(crate) struct Summarise;

impl RosterActor {
    pub fn new(
        shared: Shared,
        store: GuardianStore,
        view: watch::Sender<View>,
        hello: Option<Hello>,
        configured: &BTreeSet<PeerId>,
        candidates: BTreeSet<PeerId>,
        whereabouts: Whereabouts,
    ) -> Self {
        let local_peer = shared.transport.local_peer();
        let state = Replication::new(
            shared.public_key(),
            local_peer,
            configured | &candidates,
            shared.view(),
            whereabouts,
        );
        Self { state, shared, store, view, hello, candidates: &candidates - configured }
    }

    fn carry_out(&mut self, ctx: &mut Ctx<Self>) {
        while let Some(action) = self.state.next_action() {
            match action {
                Action::Publish(view) => {
                    self.view.send_replace(view);
                    self.shared.changed.notify_waiters();
                }
                Action::Emit(event) => self.shared.emit(event),
                Action::Sync(peer) => self.sync_with(peer, ctx),
                Action::Store(seen) => self.write(ctx, move |store| store.folder.write(&seen)),
                Action::NoteCaughtUp => self.write(ctx, GuardianStore::note_caught_up),
            }
        }
    }

    /// Makes a write on which nothing waits.
    fn write(
        &self,
        ctx: &mut Ctx<Self>,
        job: impl FnOnce(&GuardianStore) -> Result<(), Error> + Send + 'static,
    ) {
        let store = self.store.clone();
        let written = ctx.scope().blocking("store what was seen", move || job(&store));
        ctx.wait(written.into_actor(self).map(|written, _, _| {
            if let Ok(Err(error)) = written {
                tracing::warn!("what this node has seen of the others is not stored: {error}");
            }
        }));
    }

    fn sync_regularly(&mut self, ctx: &mut Ctx<Self>) {
        self.state.sync_all(Instant::now());
        self.carry_out(ctx);
        ctx.run_later(self.state.sync_interval(), Self::sync_regularly);
    }

    fn sync_with(&mut self, peer: PeerId, ctx: &mut Ctx<Self>) {
        let transport = self.shared.transport.clone();
        let hello = self.hello.clone();
        let roster = self.state.roster();
        let actor = ctx.address();
        let may_be_stranger = self.candidates.contains(&peer);
        let exchange = async move {
            if may_be_stranger {
                sync::expect_insider(&*transport, peer, roster.group()).await?;
            }
            let merge = async |hello: Option<Hello>, bundle| {
                let from = hello.map(|hello| (peer, hello));
                actor.send(Merge { bundle, from }).await?
            };
            sync::level(&*transport, peer, hello, roster, merge).await
        };
        ctx.spawn(exchange.into_actor(self).map(move |result, this, ctx| {
            match &result {
                Ok(_) => {}
                Err(error @ Error::Unreachable(_)) => tracing::debug!(%peer, "no sync: {error}"),
                Err(error) => tracing::warn!(%peer, "cannot compare rosters: {error}"),
            }
            this.state.sync_ended(Instant::now(), peer, result.ok());
            this.carry_out(ctx);
        }));
    }

    /// Picks up what a command stored beside the node, and writes what could not be written.
    fn watch_disk(&mut self, ctx: &mut Ctx<Self>) {
        let store = self.store.clone();
        let known = self.state.stamp().to_vec();
        let unstored = self.state.unstored().bundle().cloned();
        let roster = self.state.roster();
        let look = ctx.scope().blocking("watch the roster file", move || {
            if let Some(bundle) = unstored {
                return store_news(&store, &roster, &bundle, true).ok().flatten();
            }
            let unchanged = store.folder.stamp::<RosterFile>().is_ok_and(|stamp| stamp == known);
            (!unchanged).then(|| Found { stored: reread(&store), wanted: None })
        });
        ctx.wait(look.into_actor(self).map(|found, this, ctx| {
            if let Ok(Some(found)) = found {
                // Nobody waits for this read, and the status shows its failure.
                let _ = this.state.adopt(Instant::now(), found);
                this.carry_out(ctx);
            }
            ctx.run_later(DISK_INTERVAL, Self::watch_disk);
        }));
    }
}

fn reread(store: &GuardianStore) -> Result<Snapshot, Error> {
    // In this order, an edit in between only causes one more read.
    let stamp = store.folder.stamp::<RosterFile>()?;
    let file = RosterFile::read(&store.folder)?;
    Ok(Snapshot { stamp, roster: file.roster(), floor: file.floor, doubt: file.doubt })
}

/// Stores `bundle` if it adds to `roster`, or if the disk `is_behind` that.
fn store_news(
    store: &GuardianStore,
    roster: &Roster,
    bundle: &Bundle,
    is_behind: bool,
) -> Result<Option<Found>, Error> {
    // Tried in memory first, so that what is bad or old never touches the disk.
    let wanted = roster.merged(bundle)?;
    if wanted == *roster && !is_behind {
        return Ok(None);
    }
    let stored = store.merge(bundle).and_then(|_| reread(store));
    Ok(Some(Found { stored, wanted: Some(wanted) }))
}

impl Actor for RosterActor {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.sync_regularly(ctx);
        self.watch_disk(ctx);
    }
}

impl Supervised for RosterActor {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.state.restart();
    }
}

impl Handler<Merge> for RosterActor {
    type Result = AtomicResponse<Self, Result<Arc<Roster>, Error>>;

    fn handle(&mut self, Merge { bundle, from }: Merge, ctx: &mut Ctx<Self>) -> Self::Result {
        let roster = self.state.roster();
        let is_local = from.is_none();
        let newcomer = from.filter(|(peer, hello)| !self.state.is_located(&hello.key, *peer));
        // A host or a command that gives a vote again is told whether it is stored by now.
        let is_behind = is_local && self.state.unstored().bundle().is_some();
        if newcomer.is_none() && !is_behind && !roster.may_learn_from(&bundle) {
            let same = bundle.expect_group(roster.group()).map(|()| roster);
            return AtomicResponse::new(Box::pin(fut::ready(same)));
        }
        let store = self.store.clone();
        let unstored = self.state.unstored().clone();
        let job = ctx.scope().blocking("merge a roster", move || {
            let bundle = unstored.with(bundle)?;
            let found = store_news(&store, &roster, &bundle, is_behind)?;
            let located = match newcomer {
                Some((peer, hello)) => Some((hello.verify(roster.group(), peer)?, peer)),
                None => None,
            };
            Ok::<_, Error>((found, located))
        });
        AtomicResponse::new(Box::pin(job.into_actor(self).map(|done, this, ctx| {
            let (found, located) = done??;
            let now = Instant::now();
            let roster = match found {
                Some(found) => this.state.adopt(now, found),
                None => Ok(this.state.roster()),
            };
            if let Some((key, peer)) = located {
                this.state.locate(now, key, peer);
            }
            this.carry_out(ctx);
            roster
        })))
    }
}

impl Handler<CastFreeze> for RosterActor {
    type Result = ResponseActFuture<Self, Result<Arc<Roster>, Error>>;

    fn handle(&mut self, CastFreeze { stands }: CastFreeze, ctx: &mut Ctx<Self>) -> Self::Result {
        let key = self.shared.key.clone();
        let roster = self.state.roster();
        let vote = ctx.scope().blocking("sign a freeze", move || {
            let key = key.ok_or_else(|| Error::Invalid("this node has no key".into()))?;
            if stands { roster.freeze_vote(&key) } else { roster.freeze_withdrawal(&key) }
        });
        let actor = ctx.address();
        let cast = async move {
            let bundle = vote.await??;
            actor.send(Merge { bundle, from: None }).await?
        };
        Box::pin(cast.into_actor(self))
    }
}

impl Handler<SyncWith> for RosterActor {
    type Result = ();

    fn handle(&mut self, SyncWith(peer): SyncWith, ctx: &mut Ctx<Self>) {
        self.state.sync_requested(Instant::now(), peer);
        self.carry_out(ctx);
    }
}

impl Handler<Summarise> for RosterActor {
    type Result = MessageResult<Summarise>;

    fn handle(&mut self, _: Summarise, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(self.state.status(Instant::now()))
    }
}

impl Handler<LastHeard> for RosterActor {
    type Result = Option<Instant>;

    fn handle(&mut self, _: LastHeard, _: &mut Ctx<Self>) -> Self::Result {
        self.state.heard_from_coordinator()
    }
}
