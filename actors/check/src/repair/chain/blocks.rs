//! Works out the new values of blocks, and the freezer's new tables.

use std::collections::BTreeMap;
use std::path::Path;

use reknit_chain::{BlockFaults, BlockId, Chain, Mender, Part, Supplier, keys};
use reknit_freezer::{Numbers, Rewrite};
use reknit_lsm::Layer;
use reknit_sweep::StoreError;
use tracing::info;

use super::copies::BlockCopy;
use super::{BlockSources, ChainRepair};
use crate::error::Error;
use crate::files::GethFiles;
use crate::repair::patch::Patch;
use crate::repair::step::Step;

pub struct Work<'a> {
    pub files: &'a GethFiles,
    pub patch: &'a Patch,
    /// For the stash.
    pub folder: &'a Path,
    pub is_cancelled: &'a dyn Fn() -> bool,
}

/// Sends each value to where geth keeps it.
struct Writer<'a> {
    patch: &'a Patch,
    stash: Patch,
    frozen: u64,
    written: BTreeMap<Part, Numbers>,
}

impl Writer<'_> {
    fn write(&mut self, part: Part, block: BlockId, value: &[u8]) -> Result<(), StoreError> {
        self.written.entry(part).or_default().insert(block.number);
        if block.number >= self.frozen || part == Part::Number {
            return Ok(self.patch.put(&keys::of(part, block), value)?);
        }
        // A table asks for its items by number.
        self.stash.put(&keys::canonical(block.number), block.hash.as_slice())?;
        Ok(self.stash.put(&keys::of(part, block), value)?)
    }
}

impl ChainRepair {
    /// Gives the stash.
    pub(super) fn mend_blocks(
        &mut self,
        work: &Work<'_>,
        sources: &mut BlockSources,
    ) -> Result<Layer, Error> {
        let Some(mut chain) = self.survey.chain.clone() else { return Ok(Layer::default()) };
        let pruned = 0..if sources.restores_pruned { chain.tail } else { 0 };
        let mut faults = std::mem::take(&mut self.left.blocks);
        if !pruned.is_empty() {
            chain.tail = 0;
            faults.parts.entry(Part::Body).or_default().insert_range(pruned.clone());
        }
        let stash = Patch::new(&work.files.database, work.folder);
        let mut writer =
            Writer { patch: work.patch, stash, frozen: chain.frozen, written: BTreeMap::new() };
        let mut left = self.find_values(work, &chain, &faults, sources, &mut writer)?;

        // geth knows only certain tails, so all of them are restored or none.
        self.unrestored = contents(&left).within(pruned.clone()).len();
        if self.unrestored > 0 {
            chain.tail = pruned.end;
            for part in [Part::Body, Part::Receipts] {
                for numbers in [&mut left.parts, &mut writer.written] {
                    numbers
                        .entry(part)
                        .and_modify(|own| *own = own.without(&pruned.clone().into()));
                }
            }
        }

        let Writer { stash, mut written, .. } = writer;
        let stash = stash.flush()?;
        if !self.plan_tables(&mut chain, &written)? {
            // Nothing goes to the freezer, so its faults stay.
            written.values_mut().for_each(|own| *own = own.within(chain.frozen..Numbers::END));
            left.merge(&frozen_only(&faults, chain.frozen));
        }
        self.annexes.set_stash(work.files.database.with(&stash), stash.bytes());
        let counts = written.iter().filter(|(_, numbers)| !numbers.is_empty());
        let steps = counts.map(|(part, own)| Step::WriteBlocks { part: *part, count: own.len() });
        self.steps.splice(..0, steps);
        written.values().for_each(|numbers| self.recheck.blocks.merge(numbers));
        self.survey.chain = Some(chain);
        self.left.blocks = left;
        Ok(stash)
    }

    /// Gives the faults that are left.
    fn find_values(
        &self,
        work: &Work<'_>,
        chain: &Chain,
        faults: &BlockFaults,
        sources: &mut BlockSources,
        writer: &mut Writer<'_>,
    ) -> Result<BlockFaults, Error> {
        let blocks = faults.blocks().len();
        if blocks > 0 {
            info!(blocks, "looking for what the damaged blocks lack");
        }
        let own = BlockCopy::new(Some(work.files.database.clone()), chain.tables.clone());
        let mut suppliers: Vec<Box<dyn Supplier + '_>> = vec![Box::new(&own)];
        for copy in &sources.copies {
            suppliers.push(Box::new(copy));
        }
        suppliers.push(Box::new(&mut sources.remote));
        let write = &mut |part, block, value: &[u8]| writer.write(part, block, value);
        let is_cancelled = work.is_cancelled;
        let mut left =
            Mender { chain, store: work.files, suppliers, write, is_cancelled }.mend(faults)?;

        if let Some(lost) = left.parts.remove(&Part::Difficulty) {
            let mended = work.files.with(&writer.stash.flush()?).with(&work.patch.flush()?);
            let write = &mut |part, block, value: &[u8]| writer.write(part, block, value);
            left.parts.insert(Part::Difficulty, chain.mend_difficulties(&mended, &lost, write)?);
        }
        Ok(left)
    }

    /// Tells whether the freezer is worth writing to. It is not if it lacks headers and none was
    /// found, since its tables would then be little but blanks.
    fn plan_tables(
        &mut self,
        chain: &mut Chain,
        written: &BTreeMap<Part, Numbers>,
    ) -> Result<bool, Error> {
        let mut rewrites = Vec::new();
        let mut steps = Vec::new();
        for (part, table) in &chain.tables {
            let items = chain.items_of(*part);
            let replaced = written.get(part).map(|own| own.within(items.clone()));
            let replaced = replaced.unwrap_or_default();
            let salvaged = table.salvaged(items.start);
            let has_news = salvaged > 0 || !replaced.is_empty();
            // Items that geth has only hidden come back with a new meta file.
            let has_flaw = chain.flaws.contains_key(part) || table.tail() > items.start;
            if !has_news && !has_flaw && self.recheck.blocks.within(items.clone()).is_empty() {
                continue;
            }
            let rewrite = Rewrite::plan(table, items, &replaced)?;
            let blanks = rewrite.blanks();
            if *part == Part::Header && blanks > 0 && !has_news {
                return Ok(false);
            }
            if has_news || has_flaw || blanks > 0 {
                steps.push(Step::RewriteTable { table: table.layout().name, salvaged, blanks });
                rewrites.push((*part, rewrite));
            }
        }
        rewrites.iter().for_each(|(_, rewrite)| self.recheck.blocks.merge(&rewrite.to_read_back()));
        self.annexes.chain = rewrites;
        self.steps.extend(steps);
        chain.flaws.clear();
        Ok(true)
    }
}

/// The blocks whose body or receipts are faulty.
fn contents(faults: &BlockFaults) -> Numbers {
    let mut numbers = Numbers::default();
    let parts = [Part::Body, Part::Receipts].into_iter();
    parts.filter_map(|part| faults.parts.get(&part)).for_each(|own| numbers.merge(own));
    numbers
}

fn frozen_only(faults: &BlockFaults, frozen: u64) -> BlockFaults {
    let parts = faults.parts.iter().map(|(part, numbers)| (*part, numbers.within(0..frozen)));
    BlockFaults { parts: parts.collect(), ..BlockFaults::default() }
}
