//! The actor that gets a validator's requests signed, by the guardians or by another coordinator. It is
//! idle on a node that is neither coordinator nor standby, or whose key is no validator's.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use actix::prelude::*;
use reknit_supervise::{Ctx, Scope};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::time::Instant;

use super::link::{LinkNews, keep_link};
use super::shared::{Describe, Shared};
use crate::folder::Folder;
use crate::keys::PublicKey;
use crate::status::Event;
use crate::validator::message::{
    Answer, Call, Forward, Forwarded, SignRequest, SignResult, Signed,
};
use crate::validator::refusal::Unsigned;
use crate::validator::router::{self, Router};
use crate::validator::signer::{self, Signer};
use crate::validator::status::SignerStatus;
use crate::view::View;
use crate::wire::{Hello, Request};

pub(crate) struct RemoteSigner {
    shared: Shared,
    folder: Folder,
    hello: Option<Hello>,
    /// The zero of the signer's and the router's times.
    origin: Instant,
    timer: Option<SpawnHandle>,
    signer: Signer,
    router: Router,
    guardians: Links<Call>,
    others: Links<Forward>,
    has_read_last: bool,
    replies: BTreeMap<u64, oneshot::Sender<SignResult>>,
    next_request: u64,
    /// Whether nodes should be dialled.
    serves: watch::Sender<bool>,
    /// The nodes that send requests, by their place in the setup.
    served: BTreeSet<usize>,
    counts: SignerStatus,
    bad_shares: u64,
}

/// The tasks that keep streams open, and the streams that are.
struct Links<C> {
    tasks: BTreeMap<PublicKey, Scope>,
    open: BTreeMap<PublicKey, mpsc::UnboundedSender<C>>,
}

impl<C> Links<C> {
    fn new() -> Self {
        Self { tasks: BTreeMap::new(), open: BTreeMap::new() }
    }

    /// Has a task for each of `wanted` and no other. Returns the keys that were dropped.
    fn keep(&mut self, wanted: &[PublicKey], start: impl Fn(PublicKey) -> Scope) -> Vec<PublicKey> {
        for key in wanted {
            self.tasks.entry(*key).or_insert_with(|| start(*key));
        }
        let dropped = self.tasks.extract_if(.., |key, _| !wanted.contains(key));
        let cancel = |(key, task): (PublicKey, Scope)| {
            task.cancel();
            key
        };
        dropped.map(cancel).collect()
    }

    fn send(&self, key: &PublicKey, call: C) {
        if let Some(stream) = self.open.get(key) {
            let _ = stream.send(call);
        }
    }
}

#[derive(Message)]
#[rtype("()")]
pub(crate) struct SignForNode {
    pub request: SignRequest,
    /// Another coordinator has passed it on, so it goes no further.
    pub is_forwarded: bool,
    pub reply: oneshot::Sender<SignResult>,
}

#[derive(Message)]
#[rtype(bool)]
pub(crate) struct ReachesQuorum;

/// What a dialer has seen of its node.
#[derive(Message)]
#[rtype("()")]
pub(super) enum NodeNews {
    Served { node: usize, is_served: bool },
    Signed(Duration),
    Unsigned(Unsigned),
}

#[derive(Message)]
#[rtype("()")]
enum News {
    Wake,
    View,
    Guardian(PublicKey, LinkNews<Call, Box<Answer>>),
    Other(PublicKey, LinkNews<Forward, Box<Forwarded>>),
}

impl RemoteSigner {
    pub fn new(
        shared: Shared,
        folder: Folder,
        hello: Option<Hello>,
        nodes: usize,
        serves: watch::Sender<bool>,
    ) -> Self {
        Self {
            signer: Signer::new(shared.view().roster),
            shared,
            folder,
            hello,
            origin: Instant::now(),
            timer: None,
            router: Router::default(),
            guardians: Links::new(),
            others: Links::new(),
            has_read_last: false,
            replies: BTreeMap::new(),
            next_request: 0,
            serves,
            served: BTreeSet::new(),
            counts: SignerStatus { nodes, ..SignerStatus::default() },
            bad_shares: 0,
        }
    }

    fn is_on_duty(&self, view: &View) -> bool {
        let is_named =
            self.shared.public_key().is_some_and(|key| view.roster.head().asks_votes(&key));
        is_named && view.roster.validator_chain().is_some()
    }

    fn leader(&self, view: &View) -> Option<PublicKey> {
        let now = self.origin.elapsed();
        let able =
            if self.signer.queue.reaches_quorum(now) { self.shared.public_key() } else { None };
        self.router.leader(now, view.roster.head(), able)
    }

    /// Keeps a stream to each holder, and to each other coordinator.
    fn follow_roster(&mut self, ctx: &mut Ctx<Self>) {
        let (view, Some(hello)) = (self.shared.view(), self.hello.clone()) else { return };
        let (mut holders, mut others) = (Vec::new(), Vec::new());
        if self.is_on_duty(&view) {
            holders.extend(view.roster.sharing().iter().flat_map(|sharing| &sharing.holders));
            others.extend(view.roster.head().coordinators().filter(|key| *key != hello.key));
            self.read_last(ctx);
        }
        let opening = Request::Cosign { hello: hello.clone() };
        let start = |key| start_link(&self.shared, ctx, key, opening.clone(), News::Guardian);
        for dropped in self.guardians.keep(&holders, start) {
            self.signer.queue.unlink(&dropped);
        }
        let opening = Request::Forward { hello };
        let start = |key| start_link(&self.shared, ctx, key, opening.clone(), News::Other);
        for dropped in self.others.keep(&others, start) {
            self.router.unlink(&dropped);
        }
    }

    fn read_last(&mut self, ctx: &mut Ctx<Self>) {
        if std::mem::replace(&mut self.has_read_last, true) {
            return;
        }
        let folder = self.folder.clone();
        let read = ctx.scope().blocking("read the last signature", move || folder.read::<Signed>());
        ctx.wait(read.into_actor(self).map(|read, this, _| {
            if let Ok(Ok(signed)) = read {
                this.signer.remember(signed);
            }
        }));
    }

    /// Does all that is due, and sets the timer for what is next.
    fn drive(&mut self, ctx: &mut Ctx<Self>) {
        let (now, view) = (self.origin.elapsed(), self.shared.view());
        let router_wake = self.router.advance(now);
        while let Some(action) = self.router.next_action() {
            match action {
                router::Action::Send(other, forward) => self.others.send(&other, forward),
                router::Action::SignHere(id, request) => self.signer.request(now, id, request),
                router::Action::Reply(id, result) => {
                    if let Ok(signatures) = &result {
                        self.signer.remember(signatures.signed.clone());
                    }
                    self.reply(id, result);
                }
            }
        }
        let signer_wake = self.signer.advance(now, &view);
        while let Some((guardian, call)) = self.signer.queue.next_call() {
            self.guardians.send(&guardian, call);
        }
        self.carry_out(ctx);
        self.guardians.open.retain(|guardian, _| self.signer.queue.is_linked(guardian));
        self.others.open.retain(|other, _| self.router.is_linked(other));

        // A node takes one signer at a time, so one that is cut off must make room for a standby.
        let is_cut_off = self.signer.queue.is_empty() && self.leader(&view).is_none();
        let makes_room = is_cut_off && !view.roster.head().standbys.is_empty();
        let serves = self.is_on_duty(&view) && !makes_room;
        self.serves.send_if_modified(|was| std::mem::replace(was, serves) != serves);

        if let Some(timer) = self.timer.take() {
            ctx.cancel_future(timer);
        }
        let wake = router_wake.into_iter().chain(signer_wake).min();
        let wait = wake.map(|wake| wake.saturating_sub(self.origin.elapsed()));
        self.timer = wait.map(|wait| ctx.notify_later(News::Wake, wait));
    }

    fn carry_out(&mut self, ctx: &mut Ctx<Self>) {
        while let Some(action) = self.signer.next_action() {
            match action {
                signer::Action::Store(signed) => return self.store(signed, ctx),
                signer::Action::Reply(id, result) => self.reply(id, result),
                signer::Action::BadShare(guardian) => {
                    self.bad_shares += 1;
                    self.shared.emit(Event::BadShare(guardian));
                }
            }
        }
    }

    /// The file is not synced. If it is lost, the same bytes get a second signature, which is no offence.
    fn store(&mut self, signed: Signed, ctx: &mut Ctx<Self>) {
        let folder = self.folder.clone();
        let write = ctx.scope().blocking("store a signature", move || folder.overwrite(&signed));
        ctx.wait(write.into_actor(self).map(|written, this, ctx| {
            if let Ok(Err(error)) = written {
                tracing::warn!("the last signature is not stored: {error}");
            }
            this.carry_out(ctx);
        }));
    }

    fn reply(&mut self, id: u64, result: SignResult) {
        if let Some(reply) = self.replies.remove(&id) {
            let _ = reply.send(result);
        }
    }
}

fn start_link<C, A>(
    shared: &Shared,
    ctx: &Ctx<RemoteSigner>,
    key: PublicKey,
    opening: Request,
    news: fn(PublicKey, LinkNews<C, A>) -> News,
) -> Scope
where
    C: serde::Serialize + 'static,
    A: serde::de::DeserializeOwned + 'static,
{
    let (scope, actor) = (ctx.scope().child(), ctx.address());
    let report = async move |it| _ = actor.send(news(key, it)).await;
    scope.spawn(keep_link(shared.clone(), key, opening, report));
    scope
}

impl Actor for RemoteSigner {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let actor = ctx.address();
        self.shared.on_each_view(ctx.scope(), move || actor.do_send(News::View));
    }
}

impl Supervised for RemoteSigner {
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.signer = Signer::new(self.shared.view().roster);
        self.router = Router::default();
        (self.guardians, self.others) = (Links::new(), Links::new());
        self.has_read_last = false;
        self.replies.clear();
        self.timer = None;
    }
}

impl Handler<News> for RemoteSigner {
    type Result = ();

    fn handle(&mut self, news: News, ctx: &mut Ctx<Self>) {
        match news {
            News::Wake => {}
            News::View => self.follow_roster(ctx),
            News::Guardian(key, LinkNews::Opened(stream)) => {
                self.guardians.open.insert(key, stream);
                self.signer.queue.link(key);
            }
            News::Guardian(key, LinkNews::Answered(answer)) => {
                self.signer.answered(self.origin.elapsed(), key, *answer);
            }
            News::Guardian(key, LinkNews::Closed) => self.signer.queue.unlink(&key),
            News::Other(key, LinkNews::Opened(stream)) => {
                self.others.open.insert(key, stream);
                self.router.link(key);
            }
            News::Other(other, LinkNews::Answered(answer)) => {
                if let Some(key) = self.shared.view().roster.threshold_key() {
                    self.router.answered(other, *answer, &key);
                }
            }
            News::Other(key, LinkNews::Closed) => self.router.unlink(&key),
        }
        self.drive(ctx);
    }
}

impl Handler<SignForNode> for RemoteSigner {
    type Result = ();

    fn handle(&mut self, asked: SignForNode, ctx: &mut Ctx<Self>) {
        let leader = if asked.is_forwarded { None } else { self.leader(&self.shared.view()) };
        self.next_request += 1;
        self.replies.insert(self.next_request, asked.reply);
        self.router.request(self.origin.elapsed(), leader, self.next_request, asked.request);
        self.drive(ctx);
    }
}

impl Handler<ReachesQuorum> for RemoteSigner {
    type Result = bool;

    fn handle(&mut self, _: ReachesQuorum, _: &mut Ctx<Self>) -> bool {
        self.signer.queue.reaches_quorum(self.origin.elapsed())
    }
}

impl Handler<NodeNews> for RemoteSigner {
    type Result = ();

    fn handle(&mut self, news: NodeNews, _: &mut Ctx<Self>) {
        match news {
            NodeNews::Served { node, is_served: true } => _ = self.served.insert(node),
            NodeNews::Served { node, is_served: false } => _ = self.served.remove(&node),
            NodeNews::Signed(took) => {
                self.counts.signed += 1;
                self.counts.signing_time += took;
            }
            NodeNews::Unsigned(kind) => *self.counts.unsigned.entry(kind).or_default() += 1,
        }
    }
}

impl Handler<Describe> for RemoteSigner {
    type Result = MessageResult<Describe>;

    fn handle(&mut self, Describe(mut status): Describe, _: &mut Ctx<Self>) -> Self::Result {
        let (view, queue) = (self.shared.view(), &self.signer.queue);
        if let Some(key) = &mut status.threshold_key {
            key.bad_shares += self.bad_shares;
        }
        if let Some(validator) = &mut status.validator
            && self.is_on_duty(&view)
        {
            let absent = queue.absent(self.origin.elapsed());
            validator.signer = Some(SignerStatus {
                nodes_served: self.served.len(),
                last_signed: self.signer.last().map(|last| last.signable.place),
                quorum: queue.quorum(),
                ready: queue.signers().filter(|key| !absent.contains_key(key)).copied().collect(),
                absent,
                leader: self.leader(&view),
                ..self.counts.clone()
            });
        }
        MessageResult(status)
    }
}
