//! The actor that sends one snapshot to one peer. It never sends ahead of an ACK: Bifrost loses
//! whatever it reads past a frame.

use actix::prelude::*;
use reknit_supervise::{Ctx, Finish, Scope};
use tokio::time::timeout;

use super::snapshot::SpooledSnapshot;
use crate::env::Env;
use crate::error::{Error, Failure};
use crate::format::kind::Kind;
use crate::format::subject::Subject;
use crate::host::interface::ask;
use crate::import::services::Services;
use crate::pool::messages::Snapshot;
use crate::wire::{Control, DATA, Framed, PIECE};

const BATCH: &str = "a batch";

pub struct Export(pub Finish<Result<(), Failure>>);

/// A stream whose request has been read.
#[derive(Message)]
#[rtype(result = "()")]
pub struct Serve {
    pub services: Services,
    pub wire: Framed,
}

impl Actor for Export {
    type Context = Ctx<Self>;
}

impl Handler<Serve> for Export {
    type Result = ();

    fn handle(&mut self, Serve { services, mut wire }: Serve, ctx: &mut Ctx<Self>) {
        let scope = ctx.scope().clone();
        let run = async move {
            let exchange = async { send(&mut wire, take(&services, &scope).await?, &scope).await };
            let deadline = services.env.config.state_sync_timeout;
            timeout(deadline, exchange).await.unwrap_or(Err(Failure::Deadline))?;
            wire.close().await;
            Ok(())
        };
        ctx.spawn(run.into_actor(self).map(|result, export, ctx| export.0.with(result, ctx)));
    }
}

async fn take(services: &Services, scope: &Scope) -> Result<SpooledSnapshot, Error> {
    let env = &services.env;
    let mut buckets = Vec::new();
    for bucket in services.pool.send(Snapshot).await? {
        // An errata may have come to block a Monero transaction since it was admitted.
        let subject = &bucket.subject;
        let monero =
            subject.kind() == Kind::ObservedTx && subject.chain().eq_ignore_ascii_case("XMR");
        if !monero || is_still_admitted(env, subject).await {
            buckets.push(bucket);
        }
    }
    let folder = services.folder.clone();
    let job = scope.clone();
    scope.blocking("spool snapshot", move || SpooledSnapshot::write(&buckets, folder, &job)).await?
}

/// As in Bifrost, a subject that the host cannot judge is left out, and the rest is served.
async fn is_still_admitted(env: &Env, subject: &Subject) -> bool {
    ask(env.config.host_timeout, env.host.admit(subject)).await.unwrap_or_else(|error| {
        tracing::warn!(%error, "a Monero transaction is left out of a snapshot");
        false
    })
}

async fn send(wire: &mut Framed, snapshot: SpooledSnapshot, scope: &Scope) -> Result<(), Failure> {
    wire.send(Control::Begin { batches: snapshot.lengths.len() as u32 }).await?;
    if snapshot.lengths.is_empty() {
        return wire.expect(Control::Done).await;
    }
    wire.expect(Control::AckBegin).await?;
    let mut offset = 0;
    for (index, &length) in (0..).zip(&snapshot.lengths) {
        wire.send(Control::Header { index, length: length as u32 }).await?;
        match index {
            0 => wire.expect(Control::AckHeader).await?,
            // A bounded Bifrost imports the last batch before it reads on.
            _ => wire.expect_eventually(Control::AckHeader).await?,
        }
        let frame = async |wire: &mut Framed| {
            wire.write(BATCH, &[&(length as u32 + 1).to_le_bytes()[..], &[DATA]].concat()).await?;
            for at in (0..length).step_by(PIECE) {
                let piece = snapshot.file.read(scope, offset + at as u64, PIECE.min(length - at));
                wire.write(BATCH, &piece.await?).await?;
            }
            Ok(())
        };
        wire.in_time(BATCH, frame).await?;
        wire.expect(Control::AckData).await?;
        offset += length as u64;
    }
    wire.send(Control::End).await?;
    wire.expect_eventually(Control::Done).await
}
