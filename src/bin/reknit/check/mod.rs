//! `check`: reads a stopped client's own files, and says what is damaged.

pub mod extent;
mod http;
pub mod json;
mod metrics_file;
pub mod text;
pub mod watch;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, bail};
use clap::Args;
use reknit::check::{Error, check};

use self::extent::Extent;
use crate::app::{App, Output};
use crate::settings::values::parse_http_address;
use crate::signals;

#[derive(Args)]
pub struct Flags {
    /// The client's data directory, or any folder on the way to its database; it is only read
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    #[command(flatten)]
    extent: Extent,
    /// Start afresh, even if an interrupted check could be resumed
    #[arg(long)]
    rescan: bool,
    /// Serve /metrics here while the check runs
    #[arg(long, value_name = "ADDR", value_parser = parse_http_address)]
    http: Option<SocketAddr>,
    /// Write the result here, for the node exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

pub async fn run(app: &App, flags: Flags) -> Result<Output> {
    let mut setup = flags.extent.setup(app, &flags.dir);
    setup.rescan = flags.rescan;
    if let Some(path) = &flags.metrics_file {
        metrics_file::ensure_writable(path)?;
    }

    let signal = signals::first(1)?;
    let scope = app.scope.child();
    if let Some(address) = flags.http {
        scope.spawn(http::serve(address, setup.progress())?);
    }
    scope.spawn(watch::show(app, setup.progress()));
    let mut checking = pin!(check(&scope, setup));
    let result = tokio::select! {
        result = &mut checking => result,
        () = signal => {
            scope.cancel();
            checking.await
        }
    };
    scope.shutdown().await;

    match result {
        Ok(report) => {
            // A full disk must not cost the verdict. The old file then raises the alert of its age.
            if let Some(path) = &flags.metrics_file
                && let Err(error) = metrics_file::write(path, &report)
            {
                tracing::error!("{error:#}");
            }
            let output = Output::new(&json::checked(&report)?, text::describe(&report))?;
            Ok(output.done_if(report.is_complete()))
        }
        Err(Error::Interrupted { is_saved: true, .. }) => {
            bail!("the check was interrupted: run it again, and it carries on from here")
        }
        Err(error) => Err(error.into()),
    }
}
