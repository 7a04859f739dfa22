//! The records of `blockstore.db`.

use prost::Message;
use reknit_driver::Error;
use reknit_iavl::Write;
use reknit_kv::KeyRange;
use reknit_lsm::Database;

use crate::block::{MAX_PARTS, WholeBlock};
use crate::proto::{Block, BlockId, BlockMeta, Commit, Extent, Header, Part, load};

pub const EXTENT_KEY: &[u8] = b"blockStore";

/// The three records of a height's commit.
#[derive(Clone, Copy)]
pub enum CommitKind {
    /// As the next block has it.
    Canonical,
    /// As this node saw it.
    Seen,
    /// The same, with the votes' extensions.
    Extended,
}

impl CommitKind {
    pub fn key(self, height: u64) -> Vec<u8> {
        let prefix = match self {
            Self::Canonical => "C",
            Self::Seen => "SC",
            Self::Extended => "EC",
        };
        format!("{prefix}:{height}").into_bytes()
    }
}

fn meta_key(height: u64) -> Vec<u8> {
    format!("H:{height}").into_bytes()
}

fn part_key(height: u64, index: u32) -> Vec<u8> {
    format!("P:{height}:{index}").into_bytes()
}

#[derive(Clone, Copy)]
pub struct BlockStore<'a>(pub &'a Database);

impl BlockStore<'_> {
    /// None unless its header has the hash that it names.
    pub fn meta(self, height: u64) -> Result<Option<BlockMeta>, Error> {
        let is_sound = |meta: &BlockMeta| {
            meta.header.height == height && meta.block_id.hash == meta.header.hash()
        };
        Ok(load(self.0, &meta_key(height))?.filter(is_sound))
    }

    pub fn header(self, height: u64) -> Result<Option<Header>, Error> {
        Ok(self.meta(height)?.map(|meta| meta.header))
    }

    pub fn commit(self, kind: CommitKind, height: u64) -> Result<Option<Commit>, Error> {
        Ok(load(self.0, &kind.key(height))?.filter(|commit: &Commit| commit.height == height))
    }

    /// The block that the stored parts make, whatever their proofs say.
    pub fn block(self, height: u64) -> Result<Option<WholeBlock>, Error> {
        let mut bytes = Vec::new();
        for index in 0..MAX_PARTS {
            let Some(part) = load::<Part>(self.0, &part_key(height, index))? else { break };
            bytes.extend(part.bytes);
        }
        Ok(WholeBlock::decode(height, bytes))
    }

    /// The block that the other records make, if it had no transactions and no evidence.
    pub fn empty_block(self, height: u64) -> Result<Option<WholeBlock>, Error> {
        let Some(header) = self.header(height)? else { return Ok(None) };
        let last_commit = self.commit(CommitKind::Canonical, height.saturating_sub(1))?;
        let block = Block { header, last_commit, ..Block::default() };
        Ok(WholeBlock::decode(height, block.encode_to_vec()))
    }

    /// The id that a block must have: that in the next header, or else those in its own records.
    pub fn witnessed_ids(self, height: u64) -> Result<Vec<BlockId>, Error> {
        if let Some(next) = self.header(height + 1)? {
            return Ok(vec![next.last_block_id]);
        }
        let mut ids = Vec::from_iter(self.meta(height)?.map(|meta| meta.block_id));
        for kind in [CommitKind::Canonical, CommitKind::Seen] {
            ids.extend(self.commit(kind, height)?.map(|commit| commit.block_id));
        }
        Ok(ids)
    }

    /// The writes that would make the records of `block` what CometBFT derives from it.
    pub fn corrections(self, block: &WholeBlock, base: u64) -> Result<Vec<Write>, Error> {
        let height = block.block.header.height;
        let mut writes = Vec::new();
        let mut expect = |key: Vec<u8>, value: Vec<u8>| {
            if self.0.get(&key)?.as_ref() != Some(&value) {
                writes.push(Write { key, value: Some(value) });
            }
            Ok::<_, Error>(())
        };
        expect(meta_key(height), block.meta().encode_to_vec())?;
        expect(format!("BH:{}", hex::encode(&block.id.hash)).into(), height.to_string().into())?;
        for part in block.parts() {
            expect(part_key(height, part.index), part.encode_to_vec())?;
        }
        // Pruning takes the commit before the oldest block.
        if let Some(commit) = &block.block.last_commit
            && height > base
        {
            expect(CommitKind::Canonical.key(height - 1), commit.encode_to_vec())?;
            let seen = self.commit(CommitKind::Seen, height - 1)?;
            if seen.is_none_or(|seen| seen.block_id != commit.block_id) {
                expect(CommitKind::Seen.key(height - 1), commit.encode_to_vec())?;
            }
        }
        Ok(writes)
    }

    pub fn recorded_extent(self) -> Result<Option<Extent>, Error> {
        // Early releases recorded no base.
        let with_base = |extent: Extent| Extent { base: extent.base.max(1), ..extent };
        let is_plausible =
            |extent: &Extent| extent.base <= extent.height && extent.height < 1 << 62;
        let recorded = load(self.0, EXTENT_KEY)?.map(with_base).filter(is_plausible);
        let Some(mut extent) = recorded else { return Ok(None) };
        // Until it ends, a long pruning records the last block that it has deleted.
        if (2..extent.height).contains(&extent.base)
            && !self.has_parts(extent.base)?
            && self.0.get(&CommitKind::Seen.key(extent.base))?.is_none()
            && self.has_parts(extent.base + 1)?
        {
            extent.base += 1;
        }
        Ok(Some(extent))
    }

    fn has_parts(self, height: u64) -> Result<bool, Error> {
        Ok(self.0.get(&part_key(height, 0))?.is_some())
    }

    /// The parts of a large block are written before its other records, so a kill may leave them alone.
    fn is_saved(self, height: u64) -> Result<bool, Error> {
        Ok(self.0.get(&meta_key(height))?.is_some()
            || self.0.get(&CommitKind::Seen.key(height))?.is_some() && self.has_parts(height)?)
    }

    /// The blocks that it holds: as recorded if the keys bear that out. Height 0 means none.
    pub fn extent(self) -> Result<Extent, Error> {
        let recorded = self.recorded_extent()?;
        let mut base = None;
        if let Some(extent) = recorded
            && !self.has_parts(extent.base - 1)?
        {
            let has_newest = self.is_saved(extent.height)? || self.has_parts(extent.height)?;
            if has_newest && !self.is_saved(extent.height + 1)? {
                return Ok(extent);
            }
            base = Some(extent.base);
        }
        // Pruning leaves some headers below the base, but no parts.
        let (oldest, mut newest) = self.heights_under(b"P:")?.unwrap_or_default();
        if recorded.is_none_or(|extent| extent.height < newest) && !self.is_saved(newest)? {
            newest = newest.saturating_sub(1);
        }
        let height = self.heights_under(b"H:")?.map_or(newest, |(_, last)| last.max(newest));
        Ok(Extent { base: base.unwrap_or(oldest).max(1).min(height), height })
    }

    /// The least and the greatest height in the keys with `prefix`.
    fn heights_under(self, prefix: &[u8]) -> Result<Option<(u64, u64)>, Error> {
        let keys = KeyRange::under(prefix);
        let mut cursor = self.0.cursor(&keys.from, &keys.to);
        let mut range: Option<(u64, u64)> = None;
        while let Some((key, _)) = cursor.next()? {
            let text = str::from_utf8(key).ok().and_then(|key| key.split(':').nth(1));
            if let Some(height) = text.and_then(|text| text.parse::<u32>().ok()).map(u64::from) {
                let (least, greatest) = range.unwrap_or((height, height));
                range = Some((least.min(height), greatest.max(height)));
            }
        }
        Ok(range)
    }
}
