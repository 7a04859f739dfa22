//! One repair of Fukuii's database, from the check to the verdict.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use reknit_lsm::{DamageKind, Swap};
use reknit_mend::Spare;
use reknit_supervise::Scope;

use super::check::{Check, WALK_PART};
use super::mending::Mending;
use super::patch::Patch;
use super::survey::State;
use super::write::{is_log_or_manifest, write};
use crate::counts::FaultCounts;
use crate::error::Error;
use crate::repair::peers::Peers;
use crate::repair::spares::Spares;
use crate::repair::{Held, Sources, Summary, Tried};
use crate::report::Report;
use crate::setup::Setup;
use crate::workspace::Workspace;

/// A generous size for a value's key and wrapper, and for the manifest.
const ENTRY_BYTES: u64 = 64;
const SMALL_FILES_BYTES: u64 = 1 << 20;

pub struct Plan {
    pub summary: Summary,
    scope: Scope,
    setup: Setup,
    held: Held,
    workspace: Arc<Workspace>,
    fingerprint: u64,
    /// None if nothing can be written.
    patch: Option<(Patch, State)>,
}

impl Plan {
    pub async fn new(
        held: Held,
        scope: &Scope,
        setup: Setup,
        sources: Sources,
    ) -> Result<Self, Error> {
        setup.config.check()?;
        let tried = sources.tried();
        let Sources { folders, peers, peer_table, newer_root, patience, .. } = sources;
        if sources.restores_pruned {
            return Err(Error::OnlyForGeth("--restore-pruned"));
        }
        let mut peers = Peers::new(peers, peer_table, newer_root, patience);
        let open = move || open_spares(&held, &folders).map(|spares| (held, spares));
        let (held, spares) = scope.blocking("open databases", open).await??;

        let mut check = Check::open(scope, held.folder(), &setup, setup.rescan).await?;
        let walk = check.run().await?;
        let found = check.report(walk.as_ref()).await?;
        let mut left = found.clone();
        let mut patch = None;
        // Fukuii would stop at a damaged table whatever is written above it.
        let has_sound_tables = found.damage.iter().all(|damage| damage.kind == DamageKind::BadLog);
        if let (Some(walk), Ok(state), true) = (walk, check.state, has_sound_tables) {
            // From here on the walk's journal holds values that the database lacks.
            check.workspace.forget_checkpoint()?;
            let (finder, folder) = (check.hole_finder().await?, check.workspace.unfinished());
            let mending =
                Mending { scope, finder: &finder, spares, peers: &mut peers, folder: &folder };
            let mended = mending.run(walk).await;
            finder.close().await?;
            let (values, walk) = mended?;
            left = check.report(Some(&walk)).await?;
            left.faults.files = 0;
            patch = Some((values, state));
        }

        let values = patch.as_ref().map(|(values, _)| values);
        let summary = summarise(found, left, values, &peers, tried);
        let (workspace, fingerprint) = (check.workspace.clone(), check.fingerprint);
        drop(check);
        Ok(Self { summary, scope: scope.clone(), setup, held, workspace, fingerprint, patch })
    }

    pub async fn discard(self) -> Result<Summary, Error> {
        let Self { mut summary, scope, workspace, .. } = self;
        let finish = move || workspace.finish(&[WALK_PART].into());
        summary.left_list = scope.blocking("close repair", finish).await?;
        summary.decline();
        Ok(summary)
    }

    /// Exchanges the files, and checks the whole database again.
    pub async fn apply(mut self) -> Result<Summary, Error> {
        let Some((patch, state)) = self.patch.take() else { return self.discard().await };
        let Self { mut summary, scope, setup, mut held, workspace, fingerprint, .. } = self;
        let watcher = scope.clone();
        let exchange = move || {
            held.lock_for_writing()?;
            let folder = held.folder();
            if reknit_lsm::fingerprint(folder)? != fingerprint {
                return Err(Error::Changed);
            }
            let is_cancelled = &|| watcher.is_cancelled();
            let write = |twin: &Path| write(folder, twin, &patch, state, is_cancelled);
            let mut swap = Swap::prepare_with(folder, write, is_cancelled).map_err(Error::write)?;
            swap.finish().map_err(Error::write)?;
            drop(workspace);
            Ok((held, swap.folder().to_owned()))
        };
        let (held, kept) = scope.blocking("exchange files", exchange).await??;
        summary.kept = Some(kept);

        let left = Check::open(&scope, held.folder(), &setup, true).await?.conclude().await?;
        (summary.left, summary.unmendable) = (left.faults, left.faults);
        summary.left_findings = left.findings;
        summary.left_list = left.fault_list;
        summary.not_checked = left.not_checked;
        Ok(summary)
    }
}

/// A mistyped folder is refused before the check, which may take long.
fn open_spares(held: &Held, folders: &[PathBuf]) -> Result<Vec<Arc<dyn Spare>>, Error> {
    if held.is_unfinished()? {
        return Err(Error::RepairUnfinished);
    }
    Ok(Spares::open(folders, held.folder())?.states)
}

fn summarise(
    found: Report,
    left: Report,
    patch: Option<&Patch>,
    peers: &Peers,
    tried: Tried,
) -> Summary {
    let values = patch.map(|patch| patch.counts).unwrap_or_default();
    let files = found.faults.files - left.faults.files;
    let patch_bytes = patch.map_or(0, |patch| patch.bytes);
    let entry_bytes = (values.nodes + values.codes) * ENTRY_BYTES;
    let mut summary = Summary {
        written: FaultCounts { files, ..values },
        is_log_cut: files > 0,
        bytes: patch_bytes + entry_bytes + copied_bytes(&found.database) + SMALL_FILES_BYTES,
        left: left.faults,
        unmendable: left.faults,
        left_findings: left.findings,
        not_checked: left.not_checked,
        ..Summary::unchanged(found, tried)
    };
    summary.note_peers(peers);
    summary
}

/// The logs and the manifest are copied, and then written anew.
fn copied_bytes(database: &Path) -> u64 {
    let files = fs::read_dir(database).into_iter().flatten().flatten();
    let copied = files.filter(|file| is_log_or_manifest(&file.file_name().to_string_lossy()));
    copied.filter_map(|file| file.metadata().ok()).map(|file| 2 * file.len()).sum()
}
