//! `repair --rpc`: heals a geth's own database, by way of a patch that geth imports.

mod settled;
mod text;

use anyhow::{Result, bail};
use reknit::Node;
use reknit::geth::{self, Follower, GethErrorLine, Outcome, Report, Setup};
use url::Url;

use self::text::Repaired;
use super::flags::Flags;
use crate::app::{App, Output};
use crate::settings::peer::libp2p_peers;
use crate::{signals, sources};

pub async fn run(app: &App, url: &Url, flags: &Flags) -> Result<Output> {
    let mut setup = Setup::new(url.clone());
    let line: Option<GethErrorLine> = flags.error.as_deref().map(str::parse).transpose()?;
    if let Some(line) = &line
        && let Some(outcome) = line.outcome()
    {
        return settled::run(app, url, line, outcome).await;
    }
    let kind = line.as_ref().map(|line| line.explanation().damage());
    setup.complaint = line;
    setup.out = flags.out.as_deref().map(std::path::absolute).transpose()?;
    setup.rescan = flags.rescan;
    let patience = sources::patience(&app.settings, &flags.peers, false);
    setup.patience = flags.give_up_after.unwrap_or(patience);
    setup.heal = app.settings.heal.clone();
    let out = setup.out.as_ref().map(|path| path.display().to_string());

    let signal = signals::first(1)?;
    let node = app.node(false)?.peers(libp2p_peers(&flags.peers)).start().await?;
    let ended = tokio::select! {
        () = signal => Ok(None),
        failure = node.failed() => Err(failure.into()),
        report = repair(app, &node, flags, setup) => report.map(Some),
    };
    node.shutdown().await?;
    let Some(report) = ended? else {
        let text = "Interrupted, and no patch was written. Run the same command again: \
                    what was fetched is kept.";
        let json = serde_json::json!({
            "complete": false,
            "outcome": "interrupted",
            "not_checked": ["state", "files", "journal", "blocks", "history", "indexes"],
        });
        return Ok(Output::new(&json, text)?.done_if(false));
    };

    let is_done = matches!(
        report.outcome,
        Outcome::Whole | Outcome::Patched | Outcome::Sound | Outcome::Pruned
    );
    let patch = out.filter(|_| report.patched > 0);
    let complete = report.outcome == Outcome::Whole;
    let not_checked = text::not_checked(&report, flags);
    let repaired = Repaired { complete, report, patch, not_checked, kind };
    Ok(Output::new(&repaired, text::describe(&repaired, flags))?.done_if(is_done))
}

async fn repair(app: &App, node: &Node, flags: &Flags, mut setup: Setup) -> Result<Report> {
    if flags.follow == flags.rpc {
        bail!("--follow names the damaged geth: give an endpoint that is in sync with the peers");
    }
    if let Some(url) = &flags.follow {
        if geth::are_on_different_chains(url, &setup.rpc).await {
            bail!("--follow is on another chain than --rpc: give an endpoint of geth's own chain");
        }
        let mut follower = Follower::start(node.scope(), url)?;
        follower.root_within(setup.patience).await?;
        setup.follower = Some(follower);
    }
    setup.peers = flags.peers.iter().map(|peer| sources::source(peer, node)).collect();
    Ok(geth::repair(node.scope(), &app.datadir()?, setup).await?)
}
