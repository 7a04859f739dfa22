//! The one-shot actor that sends one probe or offer, and checks what comes back.

use std::time::Duration;

use actix::prelude::*;
use reknit_supervise::{Ctx, Finish, Scope};

use super::shared::Shared;
use crate::call::{Call, Response, SignedCall};
use crate::error::{Error, Rule};
use crate::wire::{self, Reply, Request};

/// A call, with the guardian's verified response.
pub(super) type Responded = Result<(SignedCall, Response), Error>;

pub(super) struct Probe {
    pub shared: Shared,
    pub finish: Finish<Responded>,
}

#[derive(Message)]
#[rtype("()")]
pub(super) struct Dispatch {
    pub call: Call,
    pub limit: Duration,
}

impl Actor for Probe {
    type Context = Ctx<Self>;
}

impl Handler<Dispatch> for Probe {
    type Result = ();

    fn handle(&mut self, Dispatch { call, limit }: Dispatch, ctx: &mut Ctx<Self>) {
        let exchange =
            wire::within(limit, exchange(self.shared.clone(), ctx.scope().clone(), call));
        ctx.spawn(exchange.into_actor(self).map(|result, this, ctx| this.finish.with(result, ctx)));
    }
}

async fn exchange(shared: Shared, scope: Scope, call: Call) -> Responded {
    // Just after a start, the guardian's node may not have introduced itself yet.
    let peer = shared.wait_for(|view| view.directory.get(&call.guardian).copied()).await;
    let key = shared.key.ok_or(Rule::NotCoordinator)?;
    let signed = scope.blocking("sign a call", move || call.sign(&key)).await?;
    match wire::ask(&*shared.transport, peer, &Request::Call(signed.clone())).await?.0 {
        Reply::Response(response) => {
            let check = move || signed.call.verify_response(&response).map(|()| (signed, response));
            scope.blocking("check a response", check).await?
        }
        other => Err(other.unwelcome()),
    }
}
