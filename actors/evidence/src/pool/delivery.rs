//! Delivers accepted evidence to the host, apart from the pool, which a slow host must not stall.

use actix::prelude::*;
use reknit_supervise::Ctx;

use super::actor::Pool;
use super::bucket::Slot;
use super::messages::{Delivered, Undelivered};
use crate::env::Env;
use crate::error::Error;
use crate::host::interface::ask;

pub struct DeliveryActor {
    env: Env,
    pool: Addr<Pool>,
    /// The last bucket offered. Going on from it keeps one that the host always refuses from
    /// holding up the others.
    cursor: Option<Slot>,
    failing: bool,
}

#[derive(Message)]
#[rtype(result = "()")]
struct Deliver;

impl DeliveryActor {
    pub fn new(env: Env, pool: Addr<Pool>) -> Self {
        Self { env, pool, cursor: None, failing: false }
    }

    fn rest(&self, ctx: &mut Ctx<Self>) {
        ctx.run_later(self.env.config.tick, |_, ctx| ctx.address().do_send(Deliver));
    }
}

/// Offers buckets from the cursor on, to the last of them or to the first failure.
async fn deliver(env: &Env, pool: &Addr<Pool>, cursor: &mut Option<Slot>) -> Result<(), Error> {
    loop {
        let buckets = pool.send(Undelivered { after: *cursor }).await?;
        if buckets.is_empty() {
            *cursor = None;
            return Ok(());
        }
        let mut taken = Vec::new();
        let mut result = Ok(());
        for bucket in buckets {
            *cursor = Some(bucket.slot);
            let holding = bucket.holding(env.active_set().as_deref());
            result = ask(env.config.host_timeout, env.host.deliver(holding)).await;
            if result.is_err() {
                break;
            }
            taken.push(bucket);
        }
        pool.send(Delivered(taken)).await??;
        result?;
    }
}

impl Actor for DeliveryActor {
    type Context = Ctx<Self>;

    fn started(&mut self, ctx: &mut Ctx<Self>) {
        self.rest(ctx);
    }
}

impl Supervised for DeliveryActor {}

impl Handler<Deliver> for DeliveryActor {
    type Result = ();

    fn handle(&mut self, _: Deliver, ctx: &mut Ctx<Self>) {
        let env = self.env.clone();
        let pool = self.pool.clone();
        let mut cursor = self.cursor;
        let round = async move { (deliver(&env, &pool, &mut cursor).await, cursor) };
        ctx.wait(round.into_actor(self).map(|(result, cursor), delivery, ctx| {
            if let (Err(error), false) = (&result, delivery.failing) {
                tracing::warn!(%error, "cannot deliver evidence; it stays and is offered again");
            }
            // A pass that only wrapped around says nothing about the host.
            delivery.failing = result.is_err() || (delivery.failing && delivery.cursor.is_some());
            delivery.cursor = cursor;
            delivery.rest(ctx);
        }));
    }
}
