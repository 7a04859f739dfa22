//! The folders and peers that a repair draws on, from the flags and the config file.

use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::FutureExt;
use reknit::Node;
use reknit::check::repair::{LockedDatabase, Sources};
use reknit::devp2p::Bootnode;
use reknit::follow::Follower;
use url::Url;

use super::flags::Flags;
use crate::app::App;
use crate::settings::peer::Peer;
use crate::sources;

/// `node` is there if the flags allow any peer.
pub async fn gather(
    app: &App,
    flags: &Flags,
    database: &LockedDatabase,
    node: Option<&Node>,
) -> Result<Sources> {
    let patience = sources::patience(&app.settings, &flags.peers, flags.discovers());
    let mut sources = Sources::default();
    sources.folders = flags.from.clone();
    sources.rpc = flags.rpc.clone();
    sources.to_height = flags.to_height;
    sources.patience = flags.give_up_after.unwrap_or(patience);
    sources.restores_pruned = flags.restore_pruned;
    sources.discard = flags.discard.iter().copied().collect();
    let Some(node) = node else { return Ok(sources) };

    let libp2p = flags.peers.iter().filter(|peer| matches!(peer, Peer::Libp2p(_)));
    sources.peers = libp2p.map(|peer| sources::source(peer, node)).collect();
    let bootnodes = bootnodes(app, flags, database)?;
    sources.peer_table = sources::peer_table(node, &app.settings, &flags.peers, bootnodes);
    let follower = match (&flags.follow, &app.settings.follow) {
        (Some(url), _) => Some(follow(node, url, sources.patience).await?),
        // The file's endpoint may be this very client, which is stopped.
        (None, Some(url)) if !sources.peers.is_empty() => follow(node, url, Duration::ZERO)
            .await
            .inspect_err(|error| tracing::warn!("going on without the file's `follow`: {error:#}"))
            .ok(),
        _ => None,
    };
    if let Some(follower) = follower {
        sources.newer_root_genesis = follower.genesis().await;
        sources.newer_root = Some(Box::new(move || {
            let mut follower = follower.clone();
            async move { follower.root().await.ok() }.boxed()
        }));
    }
    Ok(sources)
}

async fn follow(node: &Node, url: &Url, patience: Duration) -> Result<Follower> {
    let scope = node.scope().child();
    let mut follower = Follower::start(&scope, url)?;
    follower.root_within(patience).await.inspect_err(|_| scope.cancel())?;
    Ok(follower)
}

fn bootnodes(app: &App, flags: &Flags, database: &LockedDatabase) -> Result<Vec<Bootnode>> {
    let mut bootnodes = flags.bootnodes.clone();
    if !flags.discover {
        return Ok(bootnodes);
    }
    if bootnodes.is_empty() {
        bootnodes.clone_from(&app.settings.discovery.bootnodes);
    }
    match database.known_peers().context("cannot read the peers that the client knew") {
        Ok(known) => bootnodes.extend(known),
        Err(error) => tracing::warn!("{error:#}"),
    }
    ensure!(
        !bootnodes.is_empty(),
        "--discover has nowhere to start, since {} has kept no peers beside {:?}: add \
         --bootnode with any node or DNS list of the chain",
        database.client_name(),
        database.folder()
    );
    Ok(bootnodes)
}
