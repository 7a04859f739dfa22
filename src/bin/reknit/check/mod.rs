//! `check`: reads a client's own files, and says what is damaged.

pub mod extent;
mod http;
pub mod json;
mod metrics_file;
pub mod quick;
pub mod text;
pub mod watch;

use std::net::SocketAddr;
use std::num::NonZero;
use std::path::PathBuf;
use std::pin::pin;

use anyhow::{Result, bail};
use bytesize::ByteSize;
use clap::Args;
use reknit::check::{Error, check};

use self::extent::Extent;
use self::quick::Quick;
use crate::app::{App, Output};
use crate::settings::values::parse_http_address;
use crate::{open_files, signals};

/// The lowest priority for the processor. Linux derives that for the disk from it.
const LIVE_NICENESS: i32 = 19;
/// A slower check would not end, and its reads could not be interrupted.
const MIN_READ_LIMIT: ByteSize = ByteSize::mb(1);

#[derive(Args)]
pub struct Flags {
    /// The client's data directory, or any folder on the way to its database; it is only read
    #[arg(value_name = "DIR")]
    dir: PathBuf,
    #[command(flatten)]
    extent: Extent,
    #[command(flatten)]
    quick: Quick,
    /// Check a client that is running, as its files are at one moment, at the lowest priority
    #[arg(long)]
    live: bool,
    /// Read no more than this in a second, such as 20MB
    #[arg(long, value_name = "RATE", value_parser = parse_rate)]
    read_limit: Option<NonZero<u64>>,
    /// Prove everything afresh, and take nothing from an earlier check
    #[arg(long)]
    rescan: bool,
    /// Serve /metrics here while the check runs
    #[arg(long, value_name = "ADDR", value_parser = parse_http_address)]
    http: Option<SocketAddr>,
    /// Write the result here, for the node exporter's textfile collector
    #[arg(long, value_name = "FILE")]
    metrics_file: Option<PathBuf>,
}

fn parse_rate(text: &str) -> Result<NonZero<u64>, String> {
    let bytes: ByteSize = text.strip_suffix("/s").unwrap_or(text).parse()?;
    let rate = NonZero::new(bytes.as_u64()).filter(|_| bytes >= MIN_READ_LIMIT);
    rate.ok_or("it must be at least 1MB, and have its unit".into())
}

pub async fn run(app: &App, flags: Flags) -> Result<Output> {
    let mut setup = flags.extent.setup(app, &flags.dir);
    (setup.rescan, setup.live, setup.read_limit) = (flags.rescan, flags.live, flags.read_limit);
    flags.quick.apply_to(&mut setup)?;
    if flags.live {
        open_files::raise_limit_to_hard();
        // The threads that do the work inherit it.
        rustix::process::setpriority_process(None, LIVE_NICENESS).ok();
    }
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
        Err(error) => flags.quick.result_if_new(&flags.dir, &flags.extent, error),
    }
}
