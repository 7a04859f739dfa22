//! A walk of the real healer, and a pivot move during or after it.

use std::sync::Arc;
use std::time::{Duration, Instant};

use actix::Addr;
use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures::future::{BoxFuture, ready};
use reknit::heal::{
    AddSource, B256, Bytes, Config, FetchError, GetStatus, Heal, Healer, NodeSource, NodeStore,
    ParityStore, Request, Status,
};
use reknit::supervise::Scope;
use serde_json::{Value, json};

const POLL: Duration = Duration::from_millis(2);
/// The queue has passed its peak once it is this much shorter.
const PAST_PEAK: f64 = 0.97;
/// Lower peaks are those of the first levels.
const LEAST_PEAK: u64 = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
pub enum Moment {
    Never,
    AtLongestQueue,
    AfterWalk,
}

struct StoreSource(ParityStore);

impl NodeSource for StoreSource {
    fn name(&self) -> String {
        "store".into()
    }

    fn fetch(&self, request: Request) -> BoxFuture<'static, Result<Vec<Bytes>, FetchError>> {
        let values = request.items.iter().filter_map(|item| self.0.read(item).ok()?);
        Box::pin(ready(Ok(values.map(Bytes::from).collect())))
    }
}

/// Walks `root`, and at `moment` moves to `new_root`, which `peer` holds.
///
/// The move lasts from its request until the new root is complete, or its walk has resumed.
pub async fn pivot(
    store: ParityStore,
    root: B256,
    peer: ParityStore,
    new_root: B256,
    moment: Moment,
) -> Result<Value> {
    let healer = Healer::start(&Scope::default(), Arc::new(store), Config::default())?;
    healer.do_send(AddSource(Arc::new(StoreSource(peer))));
    let began = Instant::now();
    let walk = healer.send(Heal::rescan(root));
    let mut queued = 0;
    if moment == Moment::AtLongestQueue {
        queued = longest_queue(&healer).await?;
    } else {
        ensure!(walk.await??.is_complete());
    }

    let moved = Instant::now();
    let mut move_seconds = 0.0;
    if moment != Moment::Never {
        let heal = healer.send(Heal::root(new_root));
        until(&healer, |status| has_moved(status, queued)).await?;
        move_seconds = moved.elapsed().as_secs_f64();
        ensure!(heal.await??.is_complete());
    }
    let seconds = began.elapsed().as_secs_f64();
    let counts = healer.send(GetStatus).await?.counts;
    Ok(
        json!({"seconds": seconds, "move_seconds": move_seconds, "queued": queued, "counts": counts}),
    )
}

/// While it fetches the difference, the status shows that short queue and not the walk's.
fn has_moved(status: &Status, queued_before: u64) -> bool {
    let has_resumed = queued_before > 0 && status.queued > queued_before / 2;
    !status.running || (status.healed_by_walk > 0 && has_resumed)
}

async fn longest_queue(healer: &Addr<Healer>) -> Result<u64> {
    let mut peak = 0;
    let is_past_peak = |status: &Status| {
        peak = peak.max(status.queued);
        !status.running || (peak > LEAST_PEAK && (status.queued as f64) < peak as f64 * PAST_PEAK)
    };
    let status = until(healer, is_past_peak).await?;
    ensure!(status.running, "the state is too small for a long queue");
    Ok(status.queued)
}

async fn until(
    healer: &Addr<Healer>,
    mut is_reached: impl FnMut(&Status) -> bool,
) -> Result<Status> {
    loop {
        let status = healer.send(GetStatus).await?;
        if is_reached(&status) {
            return Ok(status);
        }
        tokio::time::sleep(POLL).await;
    }
}
