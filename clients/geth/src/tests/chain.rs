//! No harm to a block goes unseen, and a sound copy mends each.

use reknit_chain::{BlockId, Blocks, ItemDigests, Mender, Offer, Part, Pointer, Supplier, keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, StoreError};
use reknit_sweep::Scheme;
use reknit_sweep::testing::State;

use crate::chain::faults::ChainFault;
use crate::chain::inspection::{ChainInspection, inspect};
use crate::chain::report::ChainFound;
use crate::chain::tasks::ChainTaskContext;
use crate::files::Files;
use crate::task::Task;
use crate::testing::MemoryFiles;

const BLOCKS: u64 = 9;
const FROZEN: u64 = 5;
const PARTS: [Part; 4] = [Part::Hash, Part::Header, Part::Body, Part::Receipts];

fn sound() -> MemoryFiles {
    let state = State::generate(1, 5, Scheme::Path);
    let mut files = MemoryFiles::of(&state);
    files.set_chain(&[state.root; BLOCKS as usize], FROZEN);
    files
}

/// In two tasks, as the boundary between them must hide nothing.
fn checked(files: &MemoryFiles) -> (ChainInspection, ChainFound) {
    let chain = inspect(files, None).unwrap().chain.unwrap();
    let mut found = ChainFound::default();
    for task in [Task::Blocks(0, 3), Task::Blocks(3, BLOCKS)] {
        let summed = &Default::default();
        let work = ChainTaskContext {
            files,
            summed,
            earlier: &Default::default(),
            cancel: &CancellationToken::new(),
            record: &mut drop,
        };
        found.merge(&chain.check(task, work).unwrap());
    }
    (chain, found)
}

fn block(files: &MemoryFiles, number: u64) -> BlockId {
    let hash = Blocks::anywhere(files, &files.ancient().chain).canonical(number).unwrap();
    BlockId { number, hash: hash.unwrap() }
}

fn read(files: &MemoryFiles, part: Part, block: BlockId) -> Option<Vec<u8>> {
    Blocks::anywhere(files, &files.ancient().chain).get(part, block).unwrap().map(<[u8]>::to_vec)
}

impl Supplier for &MemoryFiles {
    fn supply(
        &mut self,
        part: Part,
        wanted: &[BlockId],
        offer: &mut Offer<'_>,
    ) -> Result<(), StoreError> {
        for (index, block) in wanted.iter().enumerate() {
            assert!(!offer(index, &[0xc1, 0x80])?, "rubbish was taken");
            offer(index, &read(self, part, *block).unwrap())?;
        }
        Ok(())
    }

    fn is_trusted(&self) -> bool {
        true
    }
}

/// Every value that the harm has changed must be reported, and written as it was.
fn assert_found_and_mended(sound: &MemoryFiles, harmed: &MemoryFiles, harm: &str) {
    let blocks = (0..BLOCKS).map(|number| block(sound, number));
    let all = blocks.flat_map(|block| PARTS.map(|part| (part, block)));
    let changed: Vec<_> = all
        .filter(|(part, block)| read(sound, *part, *block) != read(harmed, *part, *block))
        .collect();
    let (inspection, found) = checked(harmed);
    assert!(changed.is_empty() || inspection.list(&found).counts.blocks > 0, "{harm}");

    let mut written = Vec::new();
    let write = &mut |part, block, value: &[u8]| {
        assert_eq!(read(sound, part, block).as_deref(), Some(value), "{harm}");
        written.push((part, block));
        Ok(())
    };
    let chain = inspection.chain.as_ref().unwrap();
    let suppliers: Vec<Box<dyn Supplier>> = vec![Box::new(sound)];
    let mut mender =
        Mender { chain, store: harmed, suppliers, write, cancel: &CancellationToken::new() };
    assert!(mender.mend(&found.blocks).unwrap().blocks().is_empty(), "{harm}");
    drop(mender);
    assert!(changed.iter().all(|change| written.contains(change)), "{harm}");
}

#[test]
fn only_frozen_items_that_are_as_the_check_proved_them_are_confirmed() {
    let confirmed = |found: &ChainFound, files: &MemoryFiles| {
        let chain = inspect(files, None).unwrap().chain.unwrap().chain.unwrap();
        let stripe = ItemDigests::stripes(&(0..FROZEN).into()).remove(0);
        let numbers = found.digests.confirm(&chain, Part::Body, stripe, &CancellationToken::new());
        numbers.unwrap().runs().flatten().collect::<Vec<_>>()
    };
    let (sound, mut harmed) = (sound(), sound());
    // Each data file has two blocks.
    harmed.edit_freezer("bodies.0001.cdat", |bodies| bodies[2] ^= 1);

    let (_, of_sound) = checked(&sound);
    assert_eq!(confirmed(&of_sound, &sound), [0, 1, 2, 3, 4]);
    assert!(confirmed(&of_sound, &harmed).is_empty(), "a bad copy was taken");
    assert_eq!(confirmed(&checked(&harmed).1, &sound), [0, 1, 3, 4]);
    assert!(confirmed(&ChainFound::default(), &sound).is_empty());
}

#[test]
fn a_sound_chain_has_no_fault_wherever_the_freezer_ends() {
    let mut files = sound();
    let root = inspect(&files, None).unwrap().state.unwrap().root;
    for frozen in 0..=BLOCKS {
        files.set_chain(&[root; BLOCKS as usize], frozen);
        let (inspection, found) = checked(&files);
        let report = inspection.report(&found);
        assert_eq!((report.frozen, report.blocks, report.faults), (frozen, BLOCKS, Vec::new()));
    }
}

#[test]
fn every_flipped_byte_and_every_cut_of_a_freezer_is_found_and_mended() {
    let sound = sound();
    for (name, contents) in &sound.freezer {
        for at in 0..contents.len() {
            let (mut flipped, mut cut) = (sound.clone(), sound.clone());
            flipped.edit_freezer(name, |file| file[at] ^= 1 << (at % 8));
            // A version that has gone up cannot be told from a newer geth's.
            let is_newer = matches!(inspect(&flipped, None), Err(Error::Unknown(_)));
            if is_newer {
                assert!(name.ends_with(".meta") && at == 1, "{name} flipped at {at}");
            } else {
                assert_found_and_mended(&sound, &flipped, &format!("{name} flipped at {at}"));
            }
            cut.edit_freezer(name, |file| file.truncate(at));
            assert_found_and_mended(&sound, &cut, &format!("{name} cut at {at}"));
        }
    }
}

#[test]
fn any_parts_of_a_recent_block_can_be_lost_together() {
    let sound = sound();
    for number in FROZEN..BLOCKS {
        for choice in 1..1 << PARTS.len() {
            let mut harmed = sound.clone();
            let lost = (0..).zip(PARTS).filter(|(bit, _)| choice >> bit & 1 == 1);
            lost.for_each(|(_, part)| {
                _ = harmed.store.remove(keys::of(part, block(&sound, number)))
            });
            assert_found_and_mended(&sound, &harmed, &format!("{choice:b} of block {number}"));
        }
    }
}

#[test]
fn a_lost_pointer_is_taken_to_name_the_newest_block() {
    for name in [Pointer::LastHeader, Pointer::LastBlock] {
        let mut files = sound();
        files.store.remove(name.key());
        let (inspection, found) = checked(&files);
        let report = inspection.report(&found);
        assert_eq!((report.head, report.faults), (BLOCKS - 1, vec![ChainFault::Pointer { name }]));
    }
}
