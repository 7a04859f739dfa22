//! `evidence recover`: one activation and its collection.

use anyhow::{Context, Result, ensure};
use clap::error::ErrorKind;
use reknit::evidence::{Event, Outcome, Report};
use reknit::net::PeerAddr;
use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::{host, observe};
use crate::app::{App, EXIT_INCOMPLETE, Output};
use crate::signals;
use crate::sources::{Peer, libp2p_peers};

pub async fn run(app: &mut App, peers: Vec<PeerAddr>) -> Result<Output> {
    if !peers.is_empty() {
        app.settings.peers = peers.into_iter().map(Peer::Libp2p).collect();
    }
    let peers = libp2p_peers(&app.settings.peers);
    if peers.is_empty() {
        let message = "evidence recover needs --peer <PEER>\n";
        clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit();
    }
    let own = host::own_key(app)?.peer_id();
    ensure!(peers.iter().any(|peer| peer.id() != own), "{own} is this node: name another --peer");
    app.settings.evidence_host.always_active();

    let signal = signals::first(EXIT_INCOMPLETE)?;
    let node = app.node(false)?.evidence(host::setup(app)?).start().await?;
    let mut events = node.evidence().context("the evidence part is not running")?.subscribe();
    let ended = tokio::select! {
        biased;
        ended = until_ended(&mut events) => ended.map(Some),
        failure = node.failed() => Err(failure.into()),
        () = signal => Ok(None),
    };
    let closed = node.shutdown().await;
    let report = match (ended?, closed?) {
        (Some(report), ()) => report,
        (None, ()) => until_ended(&mut events).await?,
    };

    let recovered = report.outcome == Outcome::NonEmptySnapshotCompleted;
    let advice = if recovered {
        "Evidence was recovered; no peer can say that it is complete. See `reknit evidence list`."
    } else {
        "No whole snapshot had evidence. What did arrive is kept: run it again once peers serve."
    };
    Ok(Output::new(&report, format!("{}\n{advice}", observe::summary(&report)))?.done_if(recovered))
}

/// A store that fails ends the command: no later attempt could succeed.
async fn until_ended(events: &mut Receiver<Event>) -> Result<Report> {
    loop {
        match events.recv().await {
            Ok(Event::CollectionEnded(report)) => return Ok(report),
            Ok(Event::StoreFailed(cause)) => anyhow::bail!(cause),
            Err(RecvError::Closed) => anyhow::bail!("interrupted before the collection began"),
            _ => {}
        }
    }
}
