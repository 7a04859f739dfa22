//! Checks the records that each height has in the three databases against its header.

use std::ops::RangeInclusive;

use reknit_driver::Error;
use reknit_iavl::Hash;

use crate::files::Files;
use crate::proto::{CommitInfo, Extent};

/// The heights of one task.
pub const SPAN: u64 = 2000;

pub fn span_from(first: u64, extent: Extent) -> RangeInclusive<u64> {
    first..=extent.height.min(first + SPAN - 1)
}

/// What is wrong with the block of `height`, if anything.
pub fn block_flaw(files: &Files, height: u64, base: u64) -> Result<Option<String>, Error> {
    let blocks = files.blocks();
    let ids = blocks.witnessed_ids(height)?;
    let Some(block) = blocks.block(height)?.filter(|block| ids.contains(&block.id)) else {
        return Ok(Some(format!("block {height} is lost or altered")));
    };
    let corrections = blocks.corrections(&block, base)?;
    Ok(corrections.first().map(|write| {
        format!("the record {} of block {height} is lost or altered", write.key.escape_ascii())
    }))
}

/// The hash of the validators of `height`, if a header has it.
pub fn validators_hash(files: &Files, height: u64) -> Result<Option<Vec<u8>>, Error> {
    if let Some(header) = files.blocks().header(height)? {
        return Ok(Some(header.validators_hash));
    }
    Ok(files.blocks().header(height.saturating_sub(1))?.map(|header| header.next_validators_hash))
}

/// Hashes each stored set once, though a long run of heights points to it.
#[derive(Default)]
pub struct SetChecker(Option<(u64, Option<Hash>)>);

impl SetChecker {
    pub fn is_sound(&mut self, files: &Files, height: u64) -> Result<bool, Error> {
        let Some(stored_at) = files.states().whole_set_at(height)? else { return Ok(false) };
        if self.0.is_none_or(|(known, _)| known != stored_at.value) {
            let hash = files.states().whole_set(stored_at.value)?.map(|set| set.hash());
            self.0 = Some((stored_at.value, hash));
        }
        let Some((_, Some(hash))) = self.0 else { return Ok(false) };
        Ok(validators_hash(files, height)?.is_none_or(|expected| expected == hash))
    }
}

pub fn has_sound_params(files: &Files, height: u64) -> Result<bool, Error> {
    let Some(params) = files.states().params(height)? else { return Ok(false) };
    let header = files.blocks().header(height)?;
    Ok(header.is_none_or(|header| header.consensus_hash == params.value.hash()))
}

/// The first height whose records `state.db` has not pruned. CometBFT prunes it after the blocks, so
/// it is ahead of them only if their database has lost its newest writes. `app` is the app's height.
pub fn first_record(files: &Files, extent: Extent, app: u64) -> Result<u64, Error> {
    let states = files.states();
    let evidence = states.state()?.and_then(|state| state.consensus_params.evidence);
    let Some(evidence) = evidence.filter(|_| extent.base > 1) else { return Ok(extent.base) };
    if states.validators_info(extent.base)?.is_some() {
        return Ok(extent.base);
    }
    // Replays and evidence need the later ones.
    let needed = app.min(extent.height.saturating_sub(evidence.max_age_num_blocks as u64));
    for height in extent.base..=needed {
        if states.params(height)?.is_some() {
            return Ok(height);
        }
    }
    Ok(extent.base)
}

/// The app hash after `version`, as consensus has it. Only a header's is agreed by the network.
pub fn app_hash_after(files: &Files, version: u64) -> Result<Option<Vec<u8>>, Error> {
    if let Some(header) = files.blocks().header(version + 1)? {
        return Ok(Some(header.app_hash));
    }
    if let Some(state) = files.states().state()?.filter(|state| state.last_block_height == version)
    {
        return Ok(Some(state.app_hash));
    }
    let response = files.states().last_response(version)?;
    Ok(response.map(|response| response.app_hash).filter(|hash| !hash.is_empty()))
}

/// The stores' root hashes at `version`, unless they are lost or contradict consensus.
pub fn commit_info(files: &Files, version: u64) -> Result<Option<CommitInfo>, Error> {
    let expected = app_hash_after(files, version)?;
    let agrees = |info: &CommitInfo| expected.is_none_or(|expected| expected == info.app_hash());
    Ok(files.app().commit_info(version)?.filter(agrees))
}
