//! Gives geth another state to start from, where its own is of no use to it.
//!
//! That is so if the state is of no block of the chain, or cannot be mended. A state that geth can go
//! back to by itself is left alone: a newer one would have no history, and could not follow a reorg.

use std::sync::Arc;

use reknit_chain::{
    BlockId, Blocks, Chain, Header, History, HistoryKind, Index, Pointer, keys, root_of_state,
};
use reknit_driver::{Discard, Error};
use reknit_ethereum::FaultRanges;
use reknit_freezer::Numbers;
use reknit_kv::{CancellationToken, Changes, Snapshot};
use reknit_mend::{RecoverySource, find_value};
use reknit_sweep::Scheme;
use reknit_trie::{B256, Item};
use tracing::info;

use super::chain::history::start_histories_afresh;
use super::chain::journal::drop_journal;
use super::draft::Draft;
use super::passes::Pass;
use super::state_repair::RepairOutcome;
use super::step::Step;
use crate::chain::inspection::ChainInspection;
use crate::files::{Files, GethFiles};
use crate::inspect::by_path;
use crate::inspect::state::State;
use crate::inspect::trie_journal::TrieJournal;
use crate::start::rewind::{has_root_node, newest_by_hash};

/// The flat state's journal and its mark of a crash, before v1.16 and in the hash scheme.
const FLAT_RECORDS: [&[u8]; 2] = [b"SnapshotJournal", b"SnapshotRecovery"];
/// Two epochs, after which Ethereum's blocks are final. Peers serve the states of twice as many.
const FINAL_DEPTH: u64 = 64;

/// A state that some source may have.
#[derive(Clone, Copy)]
struct Target {
    root: B256,
    /// Its block, unless it is the one that the journal builds on.
    block: Option<u64>,
    /// The id by which the state history knows it.
    id: Option<u64>,
}

/// Gives the new state's sweep, if there is a new state. `is_whole` is of the present one.
pub async fn find_other_state(
    draft: &mut Draft,
    state: &State,
    is_whole: bool,
) -> Result<Option<RepairOutcome>, Error> {
    let is_stranded = draft.inspection.mended_start.is_stranded();
    let (files, inspection, sources) =
        (draft.files(), draft.inspection.clone(), draft.copies.states.clone());
    let has_peers = draft.state.suppliers.peers.has_any();
    let needs_state = is_stranded || !is_whole;
    let search = move |cancel: &CancellationToken| {
        let mut targets: Vec<Target> = Vec::new();
        if has_peers || !sources.is_empty() || needs_state {
            targets.extend(journals_base(&files, &inspection)?);
        }
        if !needs_state {
            return Ok(targets);
        }
        let Some(chain) = &inspection.chain else { return Ok(targets) };
        let mut blocks = Blocks::in_place(&files, chain, 0);
        let newest = newest_final_block(&files, chain)?;
        if has_peers && is_stranded {
            targets.extend(
                blocks.canonical_header(newest)?.map(|block| target(&files, block)).transpose()?,
            );
        }
        // A copy's state on disk trails its own head, so it is final even where it is newer.
        if !sources.is_empty() {
            let has_root = |root: B256| Ok(is_offered(&sources, root));
            let block = newest_block_with(&files, chain, chain.head.number, has_root, cancel)?;
            targets.extend(block.map(|block| target(&files, block)).transpose()?);
        }
        Ok(targets)
    };
    for target in draft.session.blocking("find states", search).await? {
        if target.root != state.root
            && may_move_to(draft, target, is_stranded)
            && let Some(mended) = move_to(draft, state, target).await?
        {
            if state.scheme == Scheme::Hash {
                take_final_state(draft).await?;
            }
            return Ok(Some(mended));
        }
    }
    if state.scheme == Scheme::Hash && (is_stranded || !has_root_node(&draft.files(), state.root)?)
    {
        return set_back(draft, state, is_whole).await;
    }
    Ok(None)
}

/// In the hash scheme, geth follows a reorg by executing blocks from an older state. So a state that
/// comes from a copy needs one of a final block below it.
pub async fn take_final_state(draft: &mut Draft) -> Result<(), Error> {
    let (files, inspection, sources) =
        (draft.files(), draft.inspection.clone(), draft.copies.states.clone());
    let search = move |cancel: &CancellationToken| {
        let Some(chain) = &inspection.chain else { return Ok(None) };
        let head = inspection.mended_start.block;
        let newest =
            newest_final_block(&files, chain)?.clamp(head.saturating_sub(FINAL_DEPTH), head);
        let has_root = |root: B256| Ok(has_root_node(&files, root)? || is_offered(&sources, root));
        let Some(block) = newest_block_with(&files, chain, newest, has_root, cancel)? else {
            return Ok(None);
        };
        Ok(if has_root_node(&files, block.root)? { None } else { Some(block.root) })
    };
    let Some(root) = draft.session.blocking("find a final state", search).await? else {
        return Ok(());
    };
    let before = (draft.state.layer.clone(), draft.state.written);
    let has_root = draft.state.fetch_difference(&draft.session, Scheme::Hash, root).await?;
    if !has_root || mend_whole(draft, whole(Scheme::Hash, root)).await?.is_none() {
        draft.state.roll_back(before);
    }
    draft.refresh().await
}

/// The newest block up to `newest` whose root passes the test, among those that geth can start from.
fn newest_block_with(
    files: &GethFiles,
    chain: &Chain,
    newest: u64,
    has_root: impl Fn(B256) -> Result<bool, Error>,
    cancel: &CancellationToken,
) -> Result<Option<Header>, Error> {
    let mut blocks = Blocks::in_place(files, chain, 0);
    let oldest = chain.tail.max(chain.head.number.saturating_sub(chain.profile.immutable_age));
    for number in (oldest..=newest).rev().take_while(|_| !cancel.is_cancelled()) {
        let Some(block) = blocks.canonical_header(number)? else { break };
        if has_root(block.root)? {
            return Ok(Some(block));
        }
    }
    Ok(None)
}

fn is_offered(sources: &[Arc<dyn RecoverySource>], root: B256) -> bool {
    let has_root = |source| find_value(source, &Item::root(root)).is_ok_and(|node| node.is_some());
    // A source that cannot be read must not hide those after it.
    sources.chunks(1).any(has_root)
}

/// The state that the journal builds on, if geth had it on disk and has lost the writes to it.
fn journals_base(files: &GethFiles, inspection: &ChainInspection) -> Result<Option<Target>, Error> {
    let Some(path) = &inspection.path else { return Ok(None) };
    let Some(root) = TrieJournal::read(files)?.disk_root().filter(|root| *root != path.disk_root)
    else {
        return Ok(None);
    };
    let id = id_in_history(files, root)?.filter(|id| *id > path.disk_id);
    Ok(id.map(|id| Target { root, block: None, id: Some(id) }))
}

fn target(files: &GethFiles, block: Header) -> Result<Target, Error> {
    Ok(Target {
        root: block.root,
        block: Some(block.number),
        id: id_in_history(files, block.root)?,
    })
}

fn id_in_history(files: &GethFiles, root: B256) -> Result<Option<u64>, Error> {
    let id = by_path::find_id(files, root, 0)?;
    let tables = &files.ancient().histories[&HistoryKind::State];
    Ok(if root_of_state(HistoryKind::State, tables, id)? == Some(root) { Some(id) } else { None })
}

/// The newest block that no reorg will replace. geth freezes only such blocks.
fn newest_final_block(files: &GethFiles, chain: &Chain) -> Result<u64, Error> {
    let finalized = files.get(keys::FINALIZED)?.and_then(|hash| B256::try_from(&hash[..]).ok());
    let finalized =
        finalized.map(|hash| Blocks::in_place(files, chain, 0).number(hash)).transpose()?.flatten();
    let by_depth = chain.head.number.saturating_sub(FINAL_DEPTH);
    Ok(finalized.unwrap_or(by_depth).max(chain.frozen.saturating_sub(1)).min(chain.head.number))
}

/// Whether the operator allows what the move would give up.
fn may_move_to(draft: &mut Draft, target: Target, is_stranded: bool) -> bool {
    let is_older = match (&draft.inspection.path, target.id) {
        (Some(path), Some(id)) => id < path.disk_id,
        _ => target.block.is_some_and(|block| block < draft.inspection.mended_start.block),
    };
    let has_readable_item = |history: &History| {
        !Numbers::from(history.tail..history.end)
            .without(&draft.left.bad_items(history.kind))
            .is_empty()
    };
    let loses_history =
        target.id.is_none() && draft.inspection.histories().iter().any(has_readable_item);
    // Both are asked, so that the advice names all that is needed.
    let may_lose_state = is_stranded || !is_older || draft.may_give_up(Discard::State);
    let may_lose_history = !loses_history || draft.may_give_up(Discard::History);
    may_lose_state && may_lose_history
}

async fn move_to(
    draft: &mut Draft,
    state: &State,
    target: Target,
) -> Result<Option<RepairOutcome>, Error> {
    let before = (draft.state.layer.clone(), draft.state.written);
    let mut moved = None;
    if draft.state.fetch_difference(&draft.session, state.scheme, target.root).await? {
        info!(root = %target.root, "checking another state, and bringing the flat state up to it");
        let flat = state.flat.as_ref().map(|flat| flat.extent.clone());
        moved = mend_whole(draft, Pass { flat, ..whole(state.scheme, target.root) }).await?;
    }
    if moved.is_none() {
        draft.state.roll_back(before);
        return Ok(None);
    }

    let files = draft.files();
    if state.flat.is_some() {
        draft.put(keys::FLAT_ROOT, target.root.as_slice())?;
        for key in FLAT_RECORDS {
            if files.get(key)?.is_some() {
                draft.put(key, &[])?;
            }
        }
    } else if state.scheme == Scheme::Hash && files.get(keys::FLAT_ROOT)?.is_some() {
        // geth would go back past the new state, to that of a flat state that it cannot use.
        let (marker, value) = Index::FlatState.reset();
        draft.put(marker, value)?;
    }
    if state.scheme == Scheme::Path {
        match target.id {
            Some(id) => draft.put(keys::DISK_STATE_ID, &id.to_be_bytes())?,
            None => start_histories_afresh(draft)?,
        }
        draft.put(&keys::state_id(target.root), &target.id.unwrap_or(0).to_be_bytes())?;
        if target.id.is_none() || TrieJournal::read(&files)?.disk_root() != Some(target.root) {
            drop_journal(draft)?;
        }
    }
    draft.refresh().await?;
    draft.steps.push(Step::HealHead {
        block: target.block.unwrap_or(draft.inspection.mended_start.block),
    });
    Ok(moved)
}

/// Makes the newest block that has a state the head, in the hash scheme.
async fn set_back(
    draft: &mut Draft,
    state: &State,
    is_whole: bool,
) -> Result<Option<RepairOutcome>, Error> {
    let files = draft.files();
    let Some(BlockId { number, hash }) = draft.inspection.chain.as_ref().map(|chain| chain.head)
    else {
        return Ok(None);
    };
    let search = move |cancel: &CancellationToken| {
        let head =
            Blocks::anywhere(&files, &files.ancient().chain).header(BlockId { number, hash })?;
        Ok(head.map(|head| newest_by_hash(&files, head, cancel)).transpose()?.flatten())
    };
    let Some(newest) = draft.session.blocking("find a state", search).await? else {
        return Ok(None);
    };
    // The check has been through that state, unless it took the head's for a lost one.
    let mut mended = None;
    if newest.root != state.root {
        info!(block = newest.number, "checking the newest state that is left");
        let before = (draft.state.layer.clone(), draft.state.written);
        mended = mend_whole(draft, whole(Scheme::Hash, newest.root)).await?;
        if mended.is_none() {
            draft.state.roll_back(before);
            return Ok(None);
        }
    } else if !is_whole {
        return Ok(None);
    }
    draft.put(Pointer::LastBlock.key().as_bytes(), newest.hash.as_slice())?;
    draft.steps.push(Step::SetBack { from: number, to: newest.number });
    draft.refresh().await?;
    Ok(mended)
}

/// None unless nothing is left.
async fn mend_whole(draft: &mut Draft, pass: Pass) -> Result<Option<RepairOutcome>, Error> {
    let result = draft.state.mend(&draft.session, pass.clone()).await?;
    if !result.left.counts().is_zero() {
        return Ok(None);
    }
    Ok(Some(RepairOutcome { passes: vec![pass], results: vec![result] }))
}

fn whole(scheme: Scheme, root: B256) -> Pass {
    Pass { scheme, root, flat: None, changes: Arc::new(Changes::new()), ranges: FaultRanges::all() }
}
