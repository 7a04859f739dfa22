//! `evidence recover`: one activation and its collection.

use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use clap::error::ErrorKind;
use reknit::evidence::{Event, MAX_REQUESTS, Outcome, Reason, Report, WINDOW};
use reknit::net::PeerAddr;
use tokio::sync::broadcast::{Receiver, error::RecvError};
use tokio::time::{Instant, interval_at, sleep_until};

use super::waiting::Waiting;
use super::{observe, setup};
use crate::app::{App, Output};
use crate::settings::peer::{Peer, libp2p_peers};
use crate::signals;

const REMINDER: Duration = Duration::from_secs(10);

pub async fn run(app: &mut App, peers: Vec<PeerAddr>, timeout: Option<Duration>) -> Result<Output> {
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
    setup::warn_of_shared_key(app);

    let signal = signals::first(1)?;
    let node = app.node(false)?.evidence(setup::configured(app)?).start().await?;
    let mut events = node.evidence().context("the evidence part is not running")?.subscribe();
    let started = Instant::now();
    let ended = tokio::select! {
        biased;
        ended = follow(&mut events, signal, timeout) => ended,
        failure = node.failed() => Err(failure.into()),
    };
    let closed = node.shutdown().await;
    let report = match (ended?, closed?) {
        (Some(report), ()) => report,
        (None, ()) => last_report(&mut events).await?,
    };

    let recovered = report.outcome == Outcome::NonEmptySnapshotCompleted;
    let has_timed_out = timeout.is_some_and(|timeout| started.elapsed() >= timeout);
    let advice = if recovered {
        "Evidence was recovered; no peer can say that it is complete. See `reknit evidence list`."
    } else if has_timed_out && report.reason == Reason::Shutdown {
        "--timeout passed before a whole snapshot had evidence. What did arrive is kept: run it \
         again once peers serve, or with more time."
    } else {
        "No whole snapshot had evidence. What did arrive is kept: run it again once peers serve."
    };
    Ok(Output::new(&report, format!("{}\n{advice}", observe::summary(&report)))?.done_if(recovered))
}

/// Says how the collection goes, until it ends, `signal` comes or `timeout` passes. Only an armed
/// collection has a result, so an earlier signal waits for that.
async fn follow(
    events: &mut Receiver<Event>,
    mut signal: impl Future<Output = ()> + Unpin,
    timeout: Option<Duration>,
) -> Result<Option<Report>> {
    let limit = timeout.unwrap_or(WINDOW).min(WINDOW);
    let deadline = Instant::now() + limit;
    let mut reminder = interval_at(Instant::now() + REMINDER, REMINDER);
    let mut waiting = Waiting::default();
    let mut armed = false;
    loop {
        let event = tokio::select! {
            biased;
            event = events.recv() => event,
            () = &mut signal, if armed => return Ok(None),
            () = sleep_until(deadline), if armed && limit < WINDOW => return Ok(None),
            _ = reminder.tick() => {
                tracing::info!("{}", waiting.describe(deadline - Instant::now()));
                continue;
            }
        };
        event.iter().for_each(|event| waiting.note(event));
        match event {
            Ok(Event::Armed) => {
                armed = true;
                tracing::info!(
                    "asking until a peer sends a whole snapshot with evidence, for up to \
                     {MAX_REQUESTS} attempts or {}; Ctrl-C or --timeout ends it with the result so far",
                    humantime::format_duration(limit)
                );
            }
            Ok(Event::AttemptEnded { .. }) if waiting.is_backing_off() => {
                tracing::info!("{}", waiting.describe(deadline - Instant::now()));
                reminder.reset();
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

    #[tokio::test(start_paused = true)]
    async fn the_timeout_ends_it_at_that_time() {
        let (sender, mut events) = tokio::sync::broadcast::channel(1);
        sender.send(Event::Armed).unwrap();
        let started = Instant::now();
        let timeout = Duration::from_secs(95);
        let ended = follow(&mut events, std::future::pending(), Some(timeout)).await;
        assert_eq!((ended.unwrap(), started.elapsed()), (None, timeout));
    }

    #[tokio::test]
    async fn a_signal_during_start_up_waits_for_a_collection_to_report_on() {
        let (sender, mut events) = tokio::sync::broadcast::channel(1);
        let mut following = Box::pin(follow(&mut events, std::future::ready(()), None));
        assert!((&mut following).now_or_never().is_none());
        sender.send(Event::Armed).unwrap();
        assert!(matches!(following.now_or_never(), Some(Ok(None))));
    }
}
