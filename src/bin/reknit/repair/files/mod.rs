//! `repair DIR`: checks a stopped geth's files, shows a plan, asks, and mends them in place.

mod advice;
mod consent;
mod json;
mod steps;
mod supply;
mod text;

use std::path::Path;
use std::pin::pin;

use anyhow::{Result, bail};
use reknit::Node;
use reknit::check::Error;
use reknit::check::repair::{Held, Summary};
use reknit::supervise::Scope;

use self::json::Repaired;
use super::flags::Flags;
use crate::app::{App, Output};
use crate::check::watch;
use crate::settings::peer::libp2p_peers;
use crate::signals;

pub async fn repair(app: &App, dir: &Path, flags: &Flags) -> Result<Output> {
    let signal = signals::first(1)?;
    let mut held = Held::open(dir)?;
    let node = match flags.has_peers() {
        false => None,
        true => Some(app.node(false)?.peers(libp2p_peers(&flags.peers)).start().await?),
    };
    let scope = app.scope.child();
    let result = {
        let mut working = pin!(async {
            finish_earlier(&scope, &mut held, flags).await?;
            mend(app, &scope, held, dir, flags, node.as_ref()).await
        });
        tokio::select! {
            result = &mut working => result,
            () = signal => {
                scope.cancel();
                working.await
            }
        }
    };
    scope.shutdown().await;
    if let Some(node) = node {
        node.shutdown().await?;
    }

    let summary = match result {
        Err(error) if matches!(error.downcast_ref(), Some(Error::Interrupted { .. })) => {
            bail!("the repair was interrupted, and nothing is lost: run the same command again")
        }
        other => other?,
    };
    let repaired = Repaired::new(&summary);
    let text = text::outcome(&summary, dir, flags);
    Ok(Output::new(&repaired, text)?.done_if(repaired.complete))
}

async fn finish_earlier(scope: &Scope, held: &mut Held, flags: &Flags) -> Result<()> {
    if !held.is_unfinished()? {
        return Ok(());
    }
    let question = "An earlier repair was interrupted while it exchanged files. Finish that first?";
    if !consent::ask(scope, flags, question).await? {
        bail!(
            "an earlier repair was interrupted: add --yes to finish it, or --undo to put the old files back"
        );
    }
    tracing::info!("finishing an interrupted repair");
    Ok(held.finish()?)
}

async fn mend(
    app: &App,
    scope: &Scope,
    held: Held,
    dir: &Path,
    flags: &Flags,
    node: Option<&Node>,
) -> Result<Summary> {
    let mut setup = flags.extent.setup(app, dir);
    setup.rescan = flags.rescan;
    let sources = supply::gather(app, flags, held.folder(), node).await?;

    let bar = scope.child();
    bar.spawn(watch::show(app, setup.progress())?);
    let plan = held.plan(scope, setup, sources).await;
    bar.shutdown().await;
    let plan = plan?;

    if !plan.summary().found.is_complete() || plan.summary().has_writes() {
        let lines = text::plan(plan.summary());
        // With --json, stdout has the result alone.
        match app.json {
            true if consent::will_ask(flags) => eprintln!("{lines}"),
            true => {}
            false => _ = app.print(&Output::new(&(), lines)?)?,
        }
    }
    if plan.summary().has_writes() && consent::ask(scope, flags, "Repair it?").await? {
        return Ok(plan.apply().await?);
    }
    Ok(plan.discard().await?)
}

pub async fn undo(app: &App, dir: &Path, flags: &Flags) -> Result<Output> {
    let mut held = Held::open(dir)?;
    let is_undone = flags.yes || {
        let kept = held.undoable()?;
        let question = format!("Put back the files of before the last repair, from {kept:?}?");
        consent::ask(&app.scope, flags, &question).await?
    };
    let text = if is_undone {
        held.undo()?;
        "The files are as they were before the repair, with the damage that they had."
    } else {
        "Nothing was changed. To undo the last repair, add --yes."
    };
    let json =
        serde_json::json!({"undone": is_undone, "database": held.folder().to_string_lossy()});
    Ok(Output::new(&json, text)?.done_if(is_undone))
}
