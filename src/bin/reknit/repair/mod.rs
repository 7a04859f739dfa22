//! `repair`: heals a geth's own database, by way of a patch that geth imports.

mod text;

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, bail};
use clap::Args;
use reknit::Node;
use reknit::geth::{self, Follower, Outcome, Report, Setup};
use serde::Serialize;
use url::Url;

use crate::app::{App, Output};
use crate::settings::values::parse_endpoint;
use crate::signals;
use crate::sources::{self, Peer};

#[derive(Args)]
pub struct Flags {
    /// The damaged geth, started with --http --http.api eth,debug --maxpeers 0
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    rpc: Url,
    /// A healthy peer: an enode:// URL or a multiaddr; repeat it for more. With none, only diagnose
    #[arg(long = "peer", value_name = "PEER", requires = "out")]
    peers: Vec<Peer>,
    /// Where to write the patch for `geth db import`; gzipped if it ends in .gz
    #[arg(long, value_name = "FILE")]
    out: Option<PathBuf>,
    /// A synced JSON-RPC endpoint, for when the peers no longer serve the root on disk
    #[arg(long, value_name = "URL", value_parser = parse_endpoint)]
    follow: Option<Url>,
    /// An error line from geth's log: look only at the place that it names
    #[arg(long, value_name = "LINE", allow_hyphen_values = true)]
    error: Option<String>,
    /// Walk from the top, even if an earlier walk could be resumed
    #[arg(long, conflicts_with = "error")]
    rescan: bool,
    /// List what is left once no peer has yielded anything for this long [default: 60s]
    #[arg(long, value_name = "DURATION", value_parser = reknit::supervise::duration::parse)]
    give_up_after: Option<Duration>,
}

#[derive(Serialize)]
struct Repaired {
    /// Whether geth itself holds the whole state. A patch that awaits its import is not enough.
    complete: bool,
    #[serde(flatten)]
    report: Report,
    /// The file that was written.
    patch: Option<String>,
}

pub async fn run(app: &App, flags: Flags) -> Result<Output> {
    let mut setup = Setup::new(flags.rpc.clone());
    setup.complaint = flags.error.as_deref().map(str::parse).transpose()?;
    setup.out = flags.out.as_deref().map(std::path::absolute).transpose()?;
    setup.rescan = flags.rescan;
    setup.patience = flags.give_up_after.unwrap_or(app.settings.give_up_after);
    setup.heal = app.settings.heal.clone();
    let out = setup.out.as_ref().map(|path| path.display().to_string());

    let signal = signals::first(1)?;
    let node = app.node(false)?.peers(sources::libp2p_peers(&flags.peers)).start().await?;
    let ended = tokio::select! {
        () = signal => Ok(None),
        failure = node.failed() => Err(failure.into()),
        report = repair(app, &node, &flags, setup) => report.map(Some),
    };
    node.shutdown().await?;
    let Some(report) = ended? else {
        let text = "Interrupted, and no patch was written. Run the same command again: \
                    what was fetched is kept.";
        let json = serde_json::json!({"complete": false, "outcome": "interrupted"});
        return Ok(Output::new(&json, text)?.done_if(false));
    };

    let is_done = matches!(
        report.outcome,
        Outcome::Whole | Outcome::Patched | Outcome::Sound | Outcome::Pruned
    );
    let patch = out.filter(|_| report.patched > 0);
    let repaired = Repaired { complete: report.outcome == Outcome::Whole, report, patch };
    Ok(Output::new(&repaired, text::describe(&repaired, &flags))?.done_if(is_done))
}

async fn repair(app: &App, node: &Node, flags: &Flags, mut setup: Setup) -> Result<Report> {
    if flags.follow.as_ref() == Some(&flags.rpc) {
        bail!("--follow names the damaged geth: give an endpoint that is in sync with the peers");
    }
    if let Some(url) = &flags.follow {
        setup.follower.insert(Follower::start(node.scope(), url)?).root().await?;
    }
    setup.peers = flags.peers.iter().map(|peer| peer.source(node)).collect();
    Ok(geth::repair(node.scope(), &app.datadir()?, setup).await?)
}
