//! Mends the state: Forest's by filling its holes, and Bonsai's in rounds.
//!
//! Bonsai keeps one state. Where damage has left in doubt which one that is, the head's is tried
//! too, and nothing is kept of an attempt that does not end whole.

use std::sync::Arc;

use alloy_primitives::B256;
use reknit_chain::Header;
use reknit_driver::{Error, Session};
use reknit_ethereum::{
    FaultRanges, Filled, Mending, Round, RoundResult, Rounds, Suppliers, Tally, fill_holes,
    mend_in_rounds,
};
use reknit_mend::Supply;

use super::draft::Draft;
use crate::files::{Family, Files, as_number, note};
use crate::findings::Findings;
use crate::forest::Forest;
use crate::inspect::{Flaw, Inspection, State};
use crate::roll;
use crate::versions::LoggedValues;

/// The faults that a repair leaves in the state.
#[derive(Default)]
pub struct MendedState {
    pub left: Tally,
    /// Every place that had a fault, if the state is Bonsai's.
    pub touched: FaultRanges,
    /// An older block whose state could be made whole, and for which that on disk must be given up.
    pub older_block: Option<u64>,
}

pub struct StateMender<'a> {
    pub session: &'a Session,
    pub draft: &'a mut Draft,
    pub suppliers: &'a mut Suppliers,
    pub may_discard_state: bool,
}

impl StateMender<'_> {
    /// `findings` are of the state with the root `checked`.
    pub async fn mend(
        &mut self,
        checked: Option<B256>,
        findings: &Findings,
    ) -> Result<MendedState, Error> {
        let files = self.draft.files.clone();
        let now =
            self.session.blocking("inspect database", move |_| Inspection::read(&files)).await?;
        let is_checked = now.root() == checked;
        match (&now.state, now.root()) {
            (Some(state), _) => {
                let ranges = if is_checked { findings.ranges.clone() } else { FaultRanges::all() };
                self.mend_bonsai(&now, state, ranges).await
            }
            (None, Some(root)) if !is_checked || !findings.tally.counts().is_zero() => {
                let store = Arc::new(Forest(self.draft.original.clone()));
                let Filled { written, left } =
                    fill_holes(self.session, store, root, self.suppliers, &self.draft.patch)
                        .await?;
                self.draft.written += written;
                self.flush().await?;
                Ok(MendedState { left, ..MendedState::default() })
            }
            (None, _) => Ok(MendedState::default()),
        }
    }

    async fn mend_bonsai(
        &mut self,
        now: &Inspection,
        state: &State,
        ranges: FaultRanges,
    ) -> Result<MendedState, Error> {
        let (own, tip) = (state.clone(), now.tip);
        let doubt = self.session.blocking("judge notes", move |_| Doubt::of(&own, tip)).await?;
        let has_no_roll = now.flaws.contains(&Flaw::NoRoll);
        let mut older_block = None;
        let before = self.draft.clone();
        if let Some(tip) =
            now.tip.filter(|tip| tip.root != state.root && (has_no_roll || doubt.is_stale))
        {
            if state.is_unfinished {
                self.undo_block(state).await?;
            }
            let at_tip = State { root: tip.root, block: Some(tip), ..state.clone() };
            let mended = self.attempt(&at_tip, FaultRanges::all(), true).await?;
            if mended.left.counts().is_zero() {
                if !doubt.is_newer_than_tip || self.may_discard_state {
                    return Ok(mended);
                }
                older_block = Some(tip.number);
            }
            self.draft.go_back_to(&before);
        }
        // With the same root, the state is the head's too, and needs no roll.
        let block = now.tip.filter(|tip| has_no_roll && tip.root == state.root).or(state.block);
        let writes_notes = block != state.block || now.flaws.contains(&Flaw::StateNotes);
        let state = &State { block, ..state.clone() };
        let mut mended = self.attempt(state, ranges, writes_notes).await?;
        let is_in_doubt = doubt.is_stale || has_no_roll || writes_notes && block.is_none();
        if is_in_doubt && !mended.left.counts().is_zero() {
            // Flat values that it has made agree with an old trie may be the newest state's only copy.
            self.draft.go_back_to(&before);
            let round = round_on(state, &self.draft.files, mended.touched.clone());
            mended.left = round.run(self.session, None).await?.left;
        } else if now.flaws.contains(&Flaw::FlatMode) && mended.left.counts().is_zero() {
            self.draft.patch.put(&self.draft.files.key(Family::Trie, note::FLAT_MODE), &[1])?;
            self.draft.written.metadata += 1;
            self.draft.steps.push("note that the flat state is whole".into());
            self.flush().await?;
        }
        Ok(MendedState { older_block, ..mended })
    }

    async fn attempt(
        &mut self,
        state: &State,
        ranges: FaultRanges,
        writes_notes: bool,
    ) -> Result<MendedState, Error> {
        let session = self.session;
        let mut result = RoundResult::default();
        if !ranges.is_empty() {
            let files = self.draft.files.clone();
            let block = state.block.map(|header| header.hash);
            let read_logs = move |_: &_| {
                let noted = files.get_hash(Family::Trie, note::BLOCK_HASH)?;
                LoggedValues::read(&files, noted.into_iter().chain(block))
            };
            self.suppliers
                .copies
                .push(Arc::new(session.blocking("read trie logs", read_logs).await?));
            let rounds = mend_in_rounds(
                session,
                &mut StateRounds { mender: self, state },
                state.root,
                ranges,
            )
            .await;
            self.suppliers.copies.pop();
            result = rounds?;
        }
        if let Some(block) = state.block.filter(|_| writes_notes) {
            let number = block.number.to_be_bytes();
            for (name, value) in [
                (note::ROOT, &block.root[..]),
                (note::BLOCK_HASH, &block.hash[..]),
                (note::BLOCK_NUMBER, &number),
            ] {
                self.draft.patch.put(&self.draft.files.key(Family::Trie, name), value)?;
            }
            self.draft.written.metadata += 1;
            self.draft.steps.push(format!("note that the state is that of block {}", block.number));
            self.flush().await?;
        }
        result.touched.merge(&result.open);
        Ok(MendedState { left: result.left, touched: result.touched, older_block: None })
    }

    async fn undo_block(&mut self, state: &State) -> Result<(), Error> {
        let (State { bonsai, root, .. }, patch) = (state.clone(), self.draft.patch.clone());
        let undo = move |_: &_| {
            let block = bonsai.files.get_hash(Family::Trie, note::BLOCK_HASH)?.unwrap_or_default();
            roll::undo(&bonsai, root, block, &patch)
        };
        self.session.blocking("roll back", undo).await?;
        self.draft.written.history += 1;
        self.draft.steps.push("undo the state of a block that Besu did not finish storing".into());
        self.flush().await
    }

    async fn flush(&mut self) -> Result<(), Error> {
        let mut draft = self.draft.clone();
        *self.draft =
            self.session.blocking("write patch", move |_| draft.flush().map(|()| draft)).await?;
        Ok(())
    }
}

/// How far the notes of which state this is can be trusted.
struct Doubt {
    /// Newer ones may be lost.
    is_stale: bool,
    is_newer_than_tip: bool,
}

impl Doubt {
    fn of(state: &State, tip: Option<Header>) -> Result<Self, Error> {
        let (files, tip) = (&state.bonsai.files, tip.map_or(0, |tip| tip.number));
        let noted = files.get(Family::Trie, note::BLOCK_NUMBER)?.and_then(as_number);
        let number = state.block.map(|block| block.number).or(noted);
        Ok(Self {
            is_stale: number.is_some_and(|number| number + 1 < tip)
                || files.database.may_be_stale(&files.key(Family::Trie, note::ROOT))?,
            // The state of one block that Besu has not finished is no loss.
            is_newer_than_tip: !state.is_unfinished && number.is_none_or(|number| number > tip + 1),
        })
    }
}

/// A round on `state` as `files` show it.
pub fn round_on(state: &State, files: &Files, ranges: FaultRanges) -> Round {
    let bonsai = Arc::new(state.bonsai.in_files(files.clone()));
    Round { state: bonsai, root: state.root, flat: Some(state.flat.clone()), ranges }
}

struct StateRounds<'a, 'b> {
    mender: &'a mut StateMender<'b>,
    state: &'a State,
}

impl Rounds for StateRounds<'_, '_> {
    fn suppliers(&mut self) -> &mut Suppliers {
        self.mender.suppliers
    }

    async fn run(&mut self, ranges: FaultRanges, supply: Supply) -> Result<RoundResult, Error> {
        let mending = Mending { supply, patch: self.mender.draft.patch.clone() };
        let round = round_on(self.state, &self.mender.draft.files, ranges);
        let result = round.run(self.mender.session, Some(mending)).await?;
        self.mender.draft.written += result.written;
        self.mender.flush().await?;
        Ok(result)
    }
}
