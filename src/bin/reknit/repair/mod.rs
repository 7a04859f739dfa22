//! `repair`: mends a geth's database, in its own files or by way of a running geth.

mod files;
mod flags;
mod rpc;

use anyhow::Result;

pub use self::flags::Flags;
use crate::app::{App, Output};

pub async fn run(app: &App, mut flags: Flags) -> Result<Output> {
    flags.fill_from(&app.settings);
    match (&flags.dir, &flags.rpc) {
        (Some(dir), _) if flags.undo => files::undo(app, dir, &flags).await,
        (Some(dir), _) if flags.clean => files::clean(app, dir, &flags).await,
        (Some(dir), _) => files::repair(app, dir, &flags).await,
        (None, Some(url)) => rpc::run(app, url, &flags).await,
        (None, None) => unreachable!("clap requires one of them"),
    }
}
