//! The actor that owns the export slots.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use futures::StreamExt;
use reknit_net::admission::Admission;
use reknit_net::{PeerId, Stream, Transport};
use reknit_supervise::{Ctx, Scope};
use tokio::time::Instant;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::export::{Export, Serve};
use crate::error::Failure;
use crate::import::services::Services;
use crate::report::{Event, ExportStatus};
use crate::wire::{Control, Framed, PROTOCOL};

/// Snapshots served at once, each to another peer.
pub const EXPORT_SLOTS: usize = 2;
/// Streams that may be waiting to state their request. They hold no slot, and the oldest makes
/// room for a new one, so silent streams keep nobody out.
const MAX_PENDING: usize = 64;
/// How long a request waits for a slot. THORNode 3.22's Bifrost asks only once, so a reset costs it
/// the evidence. It also observes nothing while it asks, so the wait is short.
const SLOT_WAIT: Duration = Duration::from_secs(5);
/// Requests that may wait for a slot: more than there are active validators.
const MAX_QUEUED: usize = 128;

pub struct Exporter {
    services: Services,
    transport: Arc<dyn Transport>,
    /// Streams that have not stated their request. Their peers are not told apart.
    pending: Admission<(), Scope>,
    /// By number, so that a late message from before a restart frees no newer export's slot.
    slots: BTreeMap<u64, PeerId>,
    /// Requests that wait for a slot, oldest first, each with the time at which it is reset.
    queue: VecDeque<(Instant, Request)>,
    exports: u64,
    status: ExportStatus,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Request {
    peer: PeerId,
    wire: Framed,
}

#[derive(Message)]
#[rtype(result = "()")]
struct ExportEnded {
    number: u64,
    peer: PeerId,
    error: Option<String>,
}

/// A queued request may have waited for long enough.
#[derive(Message)]
#[rtype(result = "()")]
struct WaitEnded;

#[derive(Message)]
#[rtype(result = "ExportStatus")]
pub struct GetExportStatus;

impl Exporter {
    pub fn new(services: Services, transport: Arc<dyn Transport>) -> Self {
        Self {
            services,
            transport,
            pending: Admission::new(MAX_PENDING, MAX_PENDING),
            slots: BTreeMap::new(),
            queue: VecDeque::new(),
            exports: 0,
            status: ExportStatus::default(),
        }
    }

    fn refusal(&self, peer: PeerId) -> Option<&'static str> {
        let env = &self.services.env;
        if env.config.serve_active_only && !env.active_set().is_some_and(|set| set.contains(peer)) {
            Some("it is not in the active set")
        } else if self.slots.values().any(|served| *served == peer) {
            Some("it is already being served")
        } else if self.queue.iter().any(|(_, queued)| queued.peer == peer) {
            Some("it is already waiting")
        } else if self.queue.len() >= MAX_QUEUED {
            Some("too many requests are waiting")
        } else {
            None
        }
    }

    /// Dropping the stream resets it, which is the protocol's only way to say no.
    fn refuse(&mut self, Request { peer, .. }: Request, reason: &str) {
        self.status.refused += 1;
        tracing::debug!(%peer, reason, "refused a request for evidence");
    }

    fn fill_slots(&mut self, ctx: &mut Ctx<Self>) {
        while self.slots.len() < EXPORT_SLOTS
            && let Some(request) = self.take_next_request()
        {
            self.start_export(request, ctx);
        }
    }

    /// Each server has an order of its own. In order of arrival, the last of a burst of requesters
    /// would be last at every server that it asks, and none would serve it.
    fn take_next_request(&mut self) -> Option<Request> {
        let seed = xxh3_64(&self.transport.local_peer().to_bytes());
        let rank = |index: &usize| xxh3_64_with_seed(&self.queue[*index].1.peer.to_bytes(), seed);
        let next = (0..self.queue.len()).min_by_key(rank)?;
        self.queue.remove(next).map(|(_, request)| request)
    }

    fn start_export(&mut self, Request { peer, wire }: Request, ctx: &mut Ctx<Self>) {
        self.exports += 1;
        let number = self.exports;
        let exporter = ctx.address();
        self.slots.insert(number, peer);
        let export = ctx.scope().once(Export, move |result| {
            let error = match result {
                Ok(sent) => sent.err().map(|failure| failure.to_string()),
                Err(death) => Some(death.to_string()),
            };
            exporter.do_send(ExportEnded { number, peer, error });
        });
        export.do_send(Serve { services: self.services.clone(), wire });
    }
}

async fn read_request(mut wire: Framed) -> Option<Framed> {
    match wire.expect(Control::Request).await {
        Ok(()) => return Some(wire),
        // A pushed snapshot, which begins with 2, is reset like any other breach.
        Err(Failure::Unexpected(_, frame)) if !matches!(frame.first(), None | Some(1 | 2)) => {
            wire.send(Control::UnknownType).await.ok()?;
            wire.close_and_linger().await;
        }
        Err(_) => {}
    }
    None
}

impl Actor for Exporter {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        let incoming = self.transport.accept(PROTOCOL);
        ctx.add_stream(incoming.map(|(peer, stream)| Inbound { peer, stream }));
    }
}

impl Supervised for Exporter {
    /// The old exports have been joined by now.
    fn restarting(&mut self, _: &mut Ctx<Self>) {
        self.slots.clear();
        self.queue.clear();
    }
}

/// A stream that a peer has opened. It is a type of its own so that traces show this name.
struct Inbound {
    peer: PeerId,
    stream: Stream,
}

impl StreamHandler<Inbound> for Exporter {
    fn handle(&mut self, Inbound { peer, stream }: Inbound, ctx: &mut Ctx<Self>) {
        self.pending.retain(|waiting| waiting.running() > 0);
        let waiting = ctx.scope().child();
        let (_, oldest) = self.pending.admit((), waiting.clone());
        if let Some(oldest) = oldest {
            oldest.cancel();
        }
        let exporter = ctx.address();
        let wire = Framed::new(stream, self.services.env.config.frame_timeout);
        waiting.spawn(async move {
            if let Some(wire) = read_request(wire).await {
                let _ = exporter.send(Request { peer, wire }).await;
            }
        });
    }

    /// The network stopping first is no failure of this actor.
    fn finished(&mut self, _: &mut Ctx<Self>) {}
}

impl Handler<Request> for Exporter {
    type Result = ();

    fn handle(&mut self, request: Request, ctx: &mut Ctx<Self>) {
        if let Some(reason) = self.refusal(request.peer) {
            return self.refuse(request, reason);
        }
        self.queue.push_back((Instant::now() + SLOT_WAIT, request));
        self.fill_slots(ctx);
        if !self.queue.is_empty() {
            ctx.notify_later(WaitEnded, SLOT_WAIT);
        }
    }
}

impl Handler<WaitEnded> for Exporter {
    type Result = ();

    fn handle(&mut self, _: WaitEnded, _: &mut Ctx<Self>) {
        let now = Instant::now();
        while let Some((_, request)) = self.queue.pop_front_if(|(until, _)| *until <= now) {
            self.refuse(request, "both slots are in use");
        }
    }
}

impl Handler<ExportEnded> for Exporter {
    type Result = ();

    fn handle(&mut self, ExportEnded { number, peer, error }: ExportEnded, ctx: &mut Ctx<Self>) {
        self.slots.remove(&number);
        self.fill_slots(ctx);
        match error {
            None => self.status.completed += 1,
            Some(_) => self.status.failed += 1,
        }
        tracing::debug!(%peer, error, "an evidence export ended");
        self.services.env.emit(Event::ExportEnded { peer, error });
    }
}

impl Handler<GetExportStatus> for Exporter {
    type Result = MessageResult<GetExportStatus>;

    fn handle(&mut self, _: GetExportStatus, _: &mut Ctx<Self>) -> Self::Result {
        MessageResult(ExportStatus { running: self.slots.len() as u64, ..self.status.clone() })
    }
}
