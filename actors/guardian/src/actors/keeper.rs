//! The actor that owns the node's roster, and keeps it level with the disk and the peers.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use reknit_net::PeerId;
use reknit_supervise::Ctx;
use tokio::sync::watch;
use tokio::time::Instant;

use super::{Shared, View};
use crate::home::Ledger;
use crate::limits::{DISK_INTERVAL, MAX_STRANGER_STREAMS, SYNC_INTERVAL};
use crate::roster::unstored::Unstored;
use crate::wire::Hello;
use crate::{Bundle, Counts, Error, Event, Home, PublicKey, Roster, Status, sync};

pub(crate) struct Keeper {
    shared: Shared,
    home: Home,
    view: watch::Sender<View>,
    hello: Option<Hello>,
    configured: BTreeSet<PeerId>,
    /// Peers with a sync under way, and whether there has been news since it began.
    syncing: BTreeMap<PeerId, bool>,
    /// When the last completed sync with each key began.
    heard: BTreeMap<PublicKey, Instant>,
    /// The first line of the ledger as last read.
    stamp: Vec<u8>,
    unstored: Unstored,
    store_error: Option<String>,
}

/// Takes records and votes, and the introduction of the peer that sent them.
#[derive(Message)]
#[rtype("Result<Arc<Roster>, Error>")]
pub(crate) struct Merge {
    pub bundle: Bundle,
    pub from: Option<(PeerId, Hello)>,
}

/// Casts this node's freeze vote.
#[derive(Message)]
#[rtype("Result<Arc<Roster>, Error>")]
pub(crate) struct CastFreeze;

/// Compares rosters with a peer now.
#[derive(Message)]
#[rtype("()")]
pub(crate) struct SyncWith(pub PeerId);

/// The roster's share of a status.
#[derive(Message)]
#[rtype(Status)]
pub(crate) struct Summarise;

/// What a job that edited or reread the ledger found.
struct Found {
    stored: Result<(Vec<u8>, Ledger), Error>,
    /// The roster that should have been stored.
    wanted: Option<Roster>,
}

impl Keeper {
    pub fn new(
        shared: Shared,
        home: Home,
        view: watch::Sender<View>,
        hello: Option<Hello>,
        configured: BTreeSet<PeerId>,
    ) -> Self {
        Self {
            shared,
            home,
            view,
            hello,
            configured,
            syncing: BTreeMap::new(),
            heard: BTreeMap::new(),
            stamp: Vec::new(),
            unstored: Unstored::default(),
            store_error: None,
        }
    }

    fn roster(&self) -> Arc<Roster> {
        self.view.borrow().roster.clone()
    }

    fn sync_regularly(&mut self, ctx: &mut Ctx<Self>) {
        self.sync_all(ctx);
        let interval = self.roster().head().timing.probe_interval;
        ctx.run_later(interval.clamp(SYNC_INTERVAL.0, SYNC_INTERVAL.1), Self::sync_regularly);
    }

    fn sync_all(&mut self, ctx: &mut Ctx<Self>) {
        let located = self.shared.view().directory;
        let peers: BTreeSet<_> = located.values().chain(&self.configured).copied().collect();
        peers.into_iter().for_each(|peer| self.sync_with(peer, ctx));
    }

    fn sync_with(&mut self, peer: PeerId, ctx: &mut Ctx<Self>) {
        let under_way = self.syncing.contains_key(&peer);
        if peer == self.shared.transport.local_peer() {
            return;
        }
        self.syncing.insert(peer, under_way);
        if under_way {
            return;
        }
        let (transport, keeper) = (self.shared.transport.clone(), ctx.address());
        let (hello, roster, began) = (self.hello.clone(), self.roster(), Instant::now());
        let exchange = async move {
            let merge = async |hello: Option<Hello>, bundle| {
                keeper.send(Merge { bundle, from: hello.map(|hello| (peer, hello)) }).await?
            };
            sync::level(&*transport, peer, hello, roster, merge).await
        };
        ctx.spawn(exchange.into_actor(self).map(move |result, this, ctx| {
            let directory = this.shared.view().directory;
            let keys = directory.iter().filter(|(_, at)| **at == peer);
            match result {
                Ok(()) => this.heard.extend(keys.map(|(key, _)| (*key, began))),
                Err(error @ Error::Unreachable(_)) => tracing::debug!(%peer, "no sync: {error}"),
                Err(error) => tracing::warn!(%peer, "cannot compare rosters: {error}"),
            }
            if this.syncing.remove(&peer) == Some(true) {
                this.sync_with(peer, ctx);
            }
        }));
    }

    /// Picks up what a command stored beside the node.
    fn watch_disk(&mut self, ctx: &mut Ctx<Self>) {
        let (home, known) = (self.home.clone(), self.stamp.clone());
        let look = ctx.scope().blocking("watch the roster file", move || {
            let unchanged = home.disk.stamp::<Ledger>().is_ok_and(|stamp| stamp == known);
            (!unchanged).then(|| Found { stored: reread(&home), wanted: None })
        });
        ctx.wait(look.into_actor(self).map(|found, this, ctx| {
            if let Ok(Some(found)) = found {
                drop(this.adopt(found, ctx));
            }
            ctx.run_later(DISK_INTERVAL, Self::watch_disk);
        }));
    }

    fn adopt(&mut self, found: Found, ctx: &mut Ctx<Self>) -> Result<Arc<Roster>, Error> {
        self.shared.note_store(&mut self.store_error, &found.stored);
        let before = self.shared.view();
        let mut view = before.clone();
        let stored = found.stored.map(|(stamp, ledger)| {
            (view.roster, view.floor) = (Arc::new(ledger.roster()), ledger.floor);
            stamp
        });
        // With no stamp, the next look at the disk rereads it and so sees that it is mended.
        self.stamp = stored.as_ref().cloned().unwrap_or_default();
        if let Some(wanted) = &found.wanted {
            self.unstored.written(wanted, stored.is_ok());
        }
        view.frozen = self.unstored.freezes(&view.roster);
        if view.roster.head() != before.roster.head() {
            Arc::make_mut(&mut view.directory).retain(|key, _| view.roster.involves(key));
            self.heard.retain(|key, _| view.roster.involves(key));
        }
        self.publish(view.clone());
        self.announce(&before, &view);
        if view.roster != before.roster {
            self.sync_all(ctx);
        }
        stored.map(|_| view.roster)
    }

    fn publish(&self, view: View) {
        self.view.send_replace(view);
        self.shared.changed.notify_waiters();
    }

    fn announce(&self, before: &View, after: &View) {
        let (old, new, emit) = (&before.roster, &after.roster, |event| self.shared.emit(event));
        if new.head() != old.head() {
            emit(Event::RosterChanged(new.head().clone()));
            let seated = self.shared.public_key().is_some_and(|key| new.head().seats(&key));
            if seated && new.head().timing.short_window < after.floor {
                emit(Event::BelowFloor(new.head().timing.short_window));
            }
        }
        for rival in new.rivals() {
            if !old.rivals().iter().any(|known| known.record == rival.record) {
                emit(Event::Forked(rival.record.hash()));
            }
        }
        for conflict in new.conflicts().iter().filter(|c| !old.conflicts().contains(c)) {
            emit(Event::Conflict(conflict.guardian));
        }
        if after.frozen != before.frozen {
            emit(if after.frozen { Event::Frozen } else { Event::Unfrozen });
        }
    }

    fn locate(&mut self, key: PublicKey, peer: PeerId, ctx: &mut Ctx<Self>) {
        if self.roster().involves(&key) {
            let mut view = self.shared.view();
            Arc::make_mut(&mut view.directory).insert(key, peer);
            self.publish(view);
            self.sync_with(peer, ctx);
        }
    }

    /// A freeze needs a guardian from any threshold, so hearing from a threshold would reveal it.
    fn in_touch(&self) -> Option<Duration> {
        let (roster, own) = (self.roster(), self.shared.public_key());
        let age = |key: &PublicKey| match own == Some(*key) {
            true => Some(Duration::ZERO),
            false => self.heard.get(key).map(Instant::elapsed),
        };
        let head = roster.head();
        let mut ages: Vec<_> = head.guardians.iter().filter_map(age).collect();
        ages.sort();
        let coordinator = self.heard.get(&head.coordinator).map(Instant::elapsed);
        let age = coordinator.into_iter().chain(ages.get(head.threshold - 1).copied()).min()?;
        Some(Duration::from_millis(age.as_millis() as u64))
    }
}

fn reread(home: &Home) -> Result<(Vec<u8>, Ledger), Error> {
    // In this order, an edit in between only causes one more read.
    Ok((home.disk.stamp::<Ledger>()?, home.disk.read()?))
}

impl Actor for Keeper {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.sync_regularly(ctx);
        self.watch_disk(ctx);
    }
}

impl Supervised for Keeper {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.syncing.clear();
        self.stamp.clear();
    }
}

impl Handler<Merge> for Keeper {
    type Result = AtomicResponse<Self, Result<Arc<Roster>, Error>>;

    fn handle(&mut self, Merge { bundle, from }: Merge, ctx: &mut Ctx<Self>) -> Self::Result {
        let View { roster, directory, .. } = self.shared.view();
        let from = from.filter(|(peer, hello)| directory.get(&hello.key) != Some(peer));
        if from.is_none() && !roster.may_learn_from(&bundle) {
            let same = bundle.expect_group(roster.group()).map(|()| roster);
            return AtomicResponse::new(Box::pin(fut::ready(same)));
        }
        let (home, unstored) = (self.home.clone(), self.unstored.clone());
        let job = ctx.scope().blocking("merge a roster", move || {
            let bundle = unstored.with(bundle)?;
            // Tried in memory first, so that what is bad or old never touches the disk.
            let wanted = roster.merged(&bundle)?;
            let from = from
                .map(|(peer, hello)| Ok::<_, Error>((hello.verify(roster.group(), peer)?, peer)));
            let found = (wanted != *roster).then(|| Found {
                stored: home.merge(&bundle).and_then(|_| reread(&home)),
                wanted: Some(wanted),
            });
            Ok::<_, Error>((found, from.transpose()?))
        });
        AtomicResponse::new(Box::pin(job.into_actor(self).map(|done, this, ctx| {
            let (found, from) = done??;
            let roster = found.map_or(Ok(this.roster()), |found| this.adopt(found, ctx));
            from.into_iter().for_each(|(key, peer)| this.locate(key, peer, ctx));
            roster
        })))
    }
}

impl Handler<CastFreeze> for Keeper {
    type Result = ResponseActFuture<Self, Result<Arc<Roster>, Error>>;

    fn handle(&mut self, _: CastFreeze, ctx: &mut Ctx<Self>) -> Self::Result {
        let (key, roster, keeper) = (self.shared.key.clone(), self.roster(), ctx.address());
        let vote = ctx.scope().blocking("sign a freeze", move || {
            let key = key.ok_or_else(|| Error::Invalid("this node has no key".into()))?;
            roster.freeze_vote(&key)
        });
        let cast = async move { keeper.send(Merge { bundle: vote.await??, from: None }).await? };
        Box::pin(cast.into_actor(self))
    }
}

impl Handler<SyncWith> for Keeper {
    type Result = ();

    fn handle(&mut self, SyncWith(peer): SyncWith, ctx: &mut Ctx<Self>) {
        // Any stranger can ask for this, by naming a record that does not exist.
        let known = self.configured.len() + self.view.borrow().directory.len();
        if self.syncing.len() < known + MAX_STRANGER_STREAMS {
            self.sync_with(peer, ctx);
        }
    }
}

impl Handler<Summarise> for Keeper {
    type Result = MessageResult<Summarise>;

    fn handle(&mut self, _: Summarise, _: &mut Ctx<Self>) -> Self::Result {
        let View { roster, frozen, floor, .. } = self.shared.view();
        let (freeze_votes, freeze_votes_needed) = roster.freeze_votes();
        MessageResult(Status {
            key: self.shared.public_key(),
            head: roster.head().clone(),
            frozen,
            freeze_votes,
            freeze_votes_needed,
            rivals: roster.rivals().iter().map(|rival| rival.record.hash()).collect(),
            conflicts: roster.conflicts().iter().map(|conflict| conflict.guardian).collect(),
            in_touch: self.in_touch(),
            floor: Some(floor),
            served_pass: None,
            pass: None,
            requests: 0,
            counts: Counts::default(),
            store_error: self.store_error.clone(),
        })
    }
}
