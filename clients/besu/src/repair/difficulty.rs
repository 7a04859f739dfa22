//! Works out total difficulties again. No hash covers them, so a stored one gives way only if its
//! neighbours agree against it.

use alloy_primitives::U256;
use reknit_driver::Error;

use super::copies::Copies;
use super::draft::Draft;
use crate::blocks::Extent;
use crate::files::Record;

/// Mends those of one span. The spans before it must be mended.
pub fn mend(draft: &mut Draft, copies: &Copies, extent: Extent, span: u64) -> Result<(), Error> {
    let files = draft.files.clone();
    let mut before: Option<U256> = None;
    if let Some(hash) = span.checked_sub(1).map(|last| files.canonical(last)).transpose()?.flatten()
    {
        before = files.total_difficulty(hash)?;
    }
    for number in extent.heights(span) {
        let parents = if number == 0 {
            Some(U256::ZERO)
        } else {
            before.take().filter(|_| extent.has(number - 1))
        };
        let Some(header) = files.canonical_header(number)? else { continue };
        let stored = files.total_difficulty(header.hash)?;
        let mut by_child = None;
        if let Some(child) = files.canonical_header(number + 1)? {
            by_child =
                files.total_difficulty(child.hash)?.map(|own| own.wrapping_sub(child.difficulty));
        }
        let by_parent = parents.map(|own| own.wrapping_add(header.difficulty));
        before = match (stored, by_parent) {
            (Some(_), Some(_)) if by_child != stored => by_parent,
            (Some(_), _) => stored,
            (None, _) => by_parent.or(by_child),
        };
        for copy in &copies.nodes {
            if before.is_none() {
                before = copy.total_difficulty(header.hash)?;
            }
        }
        let is_needed = || {
            Ok::<_, Error>(
                !extent.allows_header_alone(&header)
                    || files.record(Record::Body, header.hash)?.is_some(),
            )
        };
        if let Some(right) = before.filter(|_| before != stored)
            && is_needed()?
        {
            draft.patch.put(
                &files.record_key(Record::TotalDifficulty, header.hash.as_slice()),
                &right.to_be_bytes::<32>(),
            )?;
            draft.written.blocks += 1;
        }
    }
    draft.flush()
}
