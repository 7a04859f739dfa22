//! The actor that asks one peer for its snapshot.
//!
//! One half reads frames onto the spool and acknowledges them at once. The other hands spooled
//! batches to workers as memory allows. Only the final ACK waits for the second, and only for as
//! long as every Bifrost waits for that ACK.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use actix::prelude::*;
use futures::StreamExt;
use futures::channel::{mpsc, oneshot};
use futures::stream::FuturesUnordered;
use reknit_net::{PeerId, Transport};
use reknit_supervise::{Ctx, Finish, Scope};
use tokio::time::{Instant, timeout, timeout_at};

use crate::error::{Error, Failure};
use crate::import::services::Services;
use crate::import::{Budget, Imported, Resource, Spool, Spooled};
use crate::pool::messages::Progress;
use crate::wire::{Control, DATA, Framed, MAX_BATCH, PIECE, PROTOCOL};

const BATCH: &str = "a batch of the announced length";
/// The longest that `done` waits for the imports. THORNode 3.22's Bifrost gives up after 40 s.
const DONE_WITHIN: Duration = Duration::from_secs(30);

pub struct PeerAttempt(pub Finish<Result<(), Failure>>);

#[derive(Message)]
#[rtype(result = "()")]
pub struct Transfer {
    pub services: Services,
    pub transport: Arc<dyn Transport>,
    pub peer: PeerId,
    pub deadline: Instant,
    pub progress: Progress,
}

impl Actor for PeerAttempt {
    type Context = Ctx<Self>;
}

impl Handler<Transfer> for PeerAttempt {
    type Result = ();

    fn handle(&mut self, transfer: Transfer, ctx: &mut Ctx<Self>) {
        let run = transfer.run(ctx.scope().clone()).into_actor(self);
        ctx.spawn(run.map(|result, attempt, ctx| attempt.0.with(result, ctx)));
    }
}

impl Transfer {
    async fn run(self, scope: Scope) -> Result<(), Failure> {
        let exchange = timeout_at(self.deadline, self.exchange(&scope)).await;
        let (wire, imported) = exchange.unwrap_or(Err(Failure::Deadline))?;
        let _ = timeout_at(self.deadline, wire.close_and_linger()).await;
        match imported {
            Imported::Whole => Ok(()),
            Imported::Incomplete(cause) => Err(Failure::Incomplete(cause)),
        }
    }

    async fn exchange(&self, scope: &Scope) -> Result<(Framed, Imported), Failure> {
        let env = &self.services.env;
        if let Some(address) = env.active_set().and_then(|set| set.peers.get(&self.peer)?.clone()) {
            self.transport.add_peer(address);
        }
        let stream = self.transport.open(self.peer, PROTOCOL).await.map_err(Failure::Dial)?;
        let mut wire = Framed::new(stream, env.config.frame_timeout);
        // The spool's quota bounds this queue.
        let (spooled, waiting) = mpsc::unbounded();
        let (report_imported, all_imported) = oneshot::channel();
        let receiving = async {
            self.receive(&mut wire, spooled, scope).await?;
            let _ = timeout(DONE_WITHIN, all_imported).await;
            // The whole snapshot is on the spool, so a failure here must not stop its import.
            Ok::<_, Failure>(wire.send(Control::Done).await)
        };
        let importing = async {
            let imported = self.import(waiting, scope).await?;
            let _ = report_imported.send(());
            Ok(imported)
        };
        let (done, imported) = futures::try_join!(receiving, importing)?;
        done?;
        Ok((wire, imported))
    }

    async fn receive(
        &self,
        wire: &mut Framed,
        spooled: mpsc::UnboundedSender<Spooled>,
        scope: &Scope,
    ) -> Result<(), Failure> {
        wire.send(Control::Request).await?;
        let count =
            |frame| if let Control::Begin { batches } = frame { Some(batches) } else { None };
        let batches = wire.receive("the batch count", count).await?;
        if batches == 0 {
            return Ok(());
        }
        wire.send(Control::AckBegin).await?;
        let mut spool = Spool::default();
        for expected in 0..batches {
            let header = |frame| match frame {
                Control::Header { index, length: length @ ..=MAX_BATCH } if index == expected => {
                    Some(length)
                }
                _ => None,
            };
            let length = wire.receive("the next batch's header, within 20 MB", header).await?;
            let place = spool.reserve(&self.services, scope, length).await?;
            wire.send(Control::AckHeader).await?;
            wire.in_time(BATCH, async |wire| receive_batch(wire, &place, scope).await).await?;
            wire.send(Control::AckData).await?;
            if length > 0 {
                let _ = spooled.unbounded_send(place);
            }
        }
        wire.expect(Control::End).await
    }

    /// Ends when the queue has closed and every worker has been joined, or at the first error.
    async fn import(
        &self,
        waiting: mpsc::UnboundedReceiver<Spooled>,
        scope: &Scope,
    ) -> Result<Imported, Error> {
        let mut ready = pin!(
            waiting
                .then(async |place| {
                    let memory = Budget::acquire(
                        &self.services.budget,
                        Resource::Memory,
                        place.length.into(),
                    );
                    let memory = memory.await?;
                    Ok::<_, Error>((place.take(scope).await?, memory))
                })
                .fuse()
        );
        let mut workers = FuturesUnordered::new();
        let mut whole = Imported::Whole;
        loop {
            tokio::select! {
                biased;
                Some(imported) = workers.next() => {
                    if let incomplete @ Imported::Incomplete(_) = imported? {
                        whole = incomplete;
                    }
                }
                Some(next) = ready.next() => {
                    let (batch, memory) = next?;
                    let progress = self.progress.clone();
                    workers.push(self.services.import(scope, batch.into(), memory, progress));
                }
                else => return Ok(whole),
            }
        }
    }
}

async fn receive_batch(wire: &mut Framed, place: &Spooled, scope: &Scope) -> Result<(), Failure> {
    let framed = wire.read_length(BATCH).await?;
    if framed != place.length + 1 {
        return Err(Failure::Length(BATCH, framed));
    }
    let mut piece = vec![0];
    wire.read(BATCH, &mut piece).await?;
    if piece != [DATA] {
        return Err(Failure::Unexpected(BATCH, piece));
    }
    let length = place.length as usize;
    for at in (0..length).step_by(PIECE) {
        piece.resize(PIECE.min(length - at), 0);
        wire.read(BATCH, &mut piece).await?;
        piece = place.write(scope, at, piece).await?;
    }
    Ok(())
}
