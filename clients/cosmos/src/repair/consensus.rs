//! Rebuilds the consensus state as it was before the newest block, whose header has all of it.
//!
//! The block stays, so CometBFT applies it again in its handshake, where nothing is signed, and
//! resumes consensus at the same height as before.

use reknit_driver::Error;

use super::draft::Draft;
use crate::files::{Files, STATE};
use crate::inspect::{self, Inspection};
use crate::proto::{State, StateVersion, Timestamp};
use crate::state_store::{GENESIS_KEY, STATE_KEY};

/// With `is_distrusted`, also a state that looks sound. Gives whether it rebuilt the state.
pub fn mend(draft: &mut Draft<'_>, is_distrusted: bool) -> Result<bool, Error> {
    if !inspect::has_sound_genesis(&draft.files)? && draft.files.home.genesis().is_some() {
        draft.delete(STATE, GENESIS_KEY)?;
        draft
            .steps
            .push("remove the malformed genesis, which the node reads again from its file".into());
        draft.flush()?;
    }
    let now = Inspection::read(&draft.files)?;
    let top = now.extent.height;
    if let Some(state) = &now.state {
        let is_sound = inspect::state_flaw(&draft.files, state, now.extent)?.is_none();
        if is_sound && !(is_distrusted && state.last_block_height == top) {
            return Ok(false);
        }
        // The state has seen blocks that are lost, and the validator may have signed after them.
        if state.last_block_height > top
            && draft.files.states().validators_info(state.last_block_height + 2)?.is_some()
        {
            return Ok(false);
        }
    }
    let Some(state) = state_before(&draft.files, top, now.state.as_ref())? else {
        return Ok(false);
    };
    if inspect::state_flaw(&draft.files, &state, now.extent)?.is_some() {
        return Ok(false);
    }
    draft.put_message(STATE, STATE_KEY, &state)?;
    draft.written.metadata += 1;
    draft.steps.push(format!(
        "rebuild the consensus state from the header of block {top}, which the node applies again"
    ));
    draft.flush()?;
    Ok(true)
}

fn state_before(files: &Files, top: u64, old: Option<&State>) -> Result<Option<State>, Error> {
    let (blocks, states, height) = (files.blocks(), files.states(), top.saturating_sub(1));
    let (Some(header), Some(params)) = (blocks.header(top)?, states.params(top)?) else {
        return Ok(None);
    };
    // After a state sync there is no header before. Its time serves only to see that time goes on.
    let any_earlier = Timestamp { seconds: header.time.seconds.saturating_sub(1), nanos: 0 };
    let last_block_time = blocks.header(height)?.map_or(any_earlier, |last| last.time);
    let (Some(last_set), Some(set), Some(next_set)) =
        (states.validators(height)?, states.validators(top)?, states.validators(top + 1)?)
    else {
        return Ok(None);
    };
    let genesis = states.genesis()?.flatten().or_else(|| files.home.genesis());
    let initial_height = genesis.map(|genesis| genesis.initial_height());
    let Some(initial_height) = initial_height.or(old.map(|old| old.initial_height)) else {
        return Ok(None);
    };
    let software = old.map(|old| old.version.software.clone()).unwrap_or_default();
    Ok(Some(State {
        version: StateVersion { consensus: header.version, software },
        chain_id: header.chain_id,
        last_block_height: height,
        last_block_id: header.last_block_id,
        last_block_time,
        next_validators: next_set.value,
        validators: set.value,
        last_validators: last_set.value,
        last_height_validators_changed: next_set.changed,
        consensus_params: params.value,
        last_height_params_changed: params.changed,
        last_results_hash: header.last_results_hash,
        app_hash: header.app_hash,
        initial_height,
    }))
}
