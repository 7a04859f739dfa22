//! Checks a range of blocks in one pass.

use std::collections::BTreeMap;
use std::ops::Range;

use alloy_primitives::{B256, U256, keccak256};
use reknit_freezer::Numbers;
use reknit_kv::{CancellationToken, ReadError, Snapshot, StoreError};
use serde::{Deserialize, Serialize};

use crate::blocks::Blocks;
use crate::body::Body;
use crate::chain::Chain;
use crate::digests::{ItemDigests, digest};
use crate::header::Header;
use crate::indexes::claims::{BlockSummer, Indexes};
use crate::indexes::sums::IndexSums;
use crate::part::{BlockId, Part, Verdict};
use crate::receipts;
use crate::rlp::Item;

/// What a check of blocks found, in at most a few bits for each block.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BlockFaults {
    /// The blocks of which each part is missing or wrong.
    pub parts: BTreeMap<Part, Numbers>,
    /// The blocks whose body or receipts could not be judged, for lack of what names them.
    pub unproven: Numbers,
    /// How many blocks have a body or receipts of a fork whose rules are not known here.
    pub unjudged: u64,
}

impl BlockFaults {
    /// Notes a fault.
    pub fn add(&mut self, part: Part, number: u64) {
        self.parts.entry(part).or_default().insert(number);
    }

    /// Adds what another range has.
    pub fn merge(&mut self, other: &Self) {
        for (part, numbers) in &other.parts {
            self.parts.entry(*part).or_default().merge(numbers);
        }
        self.unproven.merge(&other.unproven);
        self.unjudged += other.unjudged;
    }

    /// Whether this part of this block is faulty.
    pub fn has(&self, part: Part, number: u64) -> bool {
        self.parts.get(&part).is_some_and(|numbers| numbers.contains(number))
    }

    fn is_proved(&self, number: u64) -> bool {
        !self.unproven.contains(number) && !self.parts.values().any(|own| own.contains(number))
    }

    /// The blocks with any fault.
    pub fn blocks(&self) -> Numbers {
        let mut blocks = Numbers::default();
        self.parts.values().for_each(|numbers| blocks.merge(numbers));
        blocks
    }
}

/// What is stored for one height, of which either may be wrong.
#[derive(Clone, Copy)]
pub(crate) struct Height {
    pub hash: Option<B256>,
    pub header: Option<Header>,
}

/// What the block above says that a block's hash is.
#[derive(Clone, Copy)]
pub(crate) enum Claim {
    Proved(B256),
    /// Nothing vouches for the header that makes it.
    Unproved(B256),
    None,
}

impl Height {
    pub fn read(blocks: &mut Blocks<'_>, number: u64) -> Result<Self, StoreError> {
        let hash = blocks.canonical(number)?;
        Ok(Self { hash, header: blocks.header_at(number, hash)? })
    }

    /// About the block below.
    pub fn claim(&self) -> Claim {
        match self.header {
            Some(header) if self.hash == Some(header.hash) => Claim::Proved(header.parent),
            Some(header) => Claim::Unproved(header.parent),
            None => Claim::None,
        }
    }

    /// The block's hash, if two of its three copies agree.
    pub fn true_hash(&self, claim: Claim) -> Option<B256> {
        let of_header = self.header.map(|header| header.hash);
        match claim {
            Claim::Proved(hash) => Some(hash),
            _ if self.hash.is_some() && self.hash == of_header => self.hash,
            Claim::Unproved(hash) if [self.hash, of_header].contains(&Some(hash)) => Some(hash),
            Claim::Unproved(_) | Claim::None => None,
        }
    }
}

impl Chain {
    /// Checks every part of the blocks in `numbers`, and adds to `sums` what the indexes should
    /// have for them, and to `digests` their frozen items.
    pub fn check(
        &self,
        store: &dyn Snapshot,
        numbers: Range<u64>,
        (indexes, sums): (&Indexes, &mut IndexSums),
        digests: &mut ItemDigests,
        cancel: &CancellationToken,
    ) -> Result<BlockFaults, ReadError> {
        let mut faults = BlockFaults::default();
        let blocks = &mut Blocks::in_place(store, self, numbers.end);
        let summer = &mut BlockSummer::new(store, &numbers, (indexes, sums))?;
        let mut next = Height::read(blocks, numbers.start)?;
        for number in numbers {
            if cancel.is_cancelled() {
                return Err(ReadError::Cancelled);
            }
            // Here each reader has this block in its window, so these are the bytes that are proved.
            let items = self.digest_items(blocks, number)?;
            let height = next;
            next = Height::read(blocks, number + 1)?;
            let claim =
                if number == self.tip.number { Claim::Proved(self.tip.hash) } else { next.claim() };
            let (block, header) =
                self.check_identity(blocks, number, height, claim, &mut faults)?;
            if self.needs(Part::Body, number) {
                self.check_contents(blocks, block, header.as_ref(), summer, &mut faults)?;
            }
            if faults.is_proved(number) {
                items.into_iter().for_each(|(part, digest)| digests.add(part, number, digest));
            } else {
                digests.leave_out(number);
            }
        }
        Ok(faults)
    }

    fn digest_items(
        &self,
        blocks: &mut Blocks<'_>,
        number: u64,
    ) -> Result<Vec<(Part, u64)>, StoreError> {
        let mut items = Vec::new();
        for (part, reader) in blocks.readers().filter(|(part, _)| self.has_frozen(**part, number)) {
            items.extend(digest(reader, number)?.map(|digest| (*part, digest)));
        }
        Ok(items)
    }

    /// Checks all but the body and the receipts. Gives the block, and its header if that is sound.
    fn check_identity(
        &self,
        blocks: &mut Blocks<'_>,
        number: u64,
        height: Height,
        claim: Claim,
        faults: &mut BlockFaults,
    ) -> Result<(BlockId, Option<Header>), StoreError> {
        let known = height.true_hash(claim);
        if height.hash.is_none() || known.is_some() && known != height.hash {
            faults.add(Part::Hash, number);
        }
        let block = BlockId { number, hash: known.or(height.hash).unwrap_or_default() };
        let header = match height.header.filter(|header| Some(header.hash) == known) {
            None if known.is_some() => blocks.header(block)?,
            found => found,
        };
        if header.is_none() {
            faults.add(Part::Header, number);
        }
        for part in EXTRAS {
            let can_tell = part != Part::Number || known.is_some();
            let is_needed = self.needs(part, number) || self.needs_to_freeze(part, header.as_ref());
            if can_tell && is_needed && !is_sound_extra(blocks, part, block)? {
                faults.add(part, number);
            }
        }
        Ok((block, header))
    }

    fn check_contents(
        &self,
        blocks: &mut Blocks<'_>,
        block: BlockId,
        header: Option<&Header>,
        summer: &mut BlockSummer<'_>,
        faults: &mut BlockFaults,
    ) -> Result<(), StoreError> {
        let stored = blocks.get(Part::Body, block)?.filter(|body| !body.is_empty());
        let judge = |(header, stored)| Body::judge(self.profile, header, stored);
        let body = header.zip(stored).and_then(judge);
        match stored {
            Some(stored) if body.is_some() => summer.add_transactions(block.number, stored),
            Some(_) if header.is_none() => {}
            _ => faults.add(Part::Body, block.number),
        }
        let Some(stored) = blocks.get(Part::Receipts, block)?.filter(|all| !all.is_empty()) else {
            faults.add(Part::Receipts, block.number);
            return Ok(());
        };
        let Some((header, body)) = header.zip(body) else {
            faults.unproven.insert(block.number);
            return Ok(());
        };
        let mut topic_counts = Vec::new();
        let verdict = receipts::judge(self.profile, header, &body, stored, &mut topic_counts);
        match (body.verdict, verdict) {
            (_, Verdict::Damaged) => faults.add(Part::Receipts, block.number),
            (Verdict::Sound, Verdict::Sound) => summer.add_logs(block.number, &topic_counts),
            _ => faults.unjudged += 1,
        }
        Ok(())
    }
}

/// The parts that no root in the header covers.
pub(crate) const EXTRAS: [Part; 5] =
    [Part::Number, Part::Difficulty, Part::AccessList, Part::Blobs, Part::BorReceipts];

/// For the parts that need no other to be judged.
pub(crate) fn is_sound_extra(
    blocks: &mut Blocks<'_>,
    part: Part,
    block: BlockId,
) -> Result<bool, StoreError> {
    let Some(stored) = blocks.get(part, block)? else { return Ok(false) };
    if part == Part::Number {
        return Ok(*stored == block.number.to_be_bytes());
    }
    let stored = stored.to_vec();
    judge_extra(blocks, part, block, &stored)
}

/// Whether `stored` can be this part of this block. Only an access list can be proved.
pub(crate) fn judge_extra(
    blocks: &mut Blocks<'_>,
    part: Part,
    block: BlockId,
    stored: &[u8],
) -> Result<bool, StoreError> {
    let is_list = || Item::whole(stored).and_then(Item::items).is_some();
    Ok(match part {
        Part::Difficulty => alloy_rlp::decode_exact::<U256>(stored).is_ok(),
        Part::Blobs => is_list(),
        _ if stored.is_empty() => true,
        _ if !is_list() => false,
        Part::BorReceipts => true,
        // Forks put the hash of the access list in different fields.
        _ => {
            let hash = keccak256(stored);
            let header = blocks.get(Part::Header, block)?;
            header.is_none_or(|header| header.windows(hash.len()).any(|field| *field == hash))
        }
    })
}
