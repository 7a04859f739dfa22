//! `state import`, `state verify` and `state prune`.

use std::fs::{self, File};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use clap::Subcommand;
use indicatif::{DecimalBytes, HumanCount};
use reknit::heal::state::{import, prune};
use reknit::heal::{B256, Heal, ParityStore, current_root};

use super::{setup, watch};
use crate::app::{App, Output};
use crate::progress_bar::CountBar;
use crate::settings::values::parse_hash;

#[derive(Subcommand)]
pub enum Command {
    /// Store a genesis file, a map of accounts or a dump of geth or anvil, plain or gzip, and make it the current root
    Import {
        /// The file; /dev/stdin reads a pipe
        file: PathBuf,
    },
    /// Walk a state afresh, check every hash, and report every fault that can be reached
    Verify {
        /// The root to check [default: the current root]
        #[arg(long, value_name = "HASH", value_parser = parse_hash)]
        root: Option<B256>,
    },
    /// Remove what neither the current root, an unfinished heal nor a kept root needs
    ///
    /// It copies the rest into a new database, so it needs that much free disk. Stop it at any
    /// time: the store is then as it was, or fully pruned.
    Prune {
        /// Another root to keep whole; repeat it for more
        #[arg(long, value_name = "HASH", value_parser = parse_hash, num_args = 1..)]
        keep: Vec<B256>,
    },
}

pub async fn run(app: &App, command: Command) -> Result<Output> {
    match command {
        Command::Import { file } => import_file(app, &file),
        Command::Verify { root } => verify(app, root).await,
        Command::Prune { keep } => prune_store(app, &keep),
    }
}

/// Runs `work` on the data directory's store, and returns once what it wrote is on the disk.
pub fn with_store<T>(app: &App, work: impl FnOnce(&Arc<ParityStore>) -> Result<T>) -> Result<T> {
    let store = Arc::new(ParityStore::open(&app.datadir()?)?);
    let result = work(&store)?;
    Arc::into_inner(store).ok_or(reknit::Error::StoreStillHeld)?.close()?;
    Ok(result)
}

pub fn root_or_current(store: &ParityStore, root: Option<B256>) -> Result<B256> {
    let root = if root.is_some() { root } else { current_root(store)? };
    root.context(
        "this data directory holds no state yet: import, generate or heal one, or give --root",
    )
}

fn import_file(app: &App, path: &Path) -> Result<Output> {
    let file = File::open(path).with_context(|| format!("cannot open {path:?}"))?;
    let counter = CountBar::new(app, "importing", file.metadata()?.len());
    let scratch = app.settings.heal.scratch_dir.as_deref().unwrap_or(app.datadir_path()?);
    let imported = with_store(app, |store| {
        import(store, counter.bar.wrap_read(file), scratch)
            .with_context(|| format!("cannot import {path:?}"))
    })?;
    let [accounts, slots, codes] =
        [imported.accounts, imported.slots, imported.codes].map(HumanCount);
    let root = imported.root;
    let mut lines: Vec<String> =
        imported.warnings.iter().map(|warning| format!("Warning: {warning}.")).collect();
    lines.push(format!("Imported {root}: {accounts} accounts, {slots} slots, {codes} codes."));
    Output::new(&imported, lines.join("\n"))
}

fn prune_store(app: &App, keep: &[B256]) -> Result<Output> {
    let datadir = app.datadir()?;
    let folder = datadir.path().join("heal/db");
    let before = DecimalBytes(disk_usage(&folder));
    let counter = CountBar::new(app, "copying what is kept", 0);
    let pruned = prune(&datadir, keep, &mut |copied| counter.bar.set_position(copied))
        .context("cannot prune")?;
    let after = DecimalBytes(disk_usage(&folder));
    let [removed, kept] = [pruned.removed, pruned.kept].map(HumanCount);
    let whole = pruned.roots.iter().map(|root| format!("Kept {root}, which is whole.\n"));
    let unfinished = pruned.unfinished.map(|root| format!("Kept the unfinished heal of {root}.\n"));
    let roots: String = whole.chain(unfinished).collect();
    let text = format!(
        "{roots}Removed {removed} nodes and codes, and kept {kept}. The store took {before}, and now takes {after}."
    );
    Output::new(&pruned, text)
}

/// By blocks, since the index files are sparse.
fn disk_usage(folder: &Path) -> u64 {
    let files = fs::read_dir(folder).into_iter().flatten().flatten();
    files.filter_map(|file| file.metadata().ok()).map(|file| file.blocks() * 512).sum()
}

async fn verify(app: &App, root: Option<B256>) -> Result<Output> {
    ParityStore::PART.check(&app.datadir()?)?;
    let node = app.node(false)?.heal(setup::configured(app, false)).start().await?;
    let ended = watch::until_ended(app, node, async |node| {
        let (store, healer) =
            node.store().zip(node.healer()).context("the heal part is not running")?;
        healer.do_send(Heal::verify(root_or_current(store, root)?));
        Ok(())
    })
    .await?;
    let root = ended.report.root;
    let counts = ended.report.counts;
    let [read, missing, corrupt] =
        [counts.nodes_read, counts.missing, counts.corrupt].map(HumanCount);
    let text = if ended.complete {
        format!("State {root} is complete: {read} nodes read, every hash right.")
    } else if ended.report.outcome == reknit::heal::Outcome::Incomplete {
        format!(
            "State {root} is incomplete: {missing} missing and {corrupt} corrupt, in {read} nodes read.\n{}\
             More may lie below these. To fetch them all: reknit heal --root {root} --peer …",
            ended.list_holes()
        )
    } else {
        format!(
            "The check of {root} was interrupted after {read} nodes, with {missing} missing and {corrupt} corrupt."
        )
    };
    Ok(Output::new(&ended, text)?.done_if(ended.complete))
}
