//! The path scheme's journal: the states after the one on disk, which geth saves when it stops.

use alloy_primitives::{Address, keccak256};
use alloy_rlp::{Decodable, EMPTY_LIST_CODE};
use reknit_chain::rlp::{Visit, take_bytes, take_list, take_pairs, take_slots};
use reknit_chain::{state_id, state_keys};
use reknit_driver::Error;
use reknit_kv::Changes;
use reknit_trie::{B256, KEY_NIBBLES, Nibbles};

use super::records::Records;
use crate::error::Unknown;
use crate::files::Files;
use crate::surroundings::JournalFile;

/// geth has written this version since v1.15. Of earlier ones only the trie nodes are read.
const VERSION: u64 = 3;
/// A write buffer has at most 256 MiB, and 128 blocks of mainnet about as much. Whatever lies
/// beyond this is damage.
const MAX_BYTES: u64 = 4 << 30;

pub const KEY: &[u8] = b"TrieJournal";

#[derive(Default)]
pub struct TrieJournal {
    /// Up to its first bad sector.
    pub bytes: Vec<u8>,
    /// Whether geth will read a file, and not the key.
    pub is_file: bool,
    has_bad_sector: bool,
}

/// What a journal holds, without its changes.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    pub version: u64,
    /// The id of the write buffer's state.
    pub id: u64,
    /// The write buffer and then each block, as far as they are whole.
    pub layers: Vec<Layer>,
    /// Whether something unreadable follows them, so that geth discards them all.
    pub is_broken: bool,
}

#[derive(Debug, Clone, Copy)]
pub struct Layer {
    pub root: B256,
    /// Where it lies in the journal.
    pub start: usize,
    pub end: usize,
}

impl Outline {
    /// Whether its version has the flat state too.
    pub fn is_current(&self) -> bool {
        self.version == VERSION
    }
}

impl TrieJournal {
    /// From its own file, or as before v1.16 from the database. It is empty if there is none.
    pub fn read(files: &dyn Files) -> Result<Self, Error> {
        let surroundings = files.surroundings();
        match &surroundings.journal {
            JournalFile::Planned(bytes) => {
                return Ok(Self { bytes: bytes.to_vec(), is_file: true, has_bad_sector: false });
            }
            JournalFile::At(path) => {
                if let Some(mut bytes) =
                    surroundings.disk.read_start(path, MAX_BYTES).map_err(Error::io(path))?
                {
                    let bad_sector = surroundings.disk.first_bad_sector(path, 0..MAX_BYTES);
                    bytes.truncate(bad_sector.unwrap_or(MAX_BYTES) as usize);
                    return Ok(Self { bytes, is_file: true, has_bad_sector: bad_sector.is_some() });
                }
            }
            JournalFile::None => {}
        }
        Ok(Self { bytes: files.get(KEY)?.unwrap_or_default(), ..Self::default() })
    }

    pub fn exists(&self) -> bool {
        self.is_file || !self.bytes.is_empty()
    }

    /// Fails if it is of a later geth, and fits the state on disk.
    pub fn ensure_known_version(&self, disk: B256) -> Result<(), Unknown> {
        match take_header(&mut self.bytes.as_slice()) {
            Some((version, root)) if version > VERSION && root == disk => {
                Err(Unknown::NewerVersion { what: "the journal".into(), version })
            }
            _ => Ok(()),
        }
    }

    /// None if there is none, or if it is for another state than `disk` with the id `disk_id`. A
    /// crash leaves the journal of the stop before it.
    pub fn outline(&self, disk: B256, disk_id: u64) -> Option<Outline> {
        let mut outline = Outline { version: VERSION, is_broken: true, ..Outline::default() };
        let input = &mut self.bytes.as_slice();
        let Some((version, root)) = take_header(input) else {
            return if self.exists() { Some(outline) } else { None };
        };
        if root != disk {
            return None;
        }
        outline.version = version;
        let buffer = &mut { *input };
        let Some(id) = B256::decode(buffer).and_then(|_| u64::decode(buffer)).ok() else {
            return Some(outline);
        };
        if id < disk_id {
            return None;
        }
        outline.id = id;
        while !input.is_empty() {
            let start = self.bytes.len() - input.len();
            let old: &mut Visit<'_> = &mut |_, _| {};
            let old = if outline.layers.is_empty() { None } else { Some(old) };
            let Some(root) = take_layer(input, version, &mut |_, _| {}, old) else {
                return Some(outline);
            };
            outline.layers.push(Layer { root, start, end: self.bytes.len() - input.len() });
        }
        outline.is_broken = self.has_bad_sector;
        Some(outline)
    }

    /// Visits the writes of the layer at `index` in its outline, and the values that they replace.
    pub fn layer_changes(
        &self,
        outline: &Outline,
        index: usize,
        new: &mut Visit<'_>,
        old: &mut Visit<'_>,
    ) {
        let Layer { start, end, .. } = outline.layers[index];
        let input = &mut self.bytes.get(start..end).unwrap_or_default();
        take_layer(input, outline.version, new, if index > 0 { Some(old) } else { None });
    }

    /// The root of the state that it builds on.
    pub fn disk_root(&self) -> Option<B256> {
        take_header(&mut self.bytes.as_slice()).map(|(_, root)| root)
    }

    /// That root, unless geth has gone on since it wrote the journal.
    pub fn current_disk_root(&self, files: &dyn Files) -> Result<Option<B256>, Error> {
        let Some(root) = self.disk_root() else { return Ok(None) };
        let disk_id = Records(files).disk_state_id()?;
        let is_outdated = state_id(files, root)?.is_some_and(|id| id < disk_id);
        Ok(if is_outdated { None } else { Some(root) })
    }

    /// Visits the writes that lead from the state on disk to that of `head`, the oldest first.
    /// None if geth would discard the journal, or if it has no such state.
    pub fn changes(&self, disk: B256, head: B256, visit: &mut Visit<'_>) -> Option<()> {
        let outline = self.outline(disk, 0).filter(|own| own.is_current() && !own.is_broken)?;
        let last = outline.layers.iter().position(|layer| layer.root == head)?;
        (0..=last).for_each(|index| self.layer_changes(&outline, index, visit, &mut |_, _| {}));
        Some(())
    }

    /// What each key held before the first block that changed it, as far as the journal is readable.
    /// That is its value on disk, unless the write buffer has changed it too.
    pub fn old_values(&self) -> Changes {
        let mut values = Changes::new();
        let keep_first =
            &mut |key, value: &[u8]| _ = values.entry(key).or_insert_with(|| value.to_vec());
        let outline = self.disk_root().and_then(|root| self.outline(root, 0)).unwrap_or_default();
        for index in 1..outline.layers.len() {
            self.layer_changes(&outline, index, &mut |_, _| {}, keep_first);
        }
        values
    }
}

fn take_header(input: &mut &[u8]) -> Option<(u64, B256)> {
    let version = u64::decode(input).ok()?;
    Some((version, B256::decode(input).ok().filter(|root| !root.is_zero())?))
}

/// The first layer is the write buffer. Each later one is a block, and has `old` values too.
fn take_layer(
    input: &mut &[u8],
    version: u64,
    new: &mut Visit<'_>,
    mut old: Option<&mut Visit<'_>>,
) -> Option<B256> {
    let root = B256::decode(input).ok()?;
    let _number = u64::decode(input).ok()?;
    take_nodes(input, new)?;
    if version < VERSION {
        while input.first().is_some_and(|first| *first >= EMPTY_LIST_CODE) {
            take_list(input)?;
        }
        return Some(root);
    }
    // Older versions of geth keep no old nodes.
    if let Some(old) = &mut old
        && *input.first()? >= EMPTY_LIST_CODE
    {
        take_nodes(input, old)?;
    }
    let has_raw_slots = bool::decode(input).ok()?;
    take_pairs(&mut take_list(input)?, |account, value| {
        new(state_keys::flat_account(account), value)
    })?;
    take_slots(input, new)?;
    if let Some(old) = old {
        take_old_leaves(input, has_raw_slots, old)?;
    }
    Some(root)
}

/// These are by address, not by its hash.
fn take_old_leaves(input: &mut &[u8], has_raw_slots: bool, visit: &mut Visit<'_>) -> Option<()> {
    take_pairs(&mut take_list(input)?, |address: Address, value| {
        visit(state_keys::flat_account(keccak256(address)), value);
    })?;
    let accounts = &mut take_list(input)?;
    while !accounts.is_empty() {
        let fields = &mut take_list(accounts)?;
        let account = keccak256(Address::decode(fields).ok()?);
        take_pairs(fields, |slot: B256, value| {
            let slot = if has_raw_slots { keccak256(slot) } else { slot };
            visit(state_keys::flat_slot(account, slot), value);
        })?;
    }
    Some(())
}

/// `[[owner, [[path, node], …]], …]`
fn take_nodes(input: &mut &[u8], visit: &mut Visit<'_>) -> Option<()> {
    let tries = &mut take_list(input)?;
    while !tries.is_empty() {
        let fields = &mut take_list(tries)?;
        let owner = Some(B256::decode(fields).ok()?).filter(|owner| !owner.is_zero());
        let nodes = &mut take_list(fields)?;
        while !nodes.is_empty() {
            let fields = &mut take_list(nodes)?;
            let is_path =
                |path: &&[u8]| path.len() <= KEY_NIBBLES && path.iter().all(|nibble| *nibble < 16);
            let path = Nibbles::from_nibbles(take_bytes(fields).filter(is_path)?);
            visit(state_keys::node(owner, &path), take_bytes(fields)?);
        }
    }
    Some(())
}
