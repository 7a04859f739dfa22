//! The pointer to the head, and Besu's other variables.

use alloy_primitives::B256;
use reknit_chain::BlockId;
use reknit_driver::Error;

use super::copies::Copies;
use super::draft::{Draft, LostHead};
use crate::files::{as_hash, note};
use crate::inspect::{Flaw, Inspection};

/// For a database in which nothing names a head.
pub fn take_from(copies: &Copies, draft: &mut Draft) -> Result<Option<B256>, Error> {
    for copy in &copies.nodes {
        if let Some(hash) = copy.variable(note::HEAD)?.and_then(as_hash) {
            let step = "take the head of the copy, since nothing names its own".to_owned();
            write(draft, note::HEAD, hash.as_slice(), step)?;
            return Ok(Some(hash));
        }
    }
    Ok(None)
}

/// The blocks up to `tip` must be mended and flushed.
pub fn mend_variables(draft: &mut Draft, tip: BlockId) -> Result<(), Error> {
    let files = draft.files.clone();
    // Besu would not start at a head that lacks these.
    let can_be_head =
        files.header(tip.hash)?.is_some() && files.total_difficulty(tip.hash)?.is_some();
    let named = files.variable(note::HEAD)?.and_then(as_hash);
    if can_be_head && named != Some(tip.hash) {
        let step = format!("point the head at block {}", tip.number);
        if let Some(hash) = named
            && files.header(hash)?.is_none()
        {
            draft.lost_head = Some(LostHead { hash, step: step.clone() });
        }
        write(draft, note::HEAD, tip.hash.as_slice(), step)?;
    }
    for flaw in Inspection::read(&files)?.flaws {
        if let Flaw::Variable(name) = flaw {
            write(draft, name.as_bytes(), &[], format!("remove {name}, which Besu sets again"))?;
        }
    }
    Ok(())
}

fn write(draft: &mut Draft, name: &[u8], value: &[u8], step: String) -> Result<(), Error> {
    draft.written.metadata += 1;
    draft.steps.push(step);
    draft.patch.put(&draft.files.variable_key(name)?, value)
}

/// Where Besu cannot start anyway, the pointer stays: by it a later source finds the newest blocks.
pub fn keep_lost_head(mut draft: Draft) -> Result<Draft, Error> {
    if let Some(LostHead { hash, step }) = draft.lost_head.take() {
        draft.patch.put(&draft.files.variable_key(note::HEAD)?, hash.as_slice())?;
        draft.written.metadata -= 1;
        draft.steps.retain(|own| *own != step);
        draft.flush()?;
    }
    Ok(draft)
}
