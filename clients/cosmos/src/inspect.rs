//! Judges what CometBFT reads when it starts: its state, its newest commit, and the heights of the
//! three databases, by the rules of its handshake.

use reknit_driver::Error;

use crate::block_store::CommitKind;
use crate::files::Files;
use crate::heights::{self, SetChecker};
use crate::home::Signed;
use crate::proto::{Commit, CommitInfo, Extent, State, ValidatorSet};

/// Something that keeps the node from starting, or from reaching the right app hash.
pub struct Obstacle {
    pub part: Part,
    pub line: String,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Blocks,
    Consensus,
    App,
    /// `priv_validator_state.json`, which no repair touches.
    Signer,
}

pub struct Inspection {
    pub extent: Extent,
    pub state: Option<State>,
    /// The version that the app will load, or 0 if it has none.
    pub version: u64,
    /// None if it is lost, or if there is no version.
    pub info: Option<CommitInfo>,
    pub signed: Signed,
    pub obstacles: Vec<Obstacle>,
}

impl Inspection {
    pub fn read(files: &Files) -> Result<Self, Error> {
        let version = files.app().latest()?.unwrap_or(0);
        let mut inspection = Self {
            extent: files.blocks().extent()?,
            state: files.states().state()?,
            version,
            info: heights::commit_info(files, version)?,
            signed: files.home.signed(),
            obstacles: Vec::new(),
        };
        inspection.judge_blocks(files)?;
        inspection.judge_consensus(files)?;
        inspection.judge_app(files)?;
        if matches!(inspection.signed, Signed::Unreadable) {
            let line = format!("{:?} is lost or malformed", files.home.signing_state);
            inspection.note(Part::Signer, line);
        }
        Ok(inspection)
    }

    /// The height after which consensus resumes. A node fresh from a state sync has no block yet.
    pub fn top(&self) -> u64 {
        if self.extent.height > 0 { self.extent.height } else { self.state_height() }
    }

    pub fn state_height(&self) -> u64 {
        self.state.as_ref().map_or(0, |state| state.last_block_height)
    }

    pub fn has(&self, part: Part) -> bool {
        self.obstacles.iter().any(|obstacle| obstacle.part == part)
    }

    pub fn note(&mut self, part: Part, line: String) {
        self.obstacles.push(Obstacle { part, line });
    }

    fn judge_blocks(&mut self, files: &Files) -> Result<(), Error> {
        let (height, state_height) = (self.extent.height, self.state_height());
        if files.blocks().recorded_extent()?.unwrap_or_default() != self.extent {
            self.note(
                Part::Blocks,
                "the record of which blocks are stored is lost or wrong".into(),
            );
        }
        if height > 0 && height < state_height {
            let line =
                format!("the blocks end at {height}, but the consensus state is of {state_height}");
            self.note(Part::Blocks, line);
        }
        if height == 0 && state_height > 0 && files.states().sync_height()? != Some(state_height) {
            let line = format!("no block is stored, but the consensus state is of {state_height}");
            self.note(Part::Blocks, line);
        }
        let top = self.top();
        if top > 0 && !has_sound_commit(files, top, self.state.as_ref())? {
            self.note(
                Part::Blocks,
                format!("the commit of the newest block, {top}, is lost or altered"),
            );
        }
        Ok(())
    }

    fn judge_consensus(&mut self, files: &Files) -> Result<(), Error> {
        let flaw = match &self.state {
            Some(state) => state_flaw(files, state, self.extent)?,
            None if self.extent.height > 0 || self.version > 0 => Some("is lost or malformed"),
            None => None,
        };
        if let Some(flaw) = flaw {
            self.note(Part::Consensus, format!("the consensus state {flaw}"));
        }
        if !has_sound_genesis(files)? {
            self.note(Part::Consensus, "the stored genesis is malformed".into());
        }
        Ok(())
    }

    fn judge_app(&mut self, files: &Files) -> Result<(), Error> {
        let (version, top, base) = (self.version, self.top(), self.extent.base);
        let line = if version == 0 {
            let initial = self.state.as_ref().map_or(1, |state| state.initial_height);
            if !files.app().store_names()?.is_empty() && top > initial {
                "the app's record of its newest version is lost".into()
            } else if top > 0 && (base > initial || self.extent.height == 0) {
                "the app has no state, and the first blocks are pruned".into()
            } else if files.home.upgrade_height().is_some_and(|height| height <= top) {
                "the app has no state, and the first blocks need an older binary".into()
            } else {
                return Ok(());
            }
        } else if version > top {
            format!("the app is at height {version}, but the blocks end at {top}")
        } else if files.app().commit_info(version)?.is_none() {
            format!("the app's record of version {version} is lost or malformed")
        } else if self.info.is_none() {
            format!("the app hash of version {version} is not the one that consensus has")
        } else if version + 1 < base || self.extent.height == 0 && version != top {
            format!("the app is at height {version}, and the block after that is not stored")
        } else if version == top
            && self.state_height() + 1 == top
            && files.states().last_response(top)?.is_none()
        {
            format!("the app has executed block {top}, but its results are lost")
        } else {
            return Ok(());
        };
        self.note(Part::App, line);
        Ok(())
    }
}

pub fn has_sound_genesis(files: &Files) -> Result<bool, Error> {
    let Some(stored) = files.states().genesis()? else { return Ok(true) };
    let header =
        files.blocks().header(files.blocks().recorded_extent()?.unwrap_or_default().height)?;
    Ok(stored
        .is_some_and(|genesis| header.is_none_or(|header| header.chain_id == genesis.chain_id)))
}

/// The validators of `height` and the chain's name, from whichever record agrees with the headers.
pub fn signers(
    files: &Files,
    height: u64,
    state: Option<&State>,
) -> Result<Option<(ValidatorSet, String)>, Error> {
    let expected = heights::validators_hash(files, height)?;
    let mut sets = Vec::new();
    if let Some(stored_at) = files.states().whole_set_at(height)? {
        sets.extend(files.states().whole_set(stored_at.value)?);
    }
    if let Some(state) = state {
        sets.extend([state.last_validators.clone(), state.validators.clone()]);
    }
    sets.retain(|set| {
        set.is_well_formed() && expected.as_ref().is_none_or(|hash| *hash == set.hash())
    });
    let header =
        files.blocks().header(height)?.or(files.blocks().header(height.saturating_sub(1))?);
    let chain_id =
        header.map(|header| header.chain_id).or(state.map(|state| state.chain_id.clone()));
    Ok(sets.into_iter().next().zip(chain_id))
}

/// Whether CometBFT needs the votes' extensions to start after `height`.
pub fn needs_extensions(files: &Files, height: u64) -> Result<bool, Error> {
    let is_enabled =
        files.states().params(height)?.is_some_and(|params| params.value.extends_votes_at(height));
    Ok(is_enabled && files.blocks().meta(height)?.is_some())
}

/// CometBFT rebuilds the last round's votes from this commit, and panics at a wrong signature.
pub fn has_sound_commit(files: &Files, top: u64, state: Option<&State>) -> Result<bool, Error> {
    let (signers, meta) = (signers(files, top, state)?, files.blocks().meta(top)?);
    let is_sound = |commit: &Commit| {
        meta.as_ref().is_none_or(|meta| meta.block_id == commit.block_id)
            && signers
                .as_ref()
                .is_none_or(|(set, chain_id)| commit.is_signed_by(set, chain_id, false))
    };
    if needs_extensions(files, top)? {
        let extended = files.blocks().commit(CommitKind::Extended, top)?;
        if !extended.is_some_and(|commit| commit.is_extended() && is_sound(&commit)) {
            return Ok(false);
        }
    }
    Ok(files.blocks().commit(CommitKind::Seen, top)?.as_ref().is_some_and(is_sound))
}

/// Continues "the consensus state".
pub fn state_flaw(
    files: &Files,
    state: &State,
    extent: Extent,
) -> Result<Option<&'static str>, Error> {
    let height = state.last_block_height;
    if height + 1 < extent.height {
        return Ok(Some("is more than one block behind the blocks"));
    }
    if height == 0 {
        return Ok(None);
    }
    let genesis = files.states().genesis()?.flatten();
    let sets = [&state.last_validators, &state.validators, &state.next_validators];
    if !sets.iter().all(|set| set.is_well_formed())
        || !state.consensus_params.is_well_formed()
        || !(1..=height).contains(&state.initial_height)
        || genesis.is_some_and(|genesis| genesis.initial_height() != state.initial_height)
    {
        return Ok(Some("is malformed"));
    }
    if !agrees_with_headers(files, state)? {
        return Ok(Some("contradicts the blocks' headers"));
    }
    if !agrees_with_records(files, state)? {
        return Ok(Some("contradicts its records of validators and parameters, or those are lost"));
    }
    if let Some(response) = files.states().last_response(height)?
        && (state.last_results_hash != response.results_hash()
            || !response.app_hash.is_empty() && response.app_hash != state.app_hash)
    {
        return Ok(Some("contradicts the app's last answer"));
    }
    Ok(None)
}

fn agrees_with_headers(files: &Files, state: &State) -> Result<bool, Error> {
    let agrees_with_last = files.blocks().meta(state.last_block_height)?.is_none_or(|last| {
        last.block_id == state.last_block_id
            && last.header.time == state.last_block_time
            && last.header.chain_id == state.chain_id
            && last.header.version.block == state.version.consensus.block
            && last.header.validators_hash == state.last_validators.hash()
            && last.header.next_validators_hash == state.validators.hash()
    });
    let agrees_with_next = files.blocks().header(state.last_block_height + 1)?.is_none_or(|next| {
        next.last_block_id == state.last_block_id
            && next.version == state.version.consensus
            && next.app_hash == state.app_hash
            && next.last_results_hash == state.last_results_hash
            && next.next_validators_hash == state.next_validators.hash()
            && next.consensus_hash == state.consensus_params.hash()
    });
    Ok(agrees_with_last && agrees_with_next)
}

/// CometBFT writes these records in one batch with the state.
fn agrees_with_records(files: &Files, state: &State) -> Result<bool, Error> {
    let (states, next) = (files.states(), state.last_block_height + 1);
    let (Some(stored_at), Some(params)) = (states.whole_set_at(next + 1)?, states.params(next)?)
    else {
        return Ok(false);
    };
    let next_set = states.whole_set(stored_at.value)?;
    Ok(next_set.is_some_and(|set| set.hash() == state.next_validators.hash())
        && stored_at.changed == state.last_height_validators_changed
        && params.value == state.consensus_params
        && params.changed == state.last_height_params_changed
        && SetChecker::default().is_sound(files, next)?
        && SetChecker::default().is_sound(files, next - 1)?)
}
