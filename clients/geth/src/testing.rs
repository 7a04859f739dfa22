//! A client's files in memory, and the fuzz entry point.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, LazyLock};

use alloy_primitives::{Address, Bloom, keccak256};
use alloy_rlp::{EMPTY_LIST_CODE, Encodable};
use reknit_chain::testing::{MemoryStore, snapshot_of};
use reknit_chain::{
    Ancient, BlockId, GethState, Header, HistoryKind, IndexSums, Part, Pointer, keys,
    stored_receipts,
};
use reknit_driver::{Damage, Error};
use reknit_kv::{CancellationToken, Cursor, KeyRange, Snapshot, StoreError};
use reknit_lsm::Engine;
use reknit_sweep::testing::State;
use reknit_sweep::{CodeIndex, Scheme, Span, Sweep};
use reknit_trie::{B256, EMPTY_ROOT_HASH};

use crate::chain::inspection::inspect;
use crate::chain::tasks::ChainTaskContext;
use crate::files::Files;
use crate::inspect::trie_journal::TrieJournal;
use crate::surroundings::Surroundings;
use crate::task::Task;

#[derive(Clone)]
pub(crate) struct MemoryFiles {
    pub store: MemoryStore,
    pub damage: Vec<Damage>,
    pub fingerprint: u64,
    pub freezer: BTreeMap<String, Vec<u8>>,
    pub ancient: Ancient,
    pub surroundings: Surroundings,
}

impl Default for MemoryFiles {
    fn default() -> Self {
        let freezer = BTreeMap::new();
        let ancient = ancient_of(&freezer);
        let surroundings = Surroundings {
            has_instance_folder: true,
            is_ancient_named: true,
            ..Default::default()
        };
        let (store, damage) = Default::default();
        Self { store, damage, fingerprint: 0, freezer, ancient, surroundings }
    }
}

fn ancient_of(freezer: &BTreeMap<String, Vec<u8>>) -> Ancient {
    let folder = Arc::new(freezer.clone());
    Ancient::of(folder.clone(), &|_| Ok(folder.clone()), None).expect("memory can be read")
}

impl MemoryFiles {
    /// With a finished flat state, and one block.
    pub fn of(state: &State) -> Self {
        let mut files = Self { store: snapshot_of(state), ..Self::default() };
        files.store.put("SnapshotRoot", state.root);
        files.set_generator(true, &[]);
        files.set_chain(&[state.root], 0);
        files
    }

    pub fn set_generator(&mut self, is_done: bool, marker: &[u8]) {
        self.store
            .put("SnapshotGenerator", list(&[&false, &is_done, &marker, &0_u8, &0_u8, &0_u8]));
    }

    /// A journal of one block, which changes these accounts, and slot zero of those.
    pub fn set_flat_journal(
        &mut self,
        from: B256,
        to: B256,
        accounts: &[(B256, &[u8])],
        slots: &[(B256, &[u8])],
    ) {
        let accounts = accounts.iter().map(|(account, value)| list(&[account, value]));
        let slots =
            slots.iter().map(|(owner, value)| list(&[owner, &vec![B256::ZERO], &vec![*value]]));
        let mut journal = vec![1];
        from.encode(&mut journal);
        to.encode(&mut journal);
        for entries in [accounts.collect::<Vec<_>>().concat(), slots.collect::<Vec<_>>().concat()] {
            alloy_rlp::Header { list: true, payload_length: entries.len() }.encode(&mut journal);
            journal.extend(entries);
        }
        self.store.put("SnapshotJournal", journal);
    }

    /// Writes an empty block for each of `roots`. The first `frozen` go to the freezer.
    pub fn set_chain(&mut self, roots: &[B256], frozen: u64) {
        self.store.0.retain(|key, _| !matches!(key[..], [b'h' | b'b' | b'r', 0, 0, 0, ..]));
        self.store.0.retain(|key, _| !key.starts_with(b"ethereum-config-"));
        self.freezer.clear();
        let mut hash = B256::ZERO;
        for (number, root) in (0_u64..).zip(roots) {
            let header = list(&[
                &hash,
                &keccak256([EMPTY_LIST_CODE]),
                &Address::ZERO,
                root,
                &EMPTY_ROOT_HASH,
                &EMPTY_ROOT_HASH,
                &Bloom::ZERO,
                &0_u8,
                &number,
            ]);
            hash = keccak256(&header);
            let block = BlockId { number, hash };
            self.store.put(keys::of(Part::Number, block), number.to_be_bytes());
            if number == 0 {
                self.store.put(keys::config(hash), r#"{"chainId":1337}"#);
            }
            let parts: [(Part, &str, &[u8]); 4] = [
                (Part::Hash, "hashes", hash.as_slice()),
                (Part::Header, "headers", &header),
                (Part::Body, "bodies", &[0xc2, 0xc0, 0xc0]),
                (Part::Receipts, "receipts", &[0xc0]),
            ];
            for (part, table, value) in parts {
                if number < frozen {
                    self.freeze(table, number, value);
                }
                // geth keeps the genesis in both places.
                if number >= frozen || number == 0 {
                    self.store.put(keys::of(part, block), value);
                }
            }
        }
        Pointer::ALL.into_iter().for_each(|pointer| self.store.put(pointer.key(), hash));
        self.ancient = ancient_of(&self.freezer);
    }

    #[cfg(test)]
    pub fn edit_freezer(&mut self, name: &str, edit: impl FnOnce(&mut Vec<u8>)) {
        edit(self.freezer.get_mut(name).expect("the test names a file"));
        self.ancient = ancient_of(&self.freezer);
    }

    /// Two items go to a file.
    fn freeze(&mut self, table: &str, number: u64, value: &[u8]) {
        let (kind, stored) = match table {
            "hashes" => ('r', value.to_vec()),
            _ => ('c', snap::raw::Encoder::new().compress_vec(value).expect("it is small")),
        };
        let file = number as u16 / 2;
        let data = self.freezer.entry(format!("{table}.{file:04}.{kind}dat")).or_default();
        data.extend(stored);
        let entry = [&file.to_be_bytes()[..], &(data.len() as u32).to_be_bytes()].concat();
        self.freezer.entry(format!("{table}.{kind}idx")).or_insert(vec![0; 6]).extend(entry);
        self.freezer.insert(format!("{table}.meta"), list(&[&1_u8, &0_u8]));
    }
}

fn list(fields: &[&dyn Encodable]) -> Vec<u8> {
    let mut encoded = Vec::new();
    alloy_rlp::encode_list::<_, dyn Encodable>(fields, &mut encoded);
    encoded
}

impl Snapshot for MemoryFiles {
    fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>, StoreError> {
        self.store.get(key)
    }

    fn cursor<'a>(&'a self, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        self.store.cursor(range)
    }
}

impl Files for MemoryFiles {
    fn folder(&self) -> &Path {
        Path::new("/nonexistent/chaindata")
    }

    fn engine(&self) -> Engine {
        Engine::Pebble
    }

    fn size(&self, range: &KeyRange) -> u64 {
        self.store.size(range)
    }

    fn verify_metadata(&self, _: &CancellationToken) -> Result<(), Error> {
        Ok(())
    }

    fn verify(&self, _: &KeyRange, _: &CancellationToken) -> Result<(), Error> {
        Ok(())
    }

    fn damage(&self) -> Vec<Damage> {
        self.damage.clone()
    }

    fn ancient(&self) -> &Ancient {
        &self.ancient
    }

    fn surroundings(&self) -> &Surroundings {
        &self.surroundings
    }

    fn fingerprint(&self) -> u64 {
        self.fingerprint
    }
}

static FUZZ_BASES: LazyLock<[MemoryFiles; 2]> =
    LazyLock::new(|| [Scheme::Path, Scheme::Hash].map(fuzz_base));

/// A small database with every record that a check reads, and a head that has no state.
fn fuzz_base(scheme: Scheme) -> MemoryFiles {
    let state = State::generate(0, 4, scheme);
    let mut files = MemoryFiles::of(&state);
    files.set_chain(&[1, 0, 2, 3, 4].map(|byte| state.root ^ B256::repeat_byte(byte)), 4);
    files.store.put("DatabaseVersion", [9]);
    files.store.put("LastPivot", [1]);
    files.store.put("SnapSyncStatus", [2]);
    files.store.put("LastStateID", [0; 8]);
    files.store.put("TrieJournal", trie_journal(state.root));
    if scheme == Scheme::Hash {
        let deletion: [(B256, &[u8]); 1] = [(B256::ZERO, &[])];
        files.store.put("SnapshotRoot", B256::ZERO);
        files.set_flat_journal(B256::ZERO, state.root, &deletion, &deletion);
    }
    files
}

/// A write buffer with a node and an account, and an empty block.
fn trie_journal(disk: B256) -> Vec<u8> {
    let nodes = [&[0xe6, 0xe5, 0xa0][..], &[0; 32], &[0xc3, 0xc2, 0x01, 0x02]].concat();
    let accounts = list(&[&vec![B256::ZERO], &vec![1_u64]]);
    let root = alloy_rlp::encode(B256::ZERO);
    let buffer = [&root[..], &[0x01], &nodes, &[0x80], &accounts, &[0xc0]].concat();
    let block = [&root[..], &[0x01, 0xc0, 0xc0, 0x80, 0xc2, 0xc0, 0xc0, 0xc0, 0xc0, 0xc0]].concat();
    [vec![3], alloy_rlp::encode(disk), buffer, block].concat()
}

fn values(files: &mut MemoryFiles) -> Vec<&mut Vec<u8>> {
    files.freezer.values_mut().chain(files.store.0.values_mut()).collect()
}

/// Inputs for [`fuzz`] that each put one value back as it is.
pub fn fuzz_seeds() -> Vec<Vec<u8>> {
    let mut seeds = Vec::new();
    for (choice, mut files) in (0..).zip(FUZZ_BASES.clone()) {
        for (index, value) in (0..=u8::MAX).zip(values(&mut files)) {
            let length = value.len().min(u8::MAX.into());
            seeds.push([&[choice, index, length as u8], &value[..length]].concat());
        }
    }
    seeds
}

/// Surveys and checks a database in which the input has replaced values and freezer files. After a
/// byte for the scheme, each replacement is an index, a length and the value.
pub fn fuzz(input: &[u8]) {
    let Some((choice, mut edits)) = input.split_first() else { return };
    let mut files = FUZZ_BASES[usize::from(choice % 2)].clone();
    while let [index, length, rest @ ..] = edits {
        let value;
        (value, edits) = rest.split_at(rest.len().min(usize::from(*length)));
        // No input has the hash that would get it this far.
        Header::decode(value);
        stored_receipts(value);
        let mut values = values(&mut files);
        let index = usize::from(*index) % values.len();
        *values[index] = value.to_vec();
    }
    files.ancient = ancient_of(&files.freezer);
    let journal = TrieJournal::read(&files).expect("memory can be read");
    let changes = journal.changes(journal.disk_root().unwrap_or_default(), B256::ZERO);
    for view in changes.transpose().into_iter().chain([journal.old_values()]) {
        let view = view.expect("likewise");
        let mut cursor = view.cursor(&KeyRange::ALL);
        while cursor.next().expect("likewise").is_some() {}
    }
    // An input may have a newer version, or two chains.
    let Ok(contents) = inspect(&files, None) else { return };
    if let Some(chain) = contents.chain {
        let history = Task::History(HistoryKind::State, 0, 8);
        let of_states = [
            Task::Journal(Span::ALL),
            Task::JournalId,
            Task::Rollback,
            Task::OldStates(0, 8),
            Task::FlatBase,
            Task::FlatHash(0),
        ];
        for task in
            [Task::Keys(Span::ALL), Task::Blocks(0, 8), history].into_iter().chain(of_states)
        {
            let summed = &IndexSums::default();
            let work = ChainTaskContext {
                files: &files,
                summed,
                earlier: &Default::default(),
                cancel: &CancellationToken::new(),
                record: &mut drop,
            };
            chain.check(task, work).expect("memory can be read");
        }
    }
    let Ok(state) = contents.state else { return };
    let reader = &GethState { snapshot: &files, scheme: state.scheme };
    let codes =
        CodeIndex::scan(reader, Span::ALL, &CancellationToken::new(), &mut drop).expect("likewise");
    let flat = state.flat.as_ref().map(|flat| &flat.extent);
    let sweep = Sweep { state: reader, root: state.root, flat, codes: Some(&codes) };
    sweep.run(Span::ALL, &CancellationToken::new(), &mut drop).expect("likewise");
}
