//! A stream that stays open from a coordinator to a guardian or a standby, and is opened again when it
//! ends.

use std::time::Duration;

use futures::AsyncReadExt;
use reknit_net::Stream;
use serde::Serialize;
use serde::de::DeserializeOwned;
use tokio::sync::mpsc;

use super::shared::Shared;
use crate::error::Error;
use crate::keys::PublicKey;
use crate::limits::LINK_TIMEOUT;
use crate::wire::{self, Reply, Request};

const REDIAL: Duration = Duration::from_millis(200);

pub(super) enum LinkNews<Call, Answer> {
    /// Dropping the sender ends the stream. Its owner stops calling a peer that is late, which bounds it.
    Opened(mpsc::UnboundedSender<Call>),
    Answered(Answer),
    Closed,
}

/// Keeps a stream to the node of `key`, which `opening` begins. It never returns.
pub(super) async fn keep_link<Call: Serialize, Answer: DeserializeOwned>(
    shared: Shared,
    key: PublicKey,
    opening: Request,
    report: impl AsyncFn(LinkNews<Call, Answer>),
) {
    loop {
        let peer = shared.wait_for(|view| view.directory.get(&key).copied()).await;
        let opened =
            wire::within(LINK_TIMEOUT, wire::ask(&*shared.transport, peer, &opening)).await;
        if let Ok((Reply::Accepted, stream)) = opened {
            if let Err(error) = carry(stream, &report).await {
                tracing::debug!(%key, "a stream for votes has ended: {error}");
            }
            report(LinkNews::Closed).await;
        }
        tokio::time::sleep(REDIAL).await;
    }
}

async fn carry<Call: Serialize, Answer: DeserializeOwned>(
    stream: Stream,
    report: &impl AsyncFn(LinkNews<Call, Answer>),
) -> Result<(), Error> {
    let (sender, mut calls) = mpsc::unbounded_channel();
    report(LinkNews::Opened(sender)).await;
    let (mut reader, mut writer) = stream.split();
    let write_all = async {
        while let Some(call) = calls.recv().await {
            wire::within(LINK_TIMEOUT, wire::write(&mut writer, &call)).await?;
        }
        Ok(())
    };
    let read_all = async {
        loop {
            report(LinkNews::Answered(wire::read(&mut reader).await?)).await;
        }
    };
    tokio::select! {
        biased;
        ended = write_all => ended,
        ended = read_all => ended,
    }
}
