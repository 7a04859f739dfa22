//! Finds the right value for each faulty part, from the newest block down.
//!
//! A header is taken only if it has the hash that its child names, and a body or receipts only with
//! the roots that this header names. So it does not matter where a value comes from.

use reknit_freezer::Numbers;
use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use reknit_trie::EMPTY_ROOT_HASH;

use crate::blocks::Blocks;
use crate::body::{self, Body};
use crate::chain::Chain;
use crate::check::{BlockFaults, Claim, EXTRAS, Height, is_sound_extra, judge_extra};
use crate::header::Header;
use crate::part::{BlockId, Part, Verdict};
use crate::receipts;

/// How many blocks' bodies are asked for at once.
const BATCH: usize = 512;

/// Takes a value for the wanted block at an index, and tells whether it is the right one.
pub type Offer<'a> = dyn FnMut(usize, &[u8]) -> Result<bool, StoreError> + 'a;

/// Takes the right value of a part.
pub type Write<'a> = dyn FnMut(Part, BlockId, &[u8]) -> Result<(), StoreError> + 'a;

/// Somewhere that may have headers, bodies and receipts.
pub trait Supplier {
    /// Offers what it has for the `wanted` blocks, which come in descending order.
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError>;

    /// Whether it is the operator's own, and so trusted with a fork's values that cannot be judged.
    fn is_trusted(&self) -> bool;
}

/// One repair of a chain's blocks.
pub struct Mender<'a> {
    /// The chain that is mended.
    pub chain: &'a Chain,
    /// Its key-value store.
    pub store: &'a dyn Snapshot,
    /// In the order in which they are asked.
    pub suppliers: Vec<Box<dyn Supplier + 'a>>,
    /// Takes each new value.
    pub write: &'a mut Write<'a>,
    /// Asked between blocks.
    pub cancel: &'a CancellationToken,
}

impl Mender<'_> {
    /// Gives the faults that are left, which include those for [`Chain::mend_difficulties`].
    pub fn mend(&mut self, faults: &BlockFaults) -> Result<BlockFaults, ReadError> {
        let mut left = BlockFaults::default();
        let blocks = &mut Blocks::in_place(self.store, self.chain, 0);
        let faulty = faults.blocks();
        let mut batch = Vec::new();
        let mut next = faulty.last_before(Numbers::END).map(|number| (number, None));
        while let Some((number, claim)) = next {
            if self.cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
            let height = Height::read(blocks, number)?;
            let claim = claim.map_or_else(|| self.claim_on(blocks, number), Ok)?;
            let header = self.mend_identity(blocks, number, height, claim, &mut left)?;
            if let Some(header) = header {
                let is_doubted = faults.unproven.contains(number)
                    || faults.has(Part::Body, number)
                    || faults.has(Part::Receipts, number)
                    || height.hash.is_some_and(|hash| hash != header.hash);
                if is_doubted && self.chain.needs(Part::Body, number) {
                    batch.push(header);
                }
                self.mend_extras(blocks, &header, &mut left)?;
            } else {
                let stuck = faults.parts.keys().filter(|part| **part > Part::Header);
                stuck
                    .filter(|part| faults.has(**part, number))
                    .for_each(|part| left.add(*part, number));
            }
            if batch.len() == BATCH {
                self.mend_contents(blocks, std::mem::take(&mut batch), &mut left)?;
            }
            next = self.step_down(blocks, number, height, header, &faulty)?;
        }
        self.mend_contents(blocks, batch, &mut left)?;
        Ok(left)
    }

    /// The next block to look at, and what its child says of it if that has just been mended. A
    /// block that is not faulty may yet be of another branch than its child.
    fn step_down(
        &self,
        blocks: &mut Blocks<'_>,
        number: u64,
        height: Height,
        header: Option<Header>,
        faulty: &Numbers,
    ) -> Result<Option<(u64, Option<Claim>)>, StoreError> {
        let Some(below) = number.checked_sub(1).filter(|below| *below >= self.chain.first) else {
            return Ok(None);
        };
        let claim = header.map_or(height.claim(), |header| Claim::Proved(header.parent));
        let is_astray =
            header.is_some() && blocks.canonical(below)? != header.map(|own| own.parent);
        if is_astray || faulty.contains(below) {
            return Ok(Some((below, Some(claim))));
        }
        Ok(faulty.last_before(number).map(|number| (number, None)))
    }

    fn claim_on(&self, blocks: &mut Blocks<'_>, number: u64) -> Result<Claim, StoreError> {
        if number == self.chain.tip.number {
            return Ok(Claim::Proved(self.chain.tip.hash));
        }
        Ok(Height::read(blocks, number + 1)?.claim())
    }

    /// Mends the canonical hash and the header, and gives the header.
    fn mend_identity(
        &mut self,
        blocks: &mut Blocks<'_>,
        number: u64,
        height: Height,
        claim: Claim,
        left: &mut BlockFaults,
    ) -> Result<Option<Header>, StoreError> {
        let Some(hash) = height.true_hash(claim).or(height.hash) else {
            left.add(Part::Hash, number);
            return Ok(None);
        };
        let block = BlockId { number, hash };
        if height.hash != Some(hash) {
            (self.write)(Part::Hash, block, hash.as_slice())?;
        }
        let mut header = blocks.header(block)?;
        if header.is_none() {
            self.find(Part::Header, &[block], &mut |_, value| {
                let found = Header::decode(value).filter(|found| found.id() == block);
                header = header.or(found);
                if found.is_some() { Verdict::Sound } else { Verdict::Damaged }
            })?;
        }
        if header.is_none() {
            left.add(Part::Header, number);
        }
        Ok(header)
    }

    fn mend_extras(
        &mut self,
        blocks: &mut Blocks<'_>,
        header: &Header,
        left: &mut BlockFaults,
    ) -> Result<(), StoreError> {
        let block = header.id();
        for part in EXTRAS {
            let is_needed = self.chain.needs(part, block.number)
                || self.chain.needs_to_freeze(part, Some(header));
            if !is_needed || is_sound_extra(blocks, part, block)? {
                continue;
            }
            match part {
                Part::Number => (self.write)(part, block, &block.number.to_be_bytes())?,
                Part::Difficulty => left.add(part, block.number),
                _ => self.mend_from_copy(blocks, part, header, left)?,
            }
        }
        Ok(())
    }

    /// For a part that no peer has, and that nothing proves.
    fn mend_from_copy(
        &mut self,
        blocks: &mut Blocks<'_>,
        part: Part,
        header: &Header,
        left: &mut BlockFaults,
    ) -> Result<(), StoreError> {
        let block = header.id();
        let mut found = None;
        for supplier in self.suppliers.iter_mut().filter(|supplier| supplier.is_trusted()) {
            supplier.supply(part, &[block], &mut |_, value| {
                if found.is_none() && judge_extra(blocks, part, block, value)? {
                    found = Some(value.to_vec());
                }
                Ok(found.is_some())
            })?;
        }
        if found.is_none() && part == Part::AccessList {
            // geth does the same for the blocks that it syncs.
            found = Some(Vec::new());
        }
        if found.is_none() && part == Part::Blobs {
            let judge = |stored: &[u8]| Body::judge(self.chain.profile, header, stored);
            if blocks.get(Part::Body, block)?.and_then(judge).is_some_and(|body| !body.has_blobs())
            {
                found = Some(vec![alloy_rlp::EMPTY_LIST_CODE]);
            }
        }
        match found {
            Some(value) => (self.write)(part, block, &value)?,
            None => left.add(part, block.number),
        }
        Ok(())
    }

    fn mend_contents(
        &mut self,
        blocks: &mut Blocks<'_>,
        headers: Vec<Header>,
        left: &mut BlockFaults,
    ) -> Result<(), StoreError> {
        let profile = self.chain.profile;
        let mut bodies: Vec<Option<Body>> = headers.iter().map(|_| None).collect();
        let empty_body = |index: usize| body::empty(&headers[index]);
        self.mend_part(blocks, Part::Body, &headers, left, &empty_body, &mut |index, value| {
            bodies[index] = Body::judge(profile, &headers[index], value);
            bodies[index].as_ref().map_or(Verdict::Damaged, |body| body.verdict)
        })?;

        let mut proved = Vec::new();
        for (header, body) in headers.into_iter().zip(bodies) {
            if let Some(body) = body
                && !left.has(Part::Body, header.number)
            {
                proved.push((header, body));
            } else if blocks.get(Part::Receipts, header.id())?.is_none_or(<[u8]>::is_empty) {
                left.add(Part::Receipts, header.number);
            }
        }
        let (headers, bodies): (Vec<_>, Vec<_>) = proved.into_iter().unzip();
        let no_receipts = |index: usize| {
            if headers[index].receipts == EMPTY_ROOT_HASH {
                Some(&[alloy_rlp::EMPTY_LIST_CODE][..])
            } else {
                None
            }
        };
        self.mend_part(blocks, Part::Receipts, &headers, left, &no_receipts, &mut |index, value| {
            receipts::judge(profile, &headers[index], &bodies[index], value, &mut Vec::new())
        })
    }

    /// `implied` gives a value that the header alone determines.
    fn mend_part(
        &mut self,
        blocks: &mut Blocks<'_>,
        part: Part,
        headers: &[Header],
        left: &mut BlockFaults,
        implied: &dyn Fn(usize) -> Option<&'static [u8]>,
        judge: &mut dyn FnMut(usize, &[u8]) -> Verdict,
    ) -> Result<(), StoreError> {
        let mut lacking = Vec::new();
        for (index, block) in headers.iter().map(Header::id).enumerate() {
            if blocks
                .get(part, block)?
                .is_some_and(|stored| judge(index, stored) != Verdict::Damaged)
            {
                continue;
            }
            match implied(index).filter(|value| judge(index, value) == Verdict::Sound) {
                Some(value) => (self.write)(part, block, value)?,
                None => lacking.push(index),
            }
        }
        let wanted: Vec<_> = lacking.iter().map(|index| headers[*index].id()).collect();
        for block in self.find(part, &wanted, &mut |at, value| judge(lacking[at], value))? {
            left.add(part, block.number);
        }
        Ok(())
    }

    /// Writes the first right value that any supplier has for each block, and gives the others.
    fn find(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        judge: &mut dyn FnMut(usize, &[u8]) -> Verdict,
    ) -> Result<Vec<BlockId>, StoreError> {
        let mut is_found = vec![false; wanted.len()];
        let lacking = |is_found: &[bool]| -> (Vec<usize>, Vec<BlockId>) {
            wanted.iter().copied().enumerate().filter(|(index, _)| !is_found[*index]).unzip()
        };
        for supplier in &mut self.suppliers {
            let (indexes, blocks) = lacking(&is_found);
            if blocks.is_empty() {
                break;
            }
            let is_trusted = supplier.is_trusted();
            supplier.supply(part, &blocks, &mut |at, value| {
                let index = indexes[at];
                if !is_found[index] {
                    let verdict = judge(index, value);
                    is_found[index] =
                        verdict == Verdict::Sound || verdict == Verdict::Unjudged && is_trusted;
                    if is_found[index] {
                        (self.write)(part, wanted[index], value)?;
                    }
                }
                Ok(is_found[index])
            })?;
        }
        Ok(lacking(&is_found).1)
    }
}
