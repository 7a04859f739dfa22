//! The canonical chain: which blocks it should have, and what is wrong with one.

use std::ops::RangeInclusive;

use alloy_primitives::{B256, U256};
use reknit_chain::rlp::Item;
use reknit_chain::{BlockId, Body, GETH, Header};
use reknit_driver::Error;
use serde::Serialize;

use crate::files::{Family, Files, Record, as_hash, as_number};
use crate::{header, receipts};

/// The heights that are checked, and mended, together.
pub const SPAN: u64 = 512;
/// Bodies and receipts lie in the order of their hashes, so damage seldom takes so many in a row.
const SAMPLED_BLOCKS: u64 = 32;
const PRUNING_MARK: &[u8] = b"\x01pruningMark";

/// The blocks that a database should have.
#[derive(Debug, Clone, Copy, Serialize)]
pub struct Extent {
    /// The first after the genesis. A sync from a checkpoint and chain pruning leave out those before.
    pub first: u64,
    /// The first blocks are absent as after such a sync, but a damaged file may have had them.
    pub is_start_lost: bool,
    pub tip: BlockId,
    /// After a merge, Besu can drop the bodies and receipts from before it. It begins with block 1.
    pub is_history_dropped: bool,
    /// A snap sync stores only the headers up to this block. It is 0 if there was none.
    pub checkpoint: u64,
}

impl Extent {
    pub fn find(files: &Files, tip: BlockId) -> Result<Self, Error> {
        let (mut first, mut is_start_lost) = (1, false);
        // A chain that has lost its genesis has lost the blocks after it too, and not left them out.
        if files.canonical_header(0)?.is_some() {
            // Besu also keeps this mark where it prunes only access lists.
            let mark = files.get(Family::ChainPruner, PRUNING_MARK)?.and_then(as_number);
            let mut gap = end_of_gap(files, 1, tip)?.map(|end| 1..end);
            if let Some(mark) = mark
                && let Some(end) = end_of_gap(files, mark, tip)?
            {
                gap = Some(mark + 1..end);
            }
            if let Some(gap) = gap {
                let (from, to) = (files.canonical_key(gap.start), files.canonical_key(gap.end));
                let damage = files.database.damage().into_iter().filter(|own| own.loses_values());
                is_start_lost = !gap.is_empty()
                    && damage.filter_map(|own| own.lost).any(|lost| lost.overlaps(&from, &to));
                // Damage may have taken the mark's own block too.
                first = if is_start_lost { (gap.start - 1).max(1) } else { gap.end };
            }
        }
        let is_merged = files.header(tip.hash)?.is_some_and(|header| header.difficulty.is_zero());
        let is_history_dropped = is_merged && begins_with_headers_alone(files)?;
        let checkpoint = find_checkpoint(files, first, tip)?.unwrap_or(0);
        Ok(Self { first, is_start_lost, tip, is_history_dropped, checkpoint })
    }

    /// The first heights of its spans.
    pub fn spans(self) -> impl Iterator<Item = u64> {
        let later = (self.first / SPAN).max(1)..=self.tip.number / SPAN;
        [0].into_iter().chain(later).map(|span| span * SPAN)
    }

    pub fn heights(self, span: u64) -> impl DoubleEndedIterator<Item = u64> {
        (span..=self.tip.number.min(span + SPAN - 1)).filter(move |number| self.has(*number))
    }

    pub fn has(self, number: u64) -> bool {
        number == 0 || (self.first..=self.tip.number).contains(&number)
    }

    /// Whether a block that has neither its body nor its receipts is sound.
    pub fn allows_header_alone(self, header: &Header) -> bool {
        header.number > 0
            && (header.number <= self.checkpoint
                || self.is_history_dropped && !header.difficulty.is_zero())
    }
}

/// The first block after those from `start` on of which nothing is stored, if there are such.
fn end_of_gap(files: &Files, start: u64, tip: BlockId) -> Result<Option<u64>, Error> {
    let mut next = start;
    files.for_each_canonical(start..=tip.number, &mut |block| {
        next = block.number;
        false
    })?;
    let Some(header) = files.canonical_header(next)?.filter(|_| next > start) else {
        return Ok(None);
    };
    Ok(if files.header(header.parent)?.is_none() { Some(next) } else { None })
}

fn begins_with_headers_alone(files: &Files) -> Result<bool, Error> {
    for number in 1..=SAMPLED_BLOCKS {
        let Some(Header { hash, .. }) = files.canonical_header(number)? else { return Ok(false) };
        if files.record(Record::Body, hash)?.is_some()
            || files.record(Record::Receipts, hash)?.is_some()
        {
            return Ok(false);
        }
    }
    Ok(true)
}

/// A checkpoint has a header and a total difficulty, and each block before it a header alone.
fn find_checkpoint(files: &Files, first: u64, tip: BlockId) -> Result<Option<u64>, Error> {
    let records_of = |number: u64| -> Result<[bool; 3], Error> {
        let hash = files.canonical(number)?.unwrap_or_default();
        let has = |record| files.record(record, hash).map(|stored| stored.is_some());
        Ok([has(Record::TotalDifficulty)?, has(Record::Body)?, has(Record::Receipts)?])
    };
    let (mut bare, mut later) = (first, tip.number);
    if bare >= later || records_of(bare)? != [false; 3] {
        return Ok(None);
    }
    while later - bare > 1 {
        let middle = bare.midpoint(later);
        if records_of(middle)? == [false; 3] {
            bare = middle;
        } else {
            later = middle;
        }
    }
    let is_checkpoint =
        records_of(later)? == [true, false, false] && files.canonical_header(bare)?.is_some();
    Ok(if is_checkpoint { Some(later) } else { None })
}

/// The types of the transactions in `stored`, if Besu would read it as the body that `header` names.
pub fn judge_body(header: &Header, stored: &[u8]) -> Option<Vec<u8>> {
    let fields = 2 + usize::from(header.withdrawals.is_some());
    if Item::whole(stored)?.items()?.len() != fields {
        return None;
    }
    Some(Body::judge(&GETH, header, stored)?.types)
}

impl Files {
    pub fn header(&self, hash: B256) -> Result<Option<Header>, Error> {
        Ok(self.record(Record::Header, hash)?.and_then(|stored| header::prove(&stored, hash)))
    }

    pub fn canonical(&self, number: u64) -> Result<Option<B256>, Error> {
        Ok(self.database.get(&self.canonical_key(number))?.and_then(as_hash))
    }

    pub fn canonical_header(&self, number: u64) -> Result<Option<Header>, Error> {
        let Some(hash) = self.canonical(number)? else { return Ok(None) };
        Ok(self.header(hash)?.filter(|header| header.number == number))
    }

    /// Visits the canonical blocks in order, until `visit` returns false.
    pub fn for_each_canonical(
        &self,
        numbers: RangeInclusive<u64>,
        visit: &mut dyn FnMut(BlockId) -> bool,
    ) -> Result<(), Error> {
        if numbers.is_empty() {
            return Ok(());
        }
        let (from, last) =
            (self.canonical_key(*numbers.start()), self.canonical_key(*numbers.end()));
        let mut cursor = self.database.cursor(&from, &[&last[..], &[0]].concat());
        while let Some((key, value)) = cursor.next()? {
            if let Some((number, hash)) = as_number(&key[2..]).zip(as_hash(value))
                && key.len() == from.len()
                && !visit(BlockId { number, hash })
            {
                break;
            }
        }
        Ok(())
    }

    pub fn total_difficulty(&self, hash: B256) -> Result<Option<U256>, Error> {
        Ok(self.record(Record::TotalDifficulty, hash)?.and_then(as_hash).map(|own| own.into()))
    }
}

/// Checks the blocks of one span, oldest first.
pub struct SpanChecker<'a> {
    files: &'a Files,
    extent: Extent,
    /// Those of the span's heights, and of the one before them.
    hashes: Vec<BlockId>,
    /// That of the last block, if it is whole.
    total_difficulty: Option<U256>,
}

impl<'a> SpanChecker<'a> {
    pub fn new(files: &'a Files, extent: Extent, span: u64) -> Result<Self, Error> {
        let mut hashes = Vec::new();
        files.for_each_canonical(span.saturating_sub(1)..=span + SPAN - 1, &mut |block| {
            hashes.push(block);
            true
        })?;
        let mut checker = Self { files, extent, hashes, total_difficulty: None };
        if let Some(hash) = span.checked_sub(1).and_then(|before| checker.hash(before))
            && files.record(Record::Body, hash)?.is_some()
        {
            checker.total_difficulty = files.total_difficulty(hash)?;
        }
        Ok(checker)
    }

    fn hash(&self, number: u64) -> Option<B256> {
        Some(self.hashes[self.hashes.binary_search_by_key(&number, |own| own.number).ok()?].hash)
    }

    /// The first part of the block that is lost or wrong.
    pub fn flaw(&mut self, number: u64) -> Result<Option<&'static str>, Error> {
        let (files, Extent { tip, .. }) = (self.files, self.extent);
        let before = self.total_difficulty.take();
        let Some(hash) = self.hash(number).filter(|hash| number < tip.number || *hash == tip.hash)
        else {
            return Ok(Some("canonical hash"));
        };
        let Some(header) = files.header(hash)?.filter(|header| header.number == number) else {
            return Ok(Some("header or canonical hash"));
        };
        let has_parent = number > 0 && self.extent.has(number - 1);
        if has_parent && self.hash(number - 1).is_some_and(|parent| parent != header.parent) {
            return Ok(Some("parent's canonical hash"));
        }
        let (body, receipts) =
            (files.record(Record::Body, hash)?, files.record(Record::Receipts, hash)?);
        if body.is_none() && receipts.is_none() && self.extent.allows_header_alone(&header) {
            return Ok(None);
        }
        if body.is_none_or(|body| judge_body(&header, &body).is_none()) {
            return Ok(Some("body"));
        }
        if receipts.is_none_or(|stored| !receipts::are_sound(&header, &stored)) {
            return Ok(Some("list of receipts"));
        }
        let before = if number == 0 { Some(U256::ZERO) } else { before.filter(|_| has_parent) };
        let is_right =
            |own: &U256| before.is_none_or(|before| before.wrapping_add(header.difficulty) == *own);
        self.total_difficulty = files.total_difficulty(hash)?.filter(is_right);
        Ok(if self.total_difficulty.is_none() { Some("total difficulty") } else { None })
    }
}
