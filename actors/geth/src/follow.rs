//! Keeps a target root that peers still serve, by watching a trusted endpoint's head.

use std::time::Duration;

use actix::{Actor, ActorFutureExt, AsyncContext, Supervised, WrapFuture};
use alloy_primitives::{B256, U64};
use reknit_supervise::{Ctx, Scope};
use tokio::sync::watch;
use url::Url;

use crate::Error;
use crate::rpc::{Block, Rpc};

const POLL_INTERVAL: Duration = Duration::from_secs(2);
/// Peers keep 128 states. Half of that leaves time for a move to take effect.
const MAX_AGE: u64 = 64;

/// The pivot; until there is one, the last failure.
type Latest = Option<Result<Block, Error>>;

/// The state root of a recent block. It changes when that block is 64 blocks old, or leaves the
/// chain.
#[derive(Debug, Clone)]
pub struct Follower(watch::Receiver<Latest>);

impl Follower {
    /// Polls the JSON-RPC endpoint at `url` until `scope` is cancelled, through any failure.
    pub fn start(scope: &Scope, url: &Url) -> Result<Self, Error> {
        let (latest, follower) = watch::channel(None);
        scope.supervise(HeadPoller { rpc: Rpc::new(url)?, latest, failure: None });
        Ok(Self(follower))
    }

    /// The current root. Waits for the first poll, and fails while no poll has succeeded.
    pub async fn root(&mut self) -> Result<B256, Error> {
        let latest = self.0.wait_for(Option::is_some).await.map_err(|_| Error::Stopped)?;
        Ok(latest.clone().ok_or(Error::Stopped)??.state_root)
    }

    /// Waits for a root that this handle has not yet given. None means that the scope has ended.
    pub async fn moved(&mut self) -> Option<B256> {
        loop {
            self.0.changed().await.ok()?;
            if let Some(Ok(pivot)) = &*self.0.borrow_and_update() {
                return Some(pivot.state_root);
            }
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
    latest: watch::Sender<Latest>,
    /// The failure last logged, so that a long outage takes one line.
    failure: Option<String>,
}

impl HeadPoller {
    fn pivot(&self) -> Option<Block> {
        self.latest.borrow().clone()?.ok()
    }

    fn poll(&mut self, ctx: &mut Ctx<Self>) {
        let (rpc, pivot) = (self.rpc.clone(), self.pivot());
        let next_pivot = async move {
            let head = rpc.head().await?;
            let Some(pivot) = pivot else { return Ok(Some(head)) };
            let at_pivot = if head == pivot { None } else { rpc.block(pivot.number).await? };
            Ok(should_move(pivot, head, at_pivot).then_some(head))
        };
        ctx.spawn(next_pivot.into_actor(self).map(|outcome, actor, ctx| {
            actor.publish(outcome);
            ctx.run_later(POLL_INTERVAL, Self::poll);
        }));
    }

    fn publish(&mut self, outcome: Result<Option<Block>, Error>) {
        let failure = outcome.as_ref().err().map(ToString::to_string);
        if let Some(failure) = failure.as_ref().filter(|_| failure != self.failure) {
            tracing::warn!("cannot follow the chain: {failure}");
        }
        self.failure = failure;
        match outcome {
            Ok(Some(head)) => {
                let (block, root) = (head.number.to::<u64>(), head.state_root);
                tracing::info!(block, %root, "following the chain");
                self.latest.send_replace(Some(Ok(head)));
            }
            Err(error) if self.pivot().is_none() => {
                drop(self.latest.send_replace(Some(Err(error))))
            }
            Ok(None) | Err(_) => {}
        }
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
