//! The records of `state.db`.

use prost::Message;
use reknit_driver::Error;
use reknit_iavl::{Hash, sha256, take_number};
use reknit_lsm::Database;

use crate::home::Genesis;
use crate::merkle;
use crate::proto::{
    BlockResponse, LastResponse, Params, ParamsInfo, State, ValidatorSet, ValidatorsInfo, load,
};

pub const STATE_KEY: &[u8] = b"stateKey";
pub const GENESIS_KEY: &[u8] = b"genesisDoc";
pub const SYNC_HEIGHT_KEY: &[u8] = b"offlineStateSyncHeightKey";
/// A whole set is stored at each multiple of this height, and at each change.
pub const CHECKPOINT_INTERVAL: u64 = 100_000;

pub fn validators_key(height: u64) -> Vec<u8> {
    format!("validatorsKey:{height}").into_bytes()
}

pub fn params_key(height: u64) -> Vec<u8> {
    format!("consensusParamsKey:{height}").into_bytes()
}

/// A value in force at some height, and the height from which it has been.
#[derive(Clone)]
pub struct Since<T> {
    pub value: T,
    pub changed: u64,
}

#[derive(Clone, Copy)]
pub struct StateStore<'a>(pub &'a Database);

impl StateStore<'_> {
    pub fn state(self) -> Result<Option<State>, Error> {
        let is_plausible =
            |state: &State| !state.chain_id.is_empty() && state.last_block_height < 1 << 62;
        Ok(load(self.0, STATE_KEY)?.filter(is_plausible))
    }

    /// The height of a state that was synced while the node was stopped.
    pub fn sync_height(self) -> Result<Option<u64>, Error> {
        Ok(self.0.get(SYNC_HEIGHT_KEY)?.and_then(|bytes| take_number(&mut &*bytes)))
    }

    /// The outer None if there is no such record, and the inner one if it is malformed.
    pub fn genesis(self) -> Result<Option<Option<Genesis>>, Error> {
        Ok(self.0.get(GENESIS_KEY)?.map(|bytes| serde_json::from_slice(&bytes).ok()))
    }

    /// What the app last answered, if that was for `height`.
    pub fn last_response(self, height: u64) -> Result<Option<BlockResponse>, Error> {
        let last = load::<LastResponse>(self.0, b"lastABCIResponseKey")?;
        Ok(last.filter(|last| last.height == height).and_then(|last| last.response))
    }

    /// What the app answered for `height`, unless the node discards that.
    pub fn response(self, height: u64) -> Result<Option<BlockResponse>, Error> {
        let stored = load(self.0, format!("abciResponsesKey:{height}").as_bytes())?;
        Ok(stored.or(self.last_response(height)?))
    }

    pub fn validators_info(self, height: u64) -> Result<Option<ValidatorsInfo>, Error> {
        let is_plausible = |info: &ValidatorsInfo| (1..=height).contains(&info.last_height_changed);
        Ok(load(self.0, &validators_key(height))?.filter(is_plausible))
    }

    /// The height of the record that has the whole set of `height`, and that of its last change.
    pub fn whole_set_at(self, height: u64) -> Result<Option<Since<u64>>, Error> {
        Ok(self.validators_info(height)?.map(|info| {
            let checkpoint = height - height % CHECKPOINT_INTERVAL;
            let changed = info.last_height_changed;
            let value = if info.validator_set.is_some() { height } else { changed.max(checkpoint) };
            Since { value, changed }
        }))
    }

    /// The set in the record of `height` itself.
    pub fn whole_set(self, height: u64) -> Result<Option<ValidatorSet>, Error> {
        let set = self.validators_info(height)?.and_then(|info| info.validator_set);
        Ok(set.filter(ValidatorSet::is_well_formed))
    }

    /// The set of `height`, with the priorities that consensus had then.
    pub fn validators(self, height: u64) -> Result<Option<Since<ValidatorSet>>, Error> {
        let Some(Since { value: stored_at, changed }) = self.whole_set_at(height)? else {
            return Ok(None);
        };
        let Some(mut set) = self.whole_set(stored_at)? else { return Ok(None) };
        for _ in stored_at..height {
            set.advance();
        }
        Ok(Some(Since { value: set, changed }))
    }

    pub fn params(self, height: u64) -> Result<Option<Since<Params>>, Error> {
        let read = |height| load::<ParamsInfo>(self.0, &params_key(height));
        let Some(mut info) = read(height)? else { return Ok(None) };
        let changed = info.last_height_changed;
        if info.consensus_params == Params::default() {
            info = read(changed)?.unwrap_or_default();
        }
        let is_sound = info.consensus_params.is_well_formed() && (1..=height).contains(&changed);
        Ok(if is_sound { Some(Since { value: info.consensus_params, changed }) } else { None })
    }
}

impl Params {
    pub fn is_well_formed(&self) -> bool {
        self.block.is_some()
            && self.evidence.is_some()
            && self.validator.is_some()
            && self.version.is_some()
    }

    /// It covers the limits of a block alone.
    pub fn hash(&self) -> Hash {
        sha256(&self.block.clone().unwrap_or_default().encode_to_vec())
    }

    pub fn extends_votes_at(&self, height: u64) -> bool {
        self.abci.as_ref().is_some_and(|from| (1..=height).contains(&from.value))
    }

    pub fn updated(self, update: Self) -> Self {
        Self {
            block: update.block.or(self.block),
            evidence: update.evidence.or(self.evidence),
            validator: update.validator.or(self.validator),
            version: update.version.or(self.version),
            abci: update.abci.or(self.abci),
            synchrony: update.synchrony.or(self.synchrony),
            feature: update.feature.or(self.feature),
        }
    }
}

impl BlockResponse {
    pub fn results_hash(&self) -> Hash {
        merkle::root(self.tx_results.iter().map(Message::encode_to_vec))
    }
}
