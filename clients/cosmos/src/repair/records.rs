//! Mends the validator sets and the parameters that `state.db` keeps for each height.
//!
//! Heights are taken oldest first, since each record follows from the one before it.

use std::collections::BTreeSet;

use reknit_driver::{Error, count};

use super::draft::Draft;
use crate::files::STATE;
use crate::heights::{self, SetChecker, span_from};
use crate::inspect::Inspection;
use crate::proto::{Params, ParamsInfo, State, ValidatorSet, ValidatorsInfo};
use crate::state_store::{CHECKPOINT_INTERVAL, Since, params_key, validators_key};

pub fn mend(draft: &mut Draft<'_>, spans: &BTreeSet<u64>) -> Result<(), Error> {
    let now = Inspection::read(&draft.files)?;
    let (top, before) = (now.top(), draft.written.metadata);
    let newest = if top == 0 { 1..1 } else { top..top.min(now.state_height()).max(top - 1) + 3 };
    let kept = heights::first_record(&draft.files, now.extent, now.version)?..top;
    let older = spans.iter().flat_map(|first| span_from(*first, now.extent));
    let older = older.filter(|height| kept.contains(height));
    let mut mender = RecordMender {
        state: now.state.as_ref(),
        set: None,
        params: None,
        sets: SetChecker::default(),
    };
    for height in older.chain(newest.clone()) {
        draft.ensure_running()?;
        mender.mend_validators(draft, height)?;
        // Parameters are recorded one height less far ahead.
        if height + 1 < newest.end && (height > top || now.extent.height > 0) {
            mender.mend_params(draft, height)?;
        }
    }
    if draft.written.metadata > before {
        let records = count(draft.written.metadata - before, "record");
        draft.steps.push(format!(
            "write {records} of validators and parameters, checked against the headers"
        ));
    }
    draft.flush()
}

struct RecordMender<'a> {
    state: Option<&'a State>,
    /// The last records that it wrote, with their heights. The draft may not show them yet.
    set: Option<(u64, Since<ValidatorSet>)>,
    params: Option<(u64, Since<Params>)>,
    sets: SetChecker,
}

impl RecordMender<'_> {
    fn mend_validators(&mut self, draft: &mut Draft<'_>, height: u64) -> Result<(), Error> {
        if self.sets.is_sound(&draft.files, height)? {
            return Ok(());
        }
        let previous = match self.set.take() {
            Some((last, set)) if last + 1 == height => Some(set),
            _ => draft.files.states().validators(height - 1)?,
        };
        let Some(set) =
            self.find_set(draft, height, previous.as_ref().map(|previous| &previous.value))?
        else {
            return Ok(());
        };
        let later =
            draft.files.states().validators_info(height + 1)?.map(|info| info.last_height_changed);
        let of_state = self.state.map(|state| state.last_height_validators_changed);
        let is_named = later == Some(height) || of_state == Some(height);
        let unchanged =
            previous.filter(|previous| previous.value.hash() == set.hash() && !is_named);
        let changed = unchanged.map_or(height, |previous| previous.changed);
        let is_whole = changed == height || height.is_multiple_of(CHECKPOINT_INTERVAL);
        let validator_set = if is_whole { Some(set.clone()) } else { None };
        draft.put_message(
            STATE,
            &validators_key(height),
            &ValidatorsInfo { validator_set, last_height_changed: changed },
        )?;
        draft.written.metadata += 1;
        self.set = Some((height, Since { value: set, changed }));
        // Later records that point to this one are sound once they can see it.
        if is_whole && is_named {
            draft.flush()?;
            self.sets = SetChecker::default();
        }
        Ok(())
    }

    fn find_set(
        &self,
        draft: &Draft<'_>,
        height: u64,
        previous: Option<&ValidatorSet>,
    ) -> Result<Option<ValidatorSet>, Error> {
        let known = self.state.iter().flat_map(|state| {
            (state.last_block_height..).zip([
                &state.last_validators,
                &state.validators,
                &state.next_validators,
            ])
        });
        let own = known.clone().find(|(known, _)| *known == height).map(|(_, set)| set.clone());
        // No header names the last set yet, so only the state can vouch for it.
        let Some(expected) = heights::validators_hash(&draft.files, height)? else {
            return Ok(own.filter(ValidatorSet::is_well_formed));
        };
        let mut candidates = Vec::from_iter(own);
        let empty = ValidatorSet::default();
        let is_first = self.state.map_or(1, |state| state.initial_height) == height;
        if let Some(previous) = previous.or(if is_first { Some(&empty) } else { None }) {
            let response = draft.files.states().response(height.saturating_sub(2))?;
            candidates.extend(
                response.and_then(|response| previous.updated(&response.validator_updates)),
            );
            candidates.extend(previous.updated(&[]));
            candidates
                .extend(known.filter_map(|(_, set)| previous.updated(&previous.updates_to(set))));
        }
        let offered = draft.sources.iter().filter_map(|source| source.validators(height));
        Ok(candidates
            .into_iter()
            .chain(offered)
            .find(|set| set.is_well_formed() && expected == set.hash()))
    }

    fn mend_params(&mut self, draft: &mut Draft<'_>, height: u64) -> Result<(), Error> {
        if heights::has_sound_params(&draft.files, height)? {
            return Ok(());
        }
        let states = draft.files.states();
        let previous = match self.params.take() {
            Some((last, params)) if last + 1 == height => Some(params),
            _ => states.params(height - 1)?,
        };
        let in_force = |state: &&State| {
            (state.last_height_params_changed..=state.last_block_height + 1).contains(&height)
        };
        let of_state = self.state.filter(in_force);
        let mut candidates = Vec::from_iter(of_state.map(|state| state.consensus_params.clone()));
        let update =
            states.response(height - 1)?.and_then(|response| response.consensus_param_updates);
        let is_updated = update.is_some();
        candidates.extend(
            previous.clone().map(|previous| previous.value.updated(update.unwrap_or_default())),
        );
        let header = draft.files.blocks().header(height)?;
        if header.is_some() {
            candidates.extend(states.params(height + 1)?.map(|next| next.value));
            candidates.extend(self.state.map(|state| state.consensus_params.clone()));
        }
        let offered = draft
            .sources
            .iter()
            .filter(|_| header.is_some())
            .filter_map(|source| source.params(height));
        let is_right = |params: &Params| {
            params.is_well_formed()
                && header.as_ref().is_none_or(|header| header.consensus_hash == params.hash())
        };
        let Some(params) = candidates.into_iter().chain(offered).find(is_right) else {
            return Ok(());
        };
        let unchanged = previous.filter(|previous| previous.value == params && !is_updated);
        let changed = match of_state {
            Some(state) => state.last_height_params_changed.max(1),
            None => unchanged.map_or(height, |previous| previous.changed),
        };
        // A whole record is valid at any height, and serves whatever points to it.
        let info = ParamsInfo { consensus_params: params.clone(), last_height_changed: changed };
        draft.put_message(STATE, &params_key(height), &info)?;
        draft.written.metadata += 1;
        self.params = Some((height, Since { value: params, changed }));
        Ok(())
    }
}
