//! `repair`: checks a stopped client's files, shows a plan, asks, and mends them in place.

mod consent;
mod flags;
mod json;
mod old_files;
mod supply;
mod text;

use std::pin::pin;

use anyhow::{Result, bail};
use reknit::Node;
use reknit::check::repair::{self, LockedDatabase, Summary};
use reknit::check::{Error, Progress};
use reknit::supervise::Scope;
use tokio::sync::watch::Receiver;

pub use self::flags::Flags;
use crate::app::{App, Output};
use crate::check::watch;
use crate::logging::LogFormat;
use crate::settings::peer::libp2p_peers;
use crate::signals;

pub async fn run(app: &App, mut flags: Flags) -> Result<Output> {
    flags.fill_from(&app.settings);
    if flags.undo {
        old_files::undo(app, &flags).await
    } else if flags.clean {
        old_files::clean(app, &flags).await
    } else {
        check_and_mend(app, &flags).await
    }
}

async fn check_and_mend(app: &App, flags: &Flags) -> Result<Output> {
    let signal = signals::first(1)?;
    let mut setup = flags.extent.setup(app, &flags.dir);
    setup.rescan = flags.rescan;
    flags.quick.apply_to(&mut setup)?;
    let progress = setup.progress();
    let mut database = match repair::lock(setup) {
        Ok(database) => database,
        Err(error) => return flags.quick.result_if_new(&flags.dir, &flags.extent, error),
    };
    let mut node = None;
    if flags.has_peers() {
        node = Some(app.node(false)?.peers(libp2p_peers(&flags.peers)).start().await?);
    }
    let scope = app.scope.child();
    let result = {
        let mut working = pin!(async {
            finish_earlier(&scope, &mut database, flags).await?;
            mend(app, &scope, database, progress, flags, node.as_ref()).await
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
    let text = text::outcome(&summary);
    Ok(Output::new(&json::repaired(&summary)?, text)?.done_if(summary.is_complete()))
}

async fn finish_earlier(scope: &Scope, database: &mut LockedDatabase, flags: &Flags) -> Result<()> {
    if !database.is_unfinished()? {
        return Ok(());
    }
    let question = "An earlier repair was interrupted while it exchanged files. Finish that first?";
    if !consent::ask(scope, flags, question).await? {
        bail!(
            "an earlier repair was interrupted: add --yes to finish it, or --undo to put the old files back"
        );
    }
    tracing::info!("finishing an interrupted repair");
    Ok(database.finish()?)
}

async fn mend(
    app: &App,
    scope: &Scope,
    database: LockedDatabase,
    progress: Receiver<Progress>,
    flags: &Flags,
    node: Option<&Node>,
) -> Result<Summary> {
    let sources = supply::gather(app, flags, &database, node).await?;

    let bar = scope.child();
    bar.spawn(watch::show(app, progress));
    let plan = database.plan(scope, sources).await;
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
