//! `repair DIR`: checks a stopped geth's files, shows a plan, asks, and mends them in place.

mod consent;
mod json;
mod old_files;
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
pub use self::old_files::{clean, undo};
use super::flags::Flags;
use crate::app::{App, Output};
use crate::check::watch;
use crate::logging::LogFormat;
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
    let text = text::outcome(&summary);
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

    let summary = plan.summary();
    if text::has_plan(summary) {
        show_plan(app, text::plan(summary))?;
    }
    let question = if summary.has_writes() { "Repair it?" } else { "Save them?" };
    let has_work = summary.has_writes() || summary.saves_blocks;
    if has_work && consent::ask(scope, flags, question).await? {
        return Ok(plan.apply().await?);
    }
    Ok(plan.discard().await?)
}

/// With --json, stdout has the result alone.
fn show_plan(app: &App, plan: String) -> Result<()> {
    if !app.json {
        app.print(&Output::new(&(), plan)?)?;
    } else if app.log_format == LogFormat::Json {
        tracing::info!(plan, "planned a repair");
    } else {
        eprintln!("{plan}");
    }
    Ok(())
}
