//! `evidence recover`: one activation and its collection.

use anyhow::{Context, Result, bail, ensure};
use clap::error::ErrorKind;
use reknit::evidence::{Ending, Event, MAX_REQUESTS, Outcome, Report, WINDOW};
use reknit::net::PeerAddr;
use tokio::sync::broadcast::{Receiver, error::RecvError};

use super::{observe, setup};
use crate::app::{App, Output};
use crate::settings::peer::{Peer, libp2p_peers};
use crate::signals;

pub async fn run(app: &mut App, peers: Vec<PeerAddr>) -> Result<Output> {
    if !peers.is_empty() {
        app.settings.peers = peers.into_iter().map(Peer::Libp2p).collect();
    }
    let peers = libp2p_peers(&app.settings.peers);
    if peers.is_empty() {
        let message = "evidence recover needs --peer <PEER>\n";
        clap::Error::raw(ErrorKind::MissingRequiredArgument, message).exit();
    }
    let own = setup::own_key(app)?.peer_id();
    ensure!(peers.iter().any(|peer| peer.id() != own), "{own} is this node: name another --peer");
    app.settings.evidence_host.always_active();

    let signal = signals::first(1)?;
    let node = app.node(false)?.evidence(setup::configured(app)?).start().await?;
    let mut events = node.evidence().context("the evidence part is not running")?.subscribe();
    let ended = tokio::select! {
        biased;
        ended = follow(&mut events, signal) => ended,
        failure = node.failed() => Err(failure.into()),
    };
    let closed = node.shutdown().await;
    let report = match (ended?, closed?) {
        (Some(report), ()) => report,
        (None, ()) => last_report(&mut events).await?,
    };

    let recovered = report.outcome == Outcome::NonEmptySnapshotCompleted;
    let advice = if recovered {
        "Evidence was recovered; no peer can say that it is complete. See `reknit evidence list`."
    } else {
        "No whole snapshot had evidence. What did arrive is kept: run it again once peers serve."
    };
    Ok(Output::new(&report, format!("{}\n{advice}", observe::summary(&report)))?.done_if(recovered))
}

/// Says how the collection goes, until it ends or `signal` comes. Only an armed collection has a
/// result, so an earlier signal waits for that.
async fn follow(
    events: &mut Receiver<Event>,
    mut signal: impl Future<Output = ()> + Unpin,
) -> Result<Option<Report>> {
    let mut armed = false;
    let mut found = false;
    let mut launched = 0;
    let mut ended = 0;
    loop {
        let event = tokio::select! {
            biased;
            event = events.recv() => event,
            () = &mut signal, if armed => return Ok(None),
        };
        match event {
            Ok(Event::Armed) => {
                armed = true;
                tracing::info!(
                    "asking until a peer sends a whole snapshot with evidence, for up to \
                     {MAX_REQUESTS} attempts or {}; Ctrl-C ends it with the result so far",
                    humantime::format_duration(WINDOW)
                );
            }
            Ok(Event::GroupLaunched { peers, .. }) => launched += peers.len() as u64,
            Ok(Event::AttemptEnded { ending, .. }) => {
                found |= ending == Ending::CompletedNonEmpty;
                ended += 1;
                if !found && ended == launched && ended < MAX_REQUESTS {
                    tracing::info!(
                        attempts_left = MAX_REQUESTS - ended,
                        "no peer has sent a whole snapshot with evidence yet; asking again within \
                         a minute"
                    );
                }
            }
            Ok(Event::CollectionEnded(report)) => return Ok(Some(report)),
            // No later attempt could succeed.
            Ok(Event::StoreFailed(cause)) => bail!(cause),
            Err(RecvError::Closed) => bail!("the evidence part stopped"),
            _ => {}
        }
    }
}

/// The report that shutting down left.
async fn last_report(events: &mut Receiver<Event>) -> Result<Report> {
    loop {
        if let Event::CollectionEnded(report) = events.recv().await.context("there is no result")? {
            return Ok(report);
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::FutureExt;

    use super::*;

    #[test]
    fn a_signal_during_start_up_waits_for_a_collection_to_report_on() {
        let (sender, mut events) = tokio::sync::broadcast::channel(1);
        let mut following = Box::pin(follow(&mut events, std::future::ready(())));
        assert!((&mut following).now_or_never().is_none());
        sender.send(Event::Armed).unwrap();
        assert!(matches!(following.now_or_never(), Some(Ok(None))));
    }
}
