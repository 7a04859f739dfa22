//! Mends the app: finds its newest version that can be made whole, and has it start from that.

use std::collections::BTreeMap;

use reknit_driver::{Error, count};
use reknit_iavl::{IndexLabel, Limits, Piece};

use super::draft::Draft;
use super::{set_back, tree};
use crate::app_store::commit_info_key;
use crate::check::CosmosCheck;
use crate::error::Refusal;
use crate::files::APP;
use crate::findings::Findings;
use crate::heights;
use crate::inspect::{Inspection, Part};
use crate::proto::{CommitId, CommitInfo, StoreInfo};
use crate::trees::OldVersions;

/// Each version that is tried may cost a sweep of the whole state.
const MAX_VERSIONS_SWEPT: usize = 48;
/// One whose commit record can't be had costs only a few lookups.
const MAX_VERSIONS_SKIPPED: usize = 10_000;

pub struct AppRepair<'a> {
    check: &'a CosmosCheck,
    findings: &'a Findings,
    now: Inspection,
    limits: Limits,
    /// By store, the subtrees that are proved.
    sound: BTreeMap<String, Vec<Piece>>,
}

impl<'a> AppRepair<'a> {
    pub fn new(
        draft: &Draft<'_>,
        check: &'a CosmosCheck,
        findings: &'a Findings,
    ) -> Result<Self, Error> {
        let limits = Limits { piece_size: check.piece_size, oldest_version: 0 };
        let mut repair = Self {
            check,
            findings,
            now: Inspection::read(&draft.files)?,
            limits,
            sound: BTreeMap::new(),
        };
        for (index, tree) in check.trees.iter().enumerate() {
            let pieces = repair.faultless_pieces(index);
            repair.sound.entry(tree.store.clone()).or_default().extend(pieces);
        }
        Ok(repair)
    }

    fn faultless_pieces(&self, tree: usize) -> Vec<Piece> {
        let pieces = self.check.trees[tree].top.pieces.iter().enumerate();
        let faultless =
            pieces.filter(|(piece, _)| !self.findings.faulty_pieces.contains(&(tree, *piece)));
        faultless.map(|(_, piece)| piece.clone()).collect()
    }

    /// Sets the app back on request.
    pub fn set_back_to(&mut self, draft: &mut Draft<'_>, version: u64) -> Result<(), Error> {
        let refuse = |reason: String| Err(Refusal::SetBack(version, reason).into());
        let highest = self.now.version.min(self.now.top().saturating_sub(1));
        if !(1..=highest).contains(&version) {
            return refuse(format!(
                "the highest height to go back to is {highest}, and the lowest 1"
            ));
        }
        if let Some(reason) = set_back::obstacle(draft, &self.now, version)? {
            return refuse(reason);
        }
        let Some(info) = proved_info(draft, version)? else {
            return refuse("the app hash that it had then is lost, or is not the network's".into());
        };
        if self.make_whole(draft, &info)?.is_some() {
            return refuse("that version is pruned or damaged".into());
        }
        self.settle(draft, &info)
    }

    /// With `is_state_rebuilt`, the app goes back before the newest block if it can, so that the
    /// results of that block are computed and not taken from a record that nothing proves.
    pub fn mend(&mut self, draft: &mut Draft<'_>, is_state_rebuilt: bool) -> Result<(), Error> {
        let top = self.now.top();
        let has_faults = self.findings.stores.values().any(|faults| faults.nodes + faults.flat > 0)
            || self.check.inspection.has(Part::App)
            || self.now.has(Part::App);
        // Versions beyond the blocks are given up only if consensus has not gone beyond them either.
        let has_lost_blocks = self.now.state_height() > top;
        if has_lost_blocks || !has_faults && !is_state_rebuilt {
            return Ok(());
        }
        let newest = self.newest_version(draft)?.min(top);
        let lacks_results =
            self.now.state_height() < top && draft.files.states().last_response(top)?.is_none();
        let first_choice = if is_state_rebuilt || lacks_results {
            newest.min(top.saturating_sub(1))
        } else {
            newest
        };
        let mut info = self.newest_whole(draft, first_choice)?;
        if info.is_none() && first_choice < newest && !lacks_results {
            info = self.newest_whole(draft, newest)?;
        }
        info.map_or(Ok(()), |info| self.settle(draft, &info))
    }

    /// The recorded version, unless the stores show that record to be lost or stale.
    fn newest_version(&self, draft: &Draft<'_>) -> Result<u64, Error> {
        let (app, mut newest) = (draft.files.app(), 0);
        for store in app.store_names()? {
            newest = newest.max(app.tree(&store).newest_version(self.now.version)?);
        }
        Ok(if newest == self.now.version + 1 && self.now.info.is_some() {
            self.now.version
        } else {
            newest
        })
    }

    fn newest_whole(
        &mut self,
        draft: &mut Draft<'_>,
        mut version: u64,
    ) -> Result<Option<CommitInfo>, Error> {
        let (mut swept, mut skipped) = (0, 0);
        while version > 0 && swept < MAX_VERSIONS_SWEPT && skipped < MAX_VERSIONS_SKIPPED {
            draft.ensure_running()?;
            let Some(info) = proved_info(draft, version)? else {
                (version, skipped) = (version - 1, skipped + 1);
                continue;
            };
            if let Some(damaged) = self.make_whole(draft, &info)? {
                (version, swept) = (damaged.min(version).saturating_sub(1), swept + 1);
                continue;
            }
            draft.refusal = set_back::obstacle(draft, &self.now, version)?.map(|reason| {
                format!("Version {version} is whole, but the app cannot start from it: {reason}.")
            });
            return Ok(if draft.refusal.is_none() { Some(info) } else { None });
        }
        Ok(None)
    }

    /// Gives a version from which on none is whole, unless this one is by now.
    fn make_whole(
        &mut self,
        draft: &mut Draft<'_>,
        info: &CommitInfo,
    ) -> Result<Option<u64>, Error> {
        let mut damaged = Vec::new();
        for store in info.trees() {
            let sound = self.sound.entry(store.name.clone()).or_default();
            let root = [(info.version, store.root_hash())];
            damaged.extend(tree::mend(draft, &store.name, &root, self.limits, sound)?);
        }
        Ok(damaged.into_iter().min())
    }

    /// Makes the whole version `info` the newest, with its fast indexes.
    fn settle(&self, draft: &mut Draft<'_>, info: &CommitInfo) -> Result<(), Error> {
        let (version, mut has_cut) = (info.version, false);
        for store in draft.files.app().store_names()? {
            let tree = draft.files.app().tree(&store);
            let label = IndexLabel::read(&tree, tree.newest_version(version)?)?;
            has_cut |= set_back::cut_store(draft, &store, version)?;
            let label_now = IndexLabel::read(&tree, version)?;
            let Some(listed) = info.trees().find(|listed| listed.name == store) else { continue };
            // IAVL rebuilds an index with an old label, which must not come true during the replay.
            if label == IndexLabel::Outdated && label_now == IndexLabel::Outdated {
                continue;
            }
            if label_now != IndexLabel::Trusted {
                draft.put(APP, &tree.label_key(), &IndexLabel::encode(version))?;
                draft.written.metadata += 1;
            }
            let root = (version, listed.root_hash());
            tree::mend_index(
                draft,
                &store,
                root,
                self.limits,
                &self.indexed_pieces(&store, version),
            )?;
        }
        restore_info(draft, info)?;
        if version != self.now.version {
            set_back::record(draft, &self.now, version)?;
            draft.written.metadata += 1;
        }
        let replayed = self.now.top() - version;
        if version < self.now.version {
            draft.set_back_to = Some(version);
            draft.steps.push(format!(
                "set the app back from height {} to {version}. The node then executes {} of its own again, and signs none",
                self.now.version,
                count(replayed, "block")
            ));
        } else if version > self.now.version {
            draft.steps.push(format!("record that the app is at height {version}"));
        } else if has_cut {
            draft.steps.push(format!("remove the unfinished commit after height {version}"));
        }
        draft.flush()
    }

    /// The pieces whose part of the fast index the check has compared with `version`.
    fn indexed_pieces(&self, store: &str, version: u64) -> Vec<Piece> {
        let is_tree_sound = self.findings.stores.get(store).is_none_or(|faults| faults.nodes == 0);
        let mut trees = self.check.trees.iter();
        let compared = trees.position(|tree| {
            tree.store == store && tree.version == version && tree.is_indexed && is_tree_sound
        });
        compared.map(|tree| self.faultless_pieces(tree)).unwrap_or_default()
    }
}

/// Mends the kept versions before the newest, and their commit records.
pub fn mend_old_versions(
    draft: &mut Draft<'_>,
    check: &CosmosCheck,
    findings: &Findings,
) -> Result<(), Error> {
    let kept = check.first_version()..check.inspection.version;
    let spans = findings
        .faulty_spans
        .iter()
        .flat_map(|first| heights::span_from(*first, check.inspection.extent));
    for version in spans.filter(|version| kept.contains(version)) {
        if let Some(info) = proved_info(draft, version)? {
            restore_info(draft, &info)?;
        }
    }
    draft.flush()?;
    let is_faulty = |group: &&OldVersions| {
        findings.stores.get(&group.store).is_some_and(|faults| faults.old_nodes > 0)
    };
    for group in check.old_versions.iter().filter(is_faulty) {
        let roots = group.roots(&draft.files)?;
        tree::mend(draft, &group.store, &roots, group.limits(check.piece_size), &mut Vec::new())?;
    }
    Ok(())
}

/// The stores' root hashes at `version`, proved by the app hash that consensus has.
fn proved_info(draft: &Draft<'_>, version: u64) -> Result<Option<CommitInfo>, Error> {
    let (files, app) = (&draft.files, draft.files.app());
    let Some(expected) = heights::app_hash_after(files, version)? else { return Ok(None) };
    let is_proved = |info: &CommitInfo| expected == info.app_hash();
    if let Some(stored) = app.commit_info(version)?.filter(is_proved) {
        return Ok(Some(stored));
    }
    let timestamp = files.blocks().header(version)?.unwrap_or_default().time;
    let mut rebuilt = CommitInfo { version, stores: Vec::new(), timestamp };
    for name in app.store_names()? {
        if let Some(hash) = app.tree(&name).root_hash(version)? {
            let commit_id = CommitId { version: version as i64, hash: hash.to_vec() };
            rebuilt.stores.push(StoreInfo { name, commit_id });
        }
    }
    let offered = draft.sources.iter().filter_map(|source| source.commit_info(version));
    Ok([rebuilt].into_iter().chain(offered).find(is_proved))
}

fn restore_info(draft: &mut Draft<'_>, info: &CommitInfo) -> Result<(), Error> {
    if draft.files.app().commit_info(info.version)?.as_ref() != Some(info) {
        draft.put_message(APP, &commit_info_key(info.version), info)?;
        draft.written.metadata += 1;
    }
    Ok(())
}
