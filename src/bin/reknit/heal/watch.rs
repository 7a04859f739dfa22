//! Follows one heal or verification to its end, with a progress bar.

use std::time::Duration;

use anyhow::{Context, Result, bail};
use futures::{FutureExt, StreamExt};
use indicatif::HumanCount;
use reknit::heal::{self, Cancel, GetStatus, Outcome, PeerStatus, Report};
use reknit::{Event, Node};
use serde::Serialize;

use super::observe::pace;
use crate::app::App;
use crate::progress_bar::PercentBar;
use crate::signals;

const REDRAW: Duration = Duration::from_millis(200);
const HOLES_SHOWN: usize = 10;

#[derive(Serialize)]
pub struct Ended {
    pub complete: bool,
    /// The last request's report, with the counts of all that this process made.
    #[serde(flatten)]
    pub report: Report,
    pub peers: Vec<PeerStatus>,
}

impl Ended {
    pub fn list_holes(&self) -> String {
        let shown = &self.report.holes[..self.report.holes.len().min(HOLES_SHOWN)];
        let mut text: String = shown.iter().map(|hole| format!("  {hole}\n")).collect();
        if let more @ 1.. = self.report.holes_left - shown.len() as u64 {
            text += &format!("  and {} more places\n", HumanCount(more));
        }
        text
    }
}

/// Calls `begin`, waits for a request to end for good, and shuts the node down.
pub async fn until_ended(
    app: &App,
    node: Node,
    begin: impl AsyncFnOnce(&Node) -> Result<()>,
) -> Result<Ended> {
    let ended = follow(&node, PercentBar::new(app), begin).await;
    // A state is not complete until it is on the disk.
    let closed = node.shutdown().await;
    ended.and_then(|ended| Ok(closed.map(|()| ended)?))
}

async fn follow(
    node: &Node,
    bar: PercentBar,
    begin: impl AsyncFnOnce(&Node) -> Result<()>,
) -> Result<Ended> {
    let healer = node.healer().context("the heal part is not running")?;
    let mut signal = signals::first(1)?.fuse();
    let mut events = node.subscribe().await;
    tokio::select! {
        biased;
        begun = begin(node) => begun?,
        () = &mut signal => bail!("interrupted before the walk began"),
    }
    let mut redraw = tokio::time::interval(REDRAW);
    let mut resumed = None;
    loop {
        tokio::select! {
            failure = node.failed() => return Err(failure.into()),
            () = &mut signal => healer.do_send(Cancel),
            _ = redraw.tick(), if !bar.is_hidden() => {
                if let Ok(status) = healer.send(GetStatus).await {
                    bar.show(status.percent, pace(&status));
                }
            }
            Some(Event::Heal(event)) = events.next() => match event {
                heal::Event::Failed(error) => return Err(error.into()),
                heal::Event::Finished(mut report) => {
                    report.resumed = *resumed.get_or_insert(report.resumed);
                    if report.outcome != Outcome::Superseded {
                        let status = healer.send(GetStatus).await?;
                        report.counts = status.counts;
                        return Ok(Ended { complete: report.is_complete(), report, peers: status.peers });
                    }
                }
                _ => {}
            },
        }
    }
}
