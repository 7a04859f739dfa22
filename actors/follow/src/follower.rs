//! Keeps a target root that peers still serve, by watching a trusted endpoint's head.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Supervised, WrapFuture};
use alloy_primitives::{B256, U64};
use reknit_supervise::{Ctx, Scope};
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use tokio::time::{Instant, timeout};
use url::Url;

use crate::error::Error;
use crate::pace::{self, Pace};
use crate::rpc::{Block, Rpc};

/// Peers keep 128 states. Half of that leaves time for a move to take effect.
pub(crate) const MAX_AGE: u64 = 64;

/// The pivot; until there is one, the last failure.
type Latest = Option<Result<Block, Error>>;

/// What the polls have shown.
#[derive(Debug, Clone, Default)]
struct Health {
    /// The pivot's number, and when it was the endpoint's head.
    pivot: Option<(u64, Instant)>,
    stale_at: Option<Instant>,
    /// Of the last poll.
    failure: Option<String>,
}

/// How well a [`Follower`] keeps up.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct FollowStatus {
    /// The number of the block whose state is the target, once a poll has succeeded.
    pub block: Option<u64>,
    /// The time since that block was the endpoint's newest.
    pub age_seconds: Option<u64>,
    /// Whether there is no such block, or the endpoint has missed three polls and ten seconds.
    pub stale: bool,
    /// Why the last poll failed, if it did.
    pub error: Option<String>,
}

/// The state root of a recent block. It changes when that block is 64 blocks old, or leaves the
/// chain.
#[derive(Debug, Clone)]
pub struct Follower {
    rpc: Rpc,
    latest: watch::Receiver<Latest>,
    health: watch::Receiver<Health>,
}

impl Follower {
    /// Polls the JSON-RPC endpoint at `url` until `scope` is cancelled, through any failure.
    pub fn start(scope: &Scope, url: &Url) -> Result<Self, Error> {
        let poller = HeadPoller {
            rpc: Rpc::new(url)?,
            pace: Pace::default(),
            latest: watch::Sender::default(),
            health: watch::Sender::default(),
        };
        let follower = Self {
            rpc: poller.rpc.clone(),
            latest: poller.latest.subscribe(),
            health: poller.health.subscribe(),
        };
        scope.supervise(poller);
        Ok(follower)
    }

    /// The current root. Waits for the first poll, and fails while no poll has succeeded.
    pub async fn root(&mut self) -> Result<B256, Error> {
        let latest = self.latest.wait_for(Option::is_some).await.map_err(|_| Error::Stopped)?;
        Ok(latest.clone().ok_or(Error::Stopped)??.state_root)
    }

    /// As [`Self::root`], but it waits up to `patience` for an endpoint that is down, busy or
    /// limiting our rate.
    pub async fn root_within(&mut self, patience: Duration) -> Result<B256, Error> {
        let is_final = |latest: &Latest| match latest {
            Some(Err(error)) => error.retry_after().is_none_or(|wait| wait > patience),
            other => other.is_some(),
        };
        let _ = timeout(patience, self.latest.wait_for(is_final)).await;
        self.root().await
    }

    /// Waits for a root that this handle has not yet given. None means that the scope has ended.
    pub async fn moved(&mut self) -> Option<B256> {
        loop {
            self.latest.changed().await.ok()?;
            if let Some(Ok(pivot)) = &*self.latest.borrow_and_update() {
                return Some(pivot.state_root);
            }
        }
    }

    /// The hash of the first block of the endpoint's chain, if it tells. It waits for a good poll.
    pub async fn genesis(&self) -> Option<B256> {
        self.health.clone().wait_for(|health| health.pivot.is_some()).await.ok()?;
        self.rpc.genesis().await.ok()?
    }

    /// The block that is followed, and whether the endpoint still answers.
    pub fn status(&self) -> FollowStatus {
        let Health { pivot, stale_at, failure } = self.health.borrow().clone();
        FollowStatus {
            block: pivot.map(|(number, _)| number),
            age_seconds: pivot.map(|(_, seen)| seen.elapsed().as_secs()),
            stale: stale_at.is_none_or(|at| Instant::now() >= at),
            error: failure,
        }
    }
}

/// Whether to leave `pivot` for `head`, given the block that the chain now has at its height.
fn should_move(pivot: Block, head: Block, at_pivot: Option<Block>) -> bool {
    let is_old = head.number.saturating_sub(pivot.number) >= U64::from(MAX_AGE);
    // An endpoint that lacks the block is one of several behind a balancer, and merely trails.
    let is_reorganised = at_pivot.is_some_and(|block| block != pivot);
    let was_rewound = pivot.number.saturating_sub(head.number) >= U64::from(MAX_AGE);
    is_old || is_reorganised || was_rewound
}

struct HeadPoller {
    rpc: Rpc,
    pace: Pace,
    latest: watch::Sender<Latest>,
    health: watch::Sender<Health>,
}

impl HeadPoller {
    fn pivot(&self) -> Option<Block> {
        self.latest.borrow().clone()?.ok()
    }

    fn poll(&mut self, ctx: &mut Ctx<Self>) {
        let (rpc, pivot) = (self.rpc.clone(), self.pivot());
        let look = async move {
            let head = rpc.head().await?;
            let Some(pivot) = pivot else { return Ok((head, true)) };
            let at_pivot = if head == pivot { None } else { rpc.block(pivot.number).await? };
            Ok((head, should_move(pivot, head, at_pivot)))
        };
        ctx.spawn(look.into_actor(self).map(|outcome, actor, ctx| {
            let wait = match outcome {
                Ok((head, moves)) => actor.answered(head, moves),
                Err(error) => actor.failed(error),
            };
            ctx.run_later(wait, Self::poll);
        }));
    }

    /// Gives the wait before the next poll.
    fn answered(&mut self, head: Block, moves: bool) -> Duration {
        let now = Instant::now();
        let block: u64 = head.number.to();
        let wait = self.pace.answered(block, now);
        self.health.send_modify(|health| {
            health.pivot = if moves { Some((block, now)) } else { health.pivot };
            health.stale_at = Some(now + pace::grace(wait));
            health.failure = None;
        });
        if moves {
            tracing::info!(block, root = %head.state_root, "following the chain");
            self.latest.send_replace(Some(Ok(head)));
        }
        wait
    }

    /// Gives the wait before the next poll.
    fn failed(&mut self, error: Error) -> Duration {
        let wait = self.pace.failed(error.retry_after().unwrap_or_default());
        let failure = Some(error.to_string());
        // A long outage takes one line.
        if self.health.borrow().failure != failure {
            tracing::warn!("cannot follow the chain: {error}; asking again in {wait:?}");
        }
        self.health.send_modify(|health| health.failure = failure);
        if self.pivot().is_none() {
            self.latest.send_replace(Some(Err(error)));
        }
        wait
    }
}

impl Actor for HeadPoller {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.poll(ctx);
    }
}

impl Supervised for HeadPoller {}

#[cfg(test)]
mod tests {
    use super::*;

    fn block(number: u64, root: u8) -> Block {
        Block { number: U64::from(number), state_root: B256::repeat_byte(root) }
    }

    #[test]
    fn moves_before_peers_forget_the_root() {
        let pivot = block(100, 1);
        assert!(!should_move(pivot, block(163, 2), Some(pivot)));
        assert!(should_move(pivot, block(164, 2), Some(pivot)));
    }

    #[test]
    fn leaves_a_block_that_left_the_chain() {
        assert!(should_move(block(100, 1), block(101, 3), Some(block(100, 2))));
        assert!(should_move(block(100, 1), block(5, 3), None));
    }

    #[test]
    fn stays_when_the_endpoint_trails_a_little() {
        assert!(!should_move(block(100, 1), block(99, 2), None));
    }
}
