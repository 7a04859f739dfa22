//! `run`: the node, with its HTTP routes.

mod http;
mod metrics;

use std::time::Duration;

use anyhow::{Context, Result};
use reknit::follow::Follower;
use reknit::heal::{GetStatus, Heal, Status, current_root, unfinished_root};
use reknit::{Monitor, Node};
use serde_json::json;

use crate::app::{App, Output};
use crate::node_flags::Flags;
use crate::settings::peer::libp2p_peers;
use crate::sources::{add_enode_peers, keep_following};
use crate::{evidence, guardian, heal, http_address, signals};

const RETRY_FAILED_HEAL: Duration = Duration::from_secs(10);

pub async fn run(app: &mut App, flags: Flags) -> Result<Output> {
    flags.apply(&mut app.settings)?;
    evidence::setup::warn_of_shared_key(app);
    let signal = signals::first(0)?;
    let builder = app
        .node(true)?
        .peers(libp2p_peers(&app.settings.peers))
        .heal(heal::setup::configured(app, true));
    let builder = builder.evidence(evidence::setup::configured(app)?);
    let builder = guardian::setup::add_to(app, builder)?;
    let node = builder.skip_damaged_parts().start().await?;
    let served: Result<()> = tokio::select! {
        () = signal => Ok(()),
        failure = node.failed() => Err(failure.into()),
        served = serve(app, &node) => served,
    };
    let closed = node.shutdown().await;
    served?;
    closed?;
    Ok(Output::silent())
}

/// Returns only if it fails.
async fn serve(app: &App, node: &Node) -> Result<()> {
    let follow = app.settings.follow.as_ref();
    let follower = follow.map(|url| Follower::start(node.scope(), url)).transpose()?;
    if node.healer().is_some() {
        begin_healing(app, node, follower.clone())?;
    }
    let monitor = follower.into_iter().fold(node.monitor(), Monitor::following);
    let (address, server) = http::bind(app.settings.http, monitor)?;
    http_address::remember(app, address);
    guardian::address::remember(app, node)?;
    let listening: Vec<String> = node.listening().iter().map(ToString::to_string).collect();
    let text = format!("Listening on {}\nStatus on http://{address}/status", listening.join(", "));
    app.print(&Output::new(&json!({"listening": listening, "http": address}), text)?)?;
    tokio::select! {
        served = server => served.context("the HTTP server failed"),
        retried = retry_failed_heals(node), if node.healer().is_some() => retried,
    }
}

/// A heal that fails, say on a full disk, goes on once that is mended. The other parts run meanwhile.
async fn retry_failed_heals(node: &Node) -> Result<()> {
    let healer = node.healer().context("the heal part is not running")?;
    loop {
        tokio::time::sleep(RETRY_FAILED_HEAL).await;
        if let Ok(Status { root: Some(root), error: Some(_), running: false, .. }) =
            healer.send(GetStatus).await
        {
            healer.do_send(Heal::root(root));
        }
    }
}

/// Heals the configured root; with none, a heal that is stored unfinished; or else the current
/// root, which costs nothing if it is recorded as complete.
fn begin_healing(app: &App, node: &Node, follower: Option<Follower>) -> Result<()> {
    let (store, healer) =
        node.store().zip(node.healer()).context("the heal part is not running")?;
    add_enode_peers(node, &app.settings, follower.clone())?;
    let current = if app.settings.follow.is_none() { current_root(&**store)? } else { None };
    if let Some(root) = app.settings.root.or(unfinished_root(&**store)?).or(current) {
        healer.do_send(Heal::root(root));
    }
    if let Some(follower) = follower {
        keep_following(node, follower, Heal::root)?;
    }
    Ok(())
}
