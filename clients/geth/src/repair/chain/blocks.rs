//! Works out the new values of blocks, the freezer's new tables, and the head pointers.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use reknit_chain::{
    BlockFaults, BlockId, Chain, EraFolder, FlippedBits, Mender, Part, Supplier, keys,
};
use reknit_devp2p::PeerTable;
use reknit_driver::Error;
use reknit_ethereum::{Patch, Remote};
use reknit_freezer::{Numbers, Replacements, Rewrite};
use reknit_kv::{CancellationToken, StoreError};
use reknit_lsm::Database;
use reknit_trie::B256;
use tracing::info;

use super::lost_end::extend_chain;
use crate::chain::recheck::Recheck;
use crate::files::{Files, GethFiles};
use crate::repair::copies::Copies;
use crate::repair::draft::Draft;
use crate::repair::node_copy::BlockCopy;
use crate::repair::step::Step;

pub async fn mend_blocks(
    draft: &mut Draft,
    peers: Option<PeerTable>,
    restores_pruned: bool,
) -> Result<(), Error> {
    let Some(mut chain) = draft.inspection.chain.clone() else { return Ok(()) };
    let checked = chain.numbers().start..chain.full;
    let mut faults = draft.left.blocks.clone();
    let mut recheck = Recheck { blocks: faults.blocks(), ..Recheck::default() };
    recheck.blocks.merge(&faults.unproven);
    salvage(draft, &mut chain, &mut faults, &recheck).await?;
    extend_chain(draft, &mut chain, &mut faults).await?;

    let oldest_wanted = chain.first.max(draft.files().surroundings().pruned_before).min(chain.tail);
    let work = BlockRepair {
        files: draft.files(),
        patch: draft.state.patch.clone(),
        copies: draft.copies.clone(),
        remote: Remote::new(&draft.session.scope, peers, draft.state.suppliers.peers.patience()),
        folder: draft.session.workspace.unfinished(),
        restored: if restores_pruned || chain.is_tail_erased {
            oldest_wanted..chain.tail
        } else {
            0..0
        },
        is_erased: chain.is_tail_erased && !restores_pruned,
        doubted: recheck.blocks.clone(),
    };
    let mended = draft
        .session
        .blocking("mend blocks", move |cancel| work.run(chain, faults, cancel))
        .await?;
    if !mended.has_peers {
        draft.state.suppliers.peers.give_up_table();
    }
    draft.steps.extend(mended.steps);
    draft.unrestored = if restores_pruned { mended.unrestored } else { 0 };
    draft.external.replaced_block_bytes += mended.replaced_bytes;
    recheck.blocks.merge(&mended.written);
    for (part, rewrite) in &mended.rewrites {
        recheck.add_rewrite(*part, rewrite);
        // A table that grows brings back items that the check has not seen.
        let seen = draft.inspection.chain.as_ref().map_or(0..0, |own| own.items_of(*part));
        recheck.blocks.merge(&rewrite.copied().without(&seen.into()));
    }
    draft.external.chain = mended.rewrites;
    for name in &mended.chain.bad_pointers {
        let block = mended.chain.target_of(*name);
        draft.put(name.key().as_bytes(), block.hash.as_slice())?;
        draft.steps.push(Step::SetPointer { name: *name, block: block.number });
    }

    draft.refresh().await?;
    if let Some(now) = &draft.inspection.chain {
        recheck.blocks.merge(&Numbers::from(now.numbers()).without(&checked.into()));
    }
    let found = draft.recheck(&recheck, &draft.inspection.clone()).await?;
    draft.left.blocks = BlockFaults { unjudged: draft.left.blocks.unjudged, ..found.blocks };
    Ok(())
}

/// Finds what the freezer's indexes have lost, and keeps each guess that a check bears out.
async fn salvage(
    draft: &mut Draft,
    chain: &mut Chain,
    faults: &mut BlockFaults,
    recheck: &Recheck,
) -> Result<(), Error> {
    if recheck.blocks.within(0..chain.frozen).is_empty() {
        return Ok(());
    }
    let (mut guessed, lost) = (chain.clone(), faults.parts.clone());
    let folder = draft.session.workspace.unfinished();
    let guess = move |cancel: &CancellationToken| {
        for (part, lost) in lost {
            let needed = guessed.items_of(part);
            let lost = lost.within(needed.clone());
            if !lost.is_empty()
                && let Some(table) = guessed.tables.get_mut(&part)
            {
                let scratch = tempfile::tempfile_in(&folder).map_err(Error::io(&folder))?;
                *table = table.salvage(&lost, needed, scratch, &mut |_| Ok(None), cancel)?;
            }
        }
        Ok(guessed)
    };
    *chain = draft.session.blocking("salvage blocks", guess).await?;
    let mut inspection = draft.inspection.clone();
    inspection.chain = Some(chain.clone());
    *faults = draft.recheck(recheck, &inspection).await?.blocks;
    for (part, wrong) in &faults.parts {
        let tail = chain.items_of(*part).start;
        chain.tables.entry(*part).and_modify(|table| table.reject(wrong, tail));
    }
    Ok(())
}

struct BlockRepair {
    files: GethFiles,
    patch: Patch,
    copies: Copies,
    remote: Remote,
    /// For the values that go to the freezer.
    folder: PathBuf,
    /// The pruned or erased blocks whose bodies and receipts are wanted.
    restored: Range<u64>,
    /// Whether they are wanted only because geth has erased them.
    is_erased: bool,
    /// The blocks that had any fault.
    doubted: Numbers,
}

struct MendedBlocks {
    chain: Chain,
    rewrites: BTreeMap<Part, Rewrite>,
    steps: Vec<Step>,
    written: Numbers,
    replaced_bytes: u64,
    unrestored: u64,
    has_peers: bool,
}

/// Sends each value to where geth keeps it.
struct Writer {
    patch: Patch,
    /// Values for the freezer, under the keys that they had before they were frozen.
    stash: Patch,
    frozen: u64,
    written: BTreeMap<Part, Numbers>,
}

impl Writer {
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

impl BlockRepair {
    fn run(
        mut self,
        mut chain: Chain,
        mut faults: BlockFaults,
        cancel: &CancellationToken,
    ) -> Result<MendedBlocks, Error> {
        let restored = self.restored.clone();
        if !restored.is_empty() {
            chain.tail = restored.start;
            faults.parts.entry(Part::Body).or_default().insert_range(restored.clone());
        }
        let stash = Patch::new(&self.files.database, &self.folder);
        let mut writer = Writer {
            patch: self.patch.clone(),
            stash,
            frozen: chain.frozen,
            written: BTreeMap::new(),
        };
        let left = self.find_values(&chain, &faults, &mut writer, cancel)?;

        let mut lacking = Numbers::default();
        for own in [Part::Body, Part::Receipts].iter().filter_map(|part| left.parts.get(part)) {
            lacking.merge(&own.within(restored.clone()));
        }
        if let Some(last) = lacking.last_before(restored.end) {
            // A tail leaves no gap after it, and a later check takes any tail for a pruning.
            chain.tail = self.pruned_after(&chain, last).unwrap_or(restored.end).min(restored.end);
            let dropped = Numbers::from(restored.start..chain.tail);
            for part in [Part::Body, Part::Receipts] {
                writer.written.entry(part).and_modify(|own| *own = own.without(&dropped));
            }
        }

        let Writer { stash, mut written, .. } = writer;
        let stash = stash.flush()?;
        let tables = self.plan_tables(&chain, &written, &self.files.database.with(&stash))?;
        if tables.is_none() {
            written.values_mut().for_each(|own| *own = own.within(chain.frozen..Numbers::END));
        }
        let (rewrites, rewritten) = tables.unwrap_or_default();
        let counts = written.iter().filter(|(_, numbers)| !numbers.is_empty());
        let steps = counts.map(|(part, own)| Step::WriteBlocks { part: *part, count: own.len() });
        let mut all_written = Numbers::default();
        written.values().for_each(|numbers| all_written.merge(numbers));
        Ok(MendedBlocks {
            steps: steps.chain(rewritten).collect(),
            // Each item is compressed alone, and so less well than in the stash.
            replaced_bytes: if rewrites.is_empty() { 0 } else { stash.bytes() / 2 * 3 },
            rewrites,
            written: all_written,
            unrestored: lacking.len(),
            has_peers: self.remote.has_peers(),
            chain,
        })
    }

    /// The first place after `block` at which the node may have been pruned before geth erased the
    /// rest: a public network's prune point, or where a copy is pruned.
    fn pruned_after(&self, chain: &Chain, block: u64) -> Option<u64> {
        let mut tails = chain.prune_points().to_vec();
        for copy in &self.copies.nodes {
            let (bodies, receipts) =
                (&copy.ancient.chain[&Part::Body], &copy.ancient.chain[&Part::Receipts]);
            if !bodies.was_reset() && !receipts.was_reset() {
                tails.push(bodies.tail());
            }
        }
        tails.into_iter().filter(|tail| self.is_erased && *tail > block).min()
    }

    /// Gives the faults that are left.
    fn find_values(
        &mut self,
        chain: &Chain,
        faults: &BlockFaults,
        writer: &mut Writer,
        cancel: &CancellationToken,
    ) -> Result<BlockFaults, Error> {
        let blocks = faults.blocks().len();
        if blocks == 0 {
            return Ok(BlockFaults::default());
        }
        info!(blocks, "looking for what the damaged blocks lack");
        let files = &self.files;
        let leftovers = files.database.leftovers()?;
        let own_era = EraFolder::open(&files.ancient().chain_folder.join("era")).ok().flatten();
        let own = BlockCopy { databases: vec![&files.database, &leftovers], tables: &chain.tables };
        let mut suppliers: Vec<Box<dyn Supplier + '_>> = vec![Box::new(own)];
        for copy in &self.copies.nodes {
            suppliers.push(Box::new(copy.blocks()));
        }
        for era in self.copies.eras.iter().map(Arc::as_ref).chain(&own_era) {
            suppliers.push(Box::new(era));
        }
        suppliers.push(Box::new(&mut self.remote));
        suppliers.push(Box::new(FlippedBits::new(&chain.tables, cancel)));
        let write = &mut |part, block, value: &[u8]| writer.write(part, block, value);
        let mut left = Mender { chain, store: files, suppliers, write, cancel }.mend(faults)?;

        if let Some(lost) = left.parts.remove(&Part::Difficulty) {
            let mended = files.with(&writer.stash.flush()?).with(&self.patch.flush()?);
            let write = &mut |part, block, value: &[u8]| writer.write(part, block, value);
            left.parts.insert(Part::Difficulty, chain.mend_difficulties(&mended, &lost, write)?);
        }
        Ok(left)
    }

    /// None if the freezer is not worth writing to. It is not if it lacks headers and none was
    /// found, since its tables would then be little but blanks.
    #[expect(clippy::type_complexity, reason = "the rewrites, and their steps")]
    fn plan_tables(
        &self,
        chain: &Chain,
        written: &BTreeMap<Part, Numbers>,
        stash: &Database,
    ) -> Result<Option<(BTreeMap<Part, Rewrite>, Vec<Step>)>, Error> {
        let (mut rewrites, mut steps) = (BTreeMap::new(), Vec::new());
        for (part, table) in &chain.tables {
            let items = chain.items_of(*part);
            let replaced =
                written.get(part).map(|own| own.within(items.clone())).unwrap_or_default();
            let salvaged = table.salvaged(items.start);
            let has_news = salvaged > 0 || !replaced.is_empty();
            // Items that geth has only hidden come back with a new meta file.
            let has_flaw = chain.flaws.contains_key(part) || table.tail() > items.start;
            if !has_news && !has_flaw && self.doubted.within(items.clone()).is_empty() {
                continue;
            }
            let rewrite = Rewrite::plan(table, items, &replaced, stashed(stash.clone(), *part))?;
            let blanks = rewrite.blanks();
            if *part == Part::Header && blanks > 0 && !has_news {
                return Ok(None);
            }
            if has_news || has_flaw || blanks > 0 {
                steps.push(Step::RewriteTable { table: table.layout().name, salvaged, blanks });
                rewrites.insert(*part, rewrite);
            }
        }
        Ok(Some((rewrites, steps)))
    }
}

fn stashed(stash: Database, part: Part) -> Replacements {
    Arc::new(move |number: u64| {
        let get = |key: Vec<u8>| stash.get(&key).map_err(io::Error::other);
        let lost = || io::Error::other(format!("what was found for block {number} is gone"));
        let hash = get(keys::canonical(number))?.and_then(|hash| B256::try_from(&hash[..]).ok());
        let block = BlockId { number, hash: hash.ok_or_else(lost)? };
        match get(keys::of(part, block))? {
            Some(value) => Ok(value),
            // The stash keeps no empty value.
            None if matches!(part, Part::AccessList | Part::BorReceipts) => Ok(Vec::new()),
            None => Err(lost()),
        }
    })
}
