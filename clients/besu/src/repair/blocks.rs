//! Mends the canonical chain from the newest block down, since each header names the one before.

use std::collections::BTreeSet;

use alloy_primitives::B256;
use alloy_rlp::EMPTY_LIST_CODE;
use reknit_chain::{BlockId, Header, Part, Supplier, empty_body};
use reknit_driver::{Error, count};
use reknit_ethereum::Remote;
use reknit_kv::{CancellationToken, StoreError};

use super::copies::Copies;
use super::draft::Draft;
use super::{difficulty, head, index};
use crate::blocks::{Extent, SPAN, judge_body};
use crate::files::{Family, Record, as_hash, note};
use crate::inspect::{Flaw, Inspection};
use crate::{header, receipts};

/// Takes a block's place among those wanted and an offered value. Gives what to store, if it is right.
type Accept<'a> = dyn FnMut(usize, &[u8]) -> Option<Vec<u8>> + 'a;

pub struct BlockMender<'a> {
    pub draft: &'a mut Draft,
    pub copies: &'a Copies,
    pub remote: &'a mut Remote,
    pub cancel: &'a CancellationToken,
}

impl BlockMender<'_> {
    /// `checked` is the extent in which the draft's spans are the faulty ones.
    pub fn mend(&mut self, checked: Option<Extent>) -> Result<(), Error> {
        self.fetch_named_headers()?;
        let Ok(extent) = Inspection::read(&self.draft.files)?.extent else { return Ok(()) };
        let is_new = |span: &u64| {
            checked.is_none_or(|own| own.tip != extent.tip && span + SPAN > own.tip.number)
        };
        self.draft.spans.extend(extent.spans().filter(is_new));
        self.mend_spans(extent)?;
        for span in self.draft.spans.clone() {
            difficulty::mend(self.draft, self.copies, extent, span)?;
        }
        if self.draft.written.blocks > 0 {
            let records = count(self.draft.written.blocks, "record");
            self.draft
                .steps
                .push(format!("write {records} of the blocks, each proved by the chain's hashes"));
        }
        index::mend(self.draft, extent, self.cancel)?;
        head::mend_variables(self.draft, extent.tip)?;
        self.draft.flush()
    }

    /// The head pointer and the state may name blocks beyond those that are left.
    fn fetch_named_headers(&mut self) -> Result<(), Error> {
        let files = self.draft.files.clone();
        let inspection = Inspection::read(&files)?;
        let mut named: BTreeSet<B256> =
            files.variable(note::HEAD)?.and_then(as_hash).into_iter().collect();
        if inspection.extent.is_err()
            || inspection.flaws.iter().any(|flaw| matches!(flaw, Flaw::NoRoll | Flaw::StateNotes))
        {
            named.extend(files.get_hash(Family::Trie, note::BLOCK_HASH)?);
        }
        if named.is_empty() && inspection.extent.is_err() {
            named.extend(head::take_from(self.copies, self.draft)?);
        }
        for hash in named {
            // Every source finds a header by its hash alone.
            self.header(BlockId { number: 0, hash })?;
        }
        self.draft.flush()
    }

    fn mend_spans(&mut self, extent: Extent) -> Result<(), Error> {
        let mut next = self.draft.spans.last().copied();
        while let Some(span) = next {
            if self.cancel.is_cancelled() {
                return Err(Error::INTERRUPTED);
            }
            let mut claim = match extent.heights(span).next_back() {
                Some(last) if last == extent.tip.number => Some(extent.tip.hash),
                Some(last) => {
                    self.draft.files.canonical_header(last + 1)?.map(|child| child.parent)
                }
                None => None,
            };
            let mut headers = Vec::new();
            for number in extent.heights(span).rev() {
                let header = self.mend_identity(number, claim)?;
                claim =
                    header.filter(|_| number > 0 && extent.has(number - 1)).map(|own| own.parent);
                headers.extend(header);
            }
            self.mend_contents(extent, &headers)?;
            self.draft.flush()?;
            // The block before may be sound in itself, and yet of another branch.
            if span > 0 && claim.is_some() && claim != self.draft.files.canonical(span - 1)? {
                self.draft.spans.insert(span - SPAN);
            }
            next = self.draft.spans.range(..span).next_back().copied();
        }
        Ok(())
    }

    /// Mends the canonical hash and the header. `claim` is the hash that the child names.
    fn mend_identity(&mut self, number: u64, claim: Option<B256>) -> Result<Option<Header>, Error> {
        let stored = self.draft.files.canonical(number)?;
        let mut hash = claim.or(stored);
        if hash.is_none() && number == 0 {
            hash = self.genesis_of_a_copy()?;
        }
        let Some(hash) = hash else { return Ok(None) };
        if stored != Some(hash) {
            self.write(&self.draft.files.canonical_key(number), hash.as_slice())?;
            // An earlier repair could not index a block that it could not find.
            let body = self.draft.files.record(Record::Body, hash)?.unwrap_or_default();
            index::write(self.draft, index::entries(&self.draft.files, hash, &body))?;
        }
        Ok(self.header(BlockId { number, hash })?.filter(|header| header.number == number))
    }

    /// For a chain that does not reach down to it. The copy must share a block with this one.
    fn genesis_of_a_copy(&self) -> Result<Option<B256>, Error> {
        let mut first = None;
        self.draft
            .files
            .for_each_canonical(1..=u64::MAX, &mut |block| first.replace(block).is_some())?;
        for copy in &self.copies.nodes {
            if let Some(first) = first
                && copy.canonical(first.number)? == Some(first.hash)
                && let Some(genesis) = copy.canonical(0)?
            {
                return Ok(Some(genesis));
            }
        }
        Ok(None)
    }

    /// The stored header, or else the first that a source has, which it writes.
    fn header(&mut self, block: BlockId) -> Result<Option<Header>, Error> {
        let mut found = self.draft.files.header(block.hash)?;
        if found.is_none() {
            self.fetch(Part::Header, Record::Header, &[block], &mut |_, offered| {
                found = header::prove(offered, block.hash);
                found.map(|_| offered.to_vec())
            })?;
        }
        Ok(found)
    }

    fn mend_contents(&mut self, extent: Extent, headers: &[Header]) -> Result<(), Error> {
        let files = self.draft.files.clone();
        // The types of each block's transactions, once its body is proved.
        let mut blocks: Vec<(Header, Option<Vec<u8>>)> = Vec::new();
        let mut lack_receipts = Vec::new();
        for header in headers {
            let (body, stored) = (
                files.record(Record::Body, header.hash)?,
                files.record(Record::Receipts, header.hash)?,
            );
            if body.is_some() || stored.is_some() || !extent.allows_header_alone(header) {
                if stored.is_none_or(|stored| !receipts::are_sound(header, &stored)) {
                    lack_receipts.push(blocks.len());
                }
                blocks.push((*header, body.and_then(|body| judge_body(header, &body))));
            }
        }

        let lack_body: Vec<usize> =
            (0..blocks.len()).filter(|index| blocks[*index].1.is_none()).collect();
        let wanted: Vec<BlockId> = lack_body.iter().map(|index| blocks[*index].0.id()).collect();
        let mut restored = Vec::new();
        self.fetch(Part::Body, Record::Body, &wanted, &mut |at, offered| {
            let (header, kinds) = &mut blocks[lack_body[at]];
            let body = empty_body(header).unwrap_or(offered);
            *kinds = Some(judge_body(header, body)?);
            restored.extend(index::entries(&files, header.hash, body));
            Some(body.to_vec())
        })?;
        // The index of a block's transactions is written with its body, and so lost with it.
        index::write(self.draft, restored)?;

        lack_receipts.retain(|index| blocks[*index].1.is_some());
        let wanted: Vec<BlockId> =
            lack_receipts.iter().map(|index| blocks[*index].0.id()).collect();
        self.fetch(Part::Receipts, Record::Receipts, &wanted, &mut |at, offered| {
            let (header, kinds) = &blocks[lack_receipts[at]];
            receipts::to_stored(header, kinds.as_ref()?, offered)
        })
    }

    /// Writes what `accept` makes of the first right value for each block. It is offered an empty
    /// list first, for what a header alone determines.
    fn fetch(
        &mut self,
        part: Part,
        record: Record,
        wanted: &[BlockId],
        accept: &mut Accept<'_>,
    ) -> Result<(), Error> {
        let mut is_found = vec![false; wanted.len()];
        let Self { draft, copies, remote, .. } = self;
        let mut take =
            |is_found: &mut [bool], index: usize, offered: &[u8]| -> Result<bool, StoreError> {
                if !is_found[index]
                    && let Some(value) = accept(index, offered)
                {
                    draft.patch.put(
                        &draft.files.record_key(record, wanted[index].hash.as_slice()),
                        &value,
                    )?;
                    draft.written.blocks += 1;
                    is_found[index] = true;
                }
                Ok(is_found[index])
            };
        for index in 0..wanted.len() {
            take(&mut is_found, index, &[EMPTY_LIST_CODE])?;
        }
        for copy in copies.blocks.iter().map(Some).chain([None]) {
            let lacking = wanted.iter().copied().enumerate().filter(|(index, _)| !is_found[*index]);
            let (indexes, blocks): (Vec<usize>, Vec<BlockId>) = lacking.unzip();
            if blocks.is_empty() {
                break;
            }
            let offer = &mut |at: usize, offered: &[u8]| take(&mut is_found, indexes[at], offered);
            match copy {
                Some(copy) => copy.supply(part, &blocks, offer)?,
                None => remote.supply(part, &blocks, offer)?,
            }
        }
        Ok(())
    }

    fn write(&mut self, key: &[u8], value: &[u8]) -> Result<(), Error> {
        self.draft.written.blocks += 1;
        self.draft.patch.put(key, value)
    }
}
