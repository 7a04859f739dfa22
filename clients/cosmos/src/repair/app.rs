//! Mends the app: finds its newest version that can be made whole, and has it start from that.

use std::collections::BTreeMap;

use reknit_driver::{Error, count};
use reknit_iavl::{IndexLabel, Limits, Piece};

use super::commit_records::{proved_info, restore_info};
use super::draft::Draft;
use super::{set_back, tree};
use crate::check::CosmosCheck;
use crate::error::Refusal;
use crate::files::{APP, Files};
use crate::findings::Findings;
use crate::inspect::{Inspection, Part};
use crate::proto::CommitInfo;

/// Each version that is tried may cost a sweep of the whole state.
const MAX_VERSIONS_SWEPT: usize = 48;
/// One whose commit record can't be had costs only a few lookups.
const MAX_VERSIONS_SKIPPED: usize = 10_000;

pub struct AppRepair<'a> {
    check: &'a CosmosCheck,
    findings: &'a Findings,
    now: Inspection,
    /// The last height that the app has committed, even if its record of that is lost or wrong.
    executed: u64,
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
        let now = Inspection::read(&draft.files)?;
        let recorded = if now.info.is_some() { now.version } else { 0 };
        let executed = newest_version(&draft.files, &now)?.max(recorded);
        let mut repair = Self { check, findings, now, executed, limits, sound: BTreeMap::new() };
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
        let highest = self.executed.min(self.now.top().saturating_sub(1));
        if !(1..=highest).contains(&version) {
            return refuse(format!(
                "the highest height to go back to is {highest}, and the lowest 1"
            ));
        }
        if let Some(reason) = set_back::obstacle(draft, &self.now, self.executed, version)? {
            return refuse(reason);
        }
        if self.now.state_height() >= self.now.top() {
            return refuse("the consensus state before the newest block cannot be rebuilt".into());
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
        let newest = newest_version(&draft.files, &self.now)?.min(top);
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
            draft.refusal =
                set_back::obstacle(draft, &self.now, self.executed, version)?.map(|reason| {
                    format!(
                        "Version {version} is whole, but the app cannot start from it: {reason}."
                    )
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
        if version < self.executed {
            draft.set_back_to = Some(version);
            draft.steps.push(format!(
                "set the app back from height {} to {version}. The node then executes {} of its own again, and signs none",
                self.executed,
                count(replayed, "block")
            ));
        } else if version != self.now.version {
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

/// The recorded version, unless the stores show that record to be lost or stale.
fn newest_version(files: &Files, now: &Inspection) -> Result<u64, Error> {
    let mut newest = 0;
    for store in files.app().store_names()? {
        newest = newest.max(files.app().tree(&store).newest_version(now.version)?);
    }
    Ok(if newest == now.version + 1 && now.info.is_some() { now.version } else { newest })
}
