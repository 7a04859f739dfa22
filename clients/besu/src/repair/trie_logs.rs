//! Mends trie logs from older versions and copies, or gives up those that stay broken.

use std::collections::BTreeSet;

use alloy_primitives::B256;
use reknit_driver::{Error, count};

use super::copies::Copies;
use super::draft::Draft;
use crate::files::{Family, note};
use crate::inspect::{Flaw, Inspection};
use crate::roll::{self, KEPT_LOGS};
use crate::trie_log;

/// Takes each log that is lost, `malformed` or wrong from the first source that has another.
pub fn mend(draft: &mut Draft, copies: &Copies, malformed: &BTreeSet<B256>) -> Result<(), Error> {
    let (files, before) = (draft.files.clone(), draft.written.history);
    let now = Inspection::read(&files)?;
    let (Some(state), Some(tip)) = (&now.state, now.tip) else { return Ok(()) };
    let mut faulty = malformed.clone();
    for flaw in &now.flaws {
        match (*flaw, state.block) {
            (Flaw::TrieLog(number), _) => faulty.extend(files.canonical(number)?),
            (Flaw::NoRoll, Some(block)) => {
                faulty.extend(
                    roll::path(&files, block, tip)?.iter().flatten().map(|step| step.block),
                );
            }
            (Flaw::NoRoll, None) => faulty.extend(files.get_hash(Family::Trie, note::BLOCK_HASH)?),
            _ => {}
        }
    }
    // Where the oldest logs are lost, nothing shows a gap.
    let logs = files.range(Family::TrieLogs, &Default::default());
    let is_hit = |lost: &reknit_kv::KeyRange| lost.overlaps(&logs.from, &logs.to);
    let mut doubted = faulty.clone();
    if files.database.damage().iter().any(|damage| damage.lost.as_ref().is_some_and(is_hit)) {
        files.for_each_canonical(
            tip.number.saturating_sub(KEPT_LOGS - 1)..=tip.number,
            &mut |block| {
                doubted.insert(block.hash);
                true
            },
        )?;
    }
    for block in doubted {
        let stored = files.get(Family::TrieLogs, block.as_slice())?;
        if stored.is_some() && !faulty.contains(&block) {
            continue;
        }
        let is_other = &mut |log: &[u8]| {
            Some(log) != stored.as_deref() && trie_log::decode(log, block).is_some()
        };
        let mut found = None;
        for copy in &copies.nodes {
            if found.is_none() {
                found = copy
                    .database
                    .find_version(&copy.key(Family::TrieLogs, block.as_slice()), is_other)?;
            }
        }
        // Besu could not read a malformed one either.
        if found.is_some() || malformed.contains(&block) {
            draft
                .patch
                .put(&files.key(Family::TrieLogs, block.as_slice()), &found.unwrap_or_default())?;
            draft.written.history += 1;
        }
    }
    if draft.written.history > before {
        draft.steps.push(format!(
            "replace or remove {}",
            count(draft.written.history - before, "trie log")
        ));
    }
    draft.flush()
}

/// Has the logs begin after the newest one that is lost or wrong, as they do after a sync.
pub fn discard(draft: &mut Draft) -> Result<(), Error> {
    let now = Inspection::read(&draft.files)?;
    let number = |flaw: &Flaw| if let Flaw::TrieLog(number) = flaw { Some(*number) } else { None };
    let (Some(last), Some(tip)) = (now.flaws.iter().filter_map(number).max(), now.tip) else {
        return Ok(());
    };
    let is_awaited = draft.files.archived_up_to()?.is_some_and(|archived| archived < last);
    if is_awaited || now.flaws.contains(&Flaw::NoRoll) {
        return Ok(());
    }
    for number in tip.number.saturating_sub(KEPT_LOGS)..=last {
        if let Some(block) = draft.files.canonical(number)? {
            draft.patch.put(&draft.files.key(Family::TrieLogs, block.as_slice()), &[])?;
        }
    }
    draft.written.history += 1;
    draft.steps.push(format!("give up the trie logs up to block {last}"));
    draft.flush()
}
