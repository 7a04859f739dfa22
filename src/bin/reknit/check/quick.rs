//! The flags of a quick check or repair.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use clap::Args;
use reknit::check::{Error, Setup, files_named_in};
use serde_json::json;

use super::extent::Extent;
use crate::app::Output;

#[derive(Args)]
#[group(id = "quickness")]
pub struct Quick {
    /// Read only what decides whether a start is safe, and the files that --error and --log name
    #[arg(long, conflicts_with_all = ["only", "versions"])]
    quick: bool,
    /// An error line of the client's, or the name of a file to read in full; repeat it for more
    #[arg(long = "error", value_name = "TEXT", requires = "quick")]
    errors: Vec<String>,
    /// The client's log, whose errors name files to read in full; `-` reads stdin
    #[arg(long, value_name = "FILE", requires = "quick")]
    log: Option<PathBuf>,
    /// Exit 0 if DIR is absent or empty, as before a node's first start
    #[arg(long)]
    allow_new: bool,
}

impl Quick {
    pub fn apply_to(&self, setup: &mut Setup) -> Result<()> {
        setup.quick = self.quick;
        for text in &self.errors {
            let names = files_named_in(text.as_bytes())?;
            if names.is_empty() {
                tracing::warn!(
                    "{text:?} names no table or freezer file. `reknit explain` says what it means"
                );
            }
            setup.suspects.extend(names);
        }
        let named = match &self.log {
            None => return Ok(()),
            Some(path) if path == Path::new("-") => files_named_in(io::stdin().lock())?,
            Some(path) => {
                files_named_in(File::open(path).with_context(|| format!("cannot read {path:?}"))?)?
            }
        };
        setup.suspects.extend(named);
        Ok(())
    }

    /// The result for a node that has never run, if that is what `error` shows and is allowed.
    pub fn result_if_new(&self, dir: &Path, extent: &Extent, error: Error) -> Result<Output> {
        let is_new = match &error {
            Error::NoDatabase { .. } => !has_client_data(dir, MAX_DEPTH),
            Error::Io { path, cause, .. } => path == dir && cause.kind() == io::ErrorKind::NotFound,
            _ => false,
        };
        // geth would empty the freezers of a database that it takes for new.
        let has_freezers = extent.ancient.as_ref().is_some_and(|ancient| {
            std::fs::read_dir(ancient).is_ok_and(|mut entries| entries.next().is_some())
        });
        if !self.allow_new || !is_new || has_freezers {
            return Err(error.into());
        }
        let text = format!("There is no database in {dir:?} yet. Start the client.");
        Output::new(&json!({"complete": true, "database": null}), text)
    }
}

/// From a home directory down to a freezer.
const MAX_DEPTH: usize = 6;

/// A database whose engine's files are all lost still has its freezers, and is not new.
fn has_client_data(dir: &Path, depth: usize) -> bool {
    let mut entries = std::fs::read_dir(dir).into_iter().flatten().flatten();
    entries.any(|entry| {
        entry.file_name() == "ancient" || depth > 0 && has_client_data(&entry.path(), depth - 1)
    })
}
