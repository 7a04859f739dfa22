//! Takes the newest blocks from a copy, where the chain's end was lost along with its pointers.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use reknit_chain::{BlockFaults, BlockId, Blocks, Chain, Part, Pointer};
use reknit_driver::Error;
use reknit_kv::CancellationToken;
use reknit_trie::B256;

use crate::files::{Files, GethFiles};
use crate::repair::draft::Draft;
use crate::repair::node_copy::NodeCopy;
use crate::start::model::States;
use crate::start::rewind::has_root_node;

/// Moves the end of `chain`, and adds the blocks up to there to `faults`.
pub async fn extend_chain(
    draft: &Draft,
    chain: &mut Chain,
    faults: &mut BlockFaults,
) -> Result<(), Error> {
    let files = draft.files();
    let damage = files.damage();
    let has_lost_writes =
        damage.iter().flat_map(|own| &own.lost).any(|lost| lost.contains(b"LastHeader"));
    let is_stranded = draft.inspection.mended_start.is_stranded();
    let is_end_in_doubt =
        has_lost_writes || is_stranded || chain.bad_pointers.contains(&Pointer::LastHeader);
    if !is_end_in_doubt || chain.profile.companion_database.is_some() {
        return Ok(());
    }

    let roots = draft.inspection.path.as_ref().and_then(|path| match path.mended_states() {
        States::Path { roots, .. } => Some(roots),
        States::Hash => None,
    });
    let has_head_state = match Blocks::anywhere(&files, &chain.tables).header(chain.head)? {
        Some(head) => has_state(&files, &roots, head.root)?,
        None => false,
    };
    let (copies, tip, most) = (draft.copies.nodes.clone(), chain.tip, chain.profile.immutable_age);
    let search = move |cancel: &CancellationToken| {
        for copy in &copies {
            if let Some(newest) = copy.descendant_of(tip, most, cancel)? {
                let numbers = tip.number + 1..=newest.number;
                return Ok(Some((newest, newest_with_state(&files, &roots, copy, numbers)?)));
            }
        }
        Ok(None)
    };
    let Some((newest, with_state)) = draft.session.blocking("find newer blocks", search).await?
    else {
        return Ok(());
    };

    // A head without state would send geth back, in the hash scheme perhaps to the genesis.
    chain.head = with_state.unwrap_or(if has_head_state { chain.head } else { newest });
    if has_lost_writes {
        chain.tip = newest;
    } else if chain.head.number > tip.number {
        chain.tip = chain.head;
    } else {
        return Ok(());
    }
    let added = chain.full.min(tip.number + 1)..chain.tip.number + 1;
    chain.full = added.end;
    faults.parts.entry(Part::Body).or_default().insert_range(added);
    chain.bad_pointers = Pointer::ALL.into();
    Ok(())
}

/// The newest of a copy's blocks whose state is here.
fn newest_with_state(
    files: &GethFiles,
    roots: &Option<HashSet<B256>>,
    copy: &NodeCopy,
    numbers: RangeInclusive<u64>,
) -> Result<Option<BlockId>, Error> {
    let Some(store) = &copy.files else { return Ok(None) };
    let mut blocks = Blocks::anywhere(store, &copy.ancient.chain);
    for number in numbers.rev() {
        let Some(header) = blocks.canonical_header(number)? else { continue };
        if has_state(files, roots, header.root)? {
            return Ok(Some(header.id()));
        }
    }
    Ok(None)
}

/// `roots` are the states of the path scheme.
fn has_state(files: &GethFiles, roots: &Option<HashSet<B256>>, root: B256) -> Result<bool, Error> {
    match roots {
        Some(roots) => Ok(roots.contains(&root)),
        None => has_root_node(files, root),
    }
}
