//! Carries out the chain's tasks, and judges what only all of them together can show.

use std::convert::Infallible;

use reknit_chain::{GethState, History, HistoryKind, Index, IndexSums, KeyKind, state_keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, KeyRange};
use reknit_sweep::{Defect, Fault, FlatExtent, Scheme, Span, Sweep, hash_flat_state, judge_code};
use reknit_trie::{B256, EMPTY_ROOT_HASH, Nibbles, Part, TrieBuilder};

use super::inspection::ChainInspection;
use super::old_states;
use super::old_states::OldStates;
use super::path_scheme::PathScheme;
use super::proof;
use super::report::ChainFound;
use super::rollback::{Rollback, roll_back};
use crate::error::Unknown;
use crate::files::{Files, code_of};
use crate::task::Task;

/// One task, and what it runs with.
pub struct ChainTaskContext<'a> {
    pub files: &'a dyn Files,
    /// The blocks and items that earlier tasks have summed up.
    pub summed: &'a IndexSums,
    /// What the tasks of the earlier stages have found.
    pub earlier: &'a ChainFound,
    pub cancel: &'a CancellationToken,
    /// Takes the codes that only the journal needs, and that are damaged.
    pub record: &'a mut dyn FnMut(Fault),
}

impl ChainInspection {
    pub fn check(&self, task: Task, context: ChainTaskContext<'_>) -> Result<ChainFound, Error> {
        let ChainTaskContext { files, cancel, .. } = context;
        let mut found =
            ChainFound { sums: IndexSums::besides(context.summed), ..ChainFound::default() };
        let sums = (&self.indexes, &mut found.sums);
        match (task, &self.chain, &self.path) {
            (Task::Keys(span), ..) => {
                self.sum_keys(files, &span.keys(), sums.1, cancel, |_, _| {})?;
            }
            (Task::Blocks(start, end), Some(chain), _) => {
                found.blocks = chain.check(files, start..end, sums, &mut found.digests, cancel)?;
            }
            (Task::History(kind, start, end), _, Some(_)) => {
                if let Some(history) = self.history(kind) {
                    found.histories.insert(kind, history.check(files, start..end, sums, cancel)?);
                }
            }
            (
                Task::Journal(span),
                _,
                Some(PathScheme { journal: Some(journal), disk_root, .. }),
            ) => {
                let proof = proof::prove(files, journal, (*disk_root, span), cancel)?;
                if proof.has_met_hole || proof.wrong_layer.is_some() {
                    found.doubted_spans.push(span);
                }
                (found.wrong_layer, found.journal_codes) = (proof.wrong_layer, proof.damaged_codes);
            }
            (Task::JournalId, _, Some(PathScheme { journal: Some(journal), .. }))
                if proof::has_wrong_id(files, journal)? =>
            {
                found.wrong_layer = Some(0);
            }
            (Task::JournalCodes, ..) => report_journal_codes(context)?,
            (Task::Rollback, _, Some(path)) => check_rollback(files, path, cancel, &mut found)?,
            (Task::OldStates(start, end), ..) => {
                if let Some(states) = self.old_states(files, cancel) {
                    states
                        .check(start..end, &mut |state, _| found.old_states.insert(state.number))?;
                }
            }
            (Task::FlatBase, ..) => {
                self.check_flat_base(files, cancel, &mut |_| found.is_flat_base_damaged = true)?;
            }
            (Task::FlatHash(nibble), ..) => {
                let hash = hash_flat_state(
                    &flat_state_of(files),
                    Nibbles::from_nibbles([nibble]),
                    cancel,
                )?;
                found.flat_hashes.insert(nibble, hash);
            }
            _ => {}
        }
        Ok(found)
    }

    pub fn history(&self, kind: HistoryKind) -> Option<&History> {
        self.histories().iter().find(|history| history.kind == kind)
    }

    /// None in the path scheme.
    pub fn old_states<'a>(
        &'a self,
        files: &'a dyn Files,
        cancel: &'a CancellationToken,
    ) -> Option<OldStates<'a>> {
        let state = self.state.as_ref().filter(|state| state.scheme == Scheme::Hash)?;
        let chain = self.chain.as_ref()?;
        Some(OldStates { files, chain, proved: (self.state_block, state.root), cancel })
    }

    /// Sums up the indexes in `range`, and gives `visit` every key and its value.
    pub fn sum_keys(
        &self,
        files: &dyn Files,
        range: &KeyRange,
        sums: &mut IndexSums,
        cancel: &CancellationToken,
        mut visit: impl FnMut(&[u8], &[u8]),
    ) -> Result<(), Error> {
        let mut cursor = files.cursor(range);
        let mut count: u32 = 0;
        while let Some((key, value)) = cursor.next()? {
            count = count.wrapping_add(1);
            if count.is_multiple_of(1024) && cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            if KeyKind::of(key, self.profile) == KeyKind::Index {
                self.indexes.add_entry(key, value, sums);
            }
            visit(key, value);
        }
        Ok(())
    }

    /// The hash scheme's state below the flat state's journal: the nodes that the head's state
    /// lacks, and the flat values that the journal hides.
    pub fn check_flat_base(
        &self,
        files: &dyn Files,
        cancel: &CancellationToken,
        visit: &mut dyn FnMut(Fault),
    ) -> Result<(), Error> {
        if self.rehashes_flat_base {
            return Ok(());
        }
        let Some(state) = &self.state else { return Ok(()) };
        let Some((root, flat)) = state.flat_base.zip(state.flat.as_ref()) else { return Ok(()) };
        old_states::compare(files, root, state.root, cancel, visit)?;
        let sweep = Sweep {
            state: &GethState { snapshot: files, scheme: Scheme::Hash },
            root,
            flat: Some(&FlatExtent::Whole),
            codes: None,
        };
        for key in flat.changes.keys() {
            let account = B256::from_slice(&key[1..33]);
            let span = if key[0] == state_keys::FLAT_ACCOUNT {
                Fault::FlatAccount { defect: Defect::Wrong, account }.span()
            } else {
                Span::below(Some(account), &Nibbles::unpack(&key[33..]))
            };
            // A hole that the head's state shares is reported with that state.
            sweep.run(span, cancel, &mut |fault| {
                if !matches!(fault, Fault::Node { .. }) {
                    visit(fault);
                }
            })?;
        }
        Ok(())
    }

    /// Judges the indexes, once every task is done. It fails if a task has met a newer version.
    pub fn conclude(
        &self,
        files: &dyn Files,
        found: &mut ChainFound,
        cancel: &CancellationToken,
    ) -> Result<(), Error> {
        if let Some(version) = found.histories.values().find_map(|faults| faults.newer_version) {
            let what = "an item of the state history".into();
            return Err(Unknown::NewerVersion { what, version: version.into() }.into());
        }
        found.indexes.clear();
        if let Some(chain) = &self.chain {
            found.indexes = self.indexes.judge(files, chain, &found.sums, cancel)?;
        }
        let base = self.state.as_ref().and_then(|state| state.flat_base);
        if base.is_some()
            && found.flat_hashes.len() == 16
            && flat_root(files, found, cancel)? != base
        {
            found.indexes.insert(Index::FlatState);
        }
        Ok(())
    }
}

/// A code counts only if a sound layer needs it, which no proof of a single span can tell.
fn report_journal_codes(context: ChainTaskContext<'_>) -> Result<(), Error> {
    let ChainTaskContext { files, earlier, record, .. } = context;
    let mut codes: Vec<_> = earlier.journal_codes.iter().collect();
    codes.sort_unstable_by_key(|(_, first_use)| **first_use);
    for (hash, first_use) in codes {
        if earlier.wrong_layer.is_none_or(|wrong| first_use.layer < wrong)
            && let Some(defect) = judge_code(&code_of(files), *hash)?
        {
            record(Fault::Code { defect, hash: *hash, account: Some(first_use.account) });
        }
    }
    Ok(())
}

/// The history that a reorg needs once a crash has taken the journal's states.
fn check_rollback(
    files: &dyn Files,
    path: &PathScheme,
    cancel: &CancellationToken,
    found: &mut ChainFound,
) -> Result<(), Error> {
    let buffer = path.usable_journal().map(|journal| journal.changes_up_to(0)).unwrap_or_default();
    let history = path.state_history();
    match roll_back(files, history, &buffer, cancel)? {
        Rollback::Proved => found.is_rollback_proved = true,
        Rollback::Blocked => {}
        Rollback::Wrong(number) => {
            history.blame_values(number, found.histories.entry(history.kind).or_default());
        }
    }
    Ok(())
}

/// The root that the flat state hashes to. None if an account and its slots disagree.
fn flat_root(
    files: &dyn Files,
    found: &ChainFound,
    cancel: &CancellationToken,
) -> Result<Option<B256>, Error> {
    let Some(hashes) = found.flat_hashes.values().copied().collect::<Option<Vec<B256>>>() else {
        return Ok(None);
    };
    // Only a tiny state lacks a branch at its root.
    if hashes.contains(&EMPTY_ROOT_HASH) {
        return Ok(hash_flat_state(&flat_state_of(files), Nibbles::new(), cancel)?);
    }
    let ignore = &mut |_, _: &[u8]| Ok::<_, Infallible>(());
    let mut builder = TrieBuilder::new(None);
    for (nibble, hash) in (0..).zip(hashes) {
        let Ok(()) = builder.add_part(Nibbles::from_nibbles([nibble]), Part::Child(hash), ignore);
    }
    let Ok(root) = builder.finish(ignore);
    Ok(Some(root))
}

/// A reader for the flat state alone, which has the same keys in both schemes.
fn flat_state_of(files: &dyn Files) -> GethState<'_> {
    GethState { snapshot: files, scheme: Scheme::Hash }
}
