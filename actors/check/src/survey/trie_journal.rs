//! The path scheme's journal: the states after the one on disk, which geth saves when it stops.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::path::PathBuf;

use alloy_primitives::{Address, keccak256};
use alloy_rlp::{Decodable, EMPTY_LIST_CODE};
use reknit_sweep::{Changes, keys};
use reknit_trie::{B256, KEY_NIBBLES, Nibbles};

use super::records::Records;
use super::rlp::{Visit, take_bytes, take_list, take_pairs, take_slots};
use crate::error::Error;
use crate::files::Files;
use crate::locate;

/// geth discards a journal of any other version. It has written this one since v1.15.
const VERSION: u64 = 3;
/// A write buffer has at most 256 MiB, and 128 blocks of mainnet about as much.
const MAX_BYTES: u64 = 2 << 30;

pub const FILE: &str = "merkle.journal";
pub const KEY: &[u8] = b"TrieJournal";

pub struct TrieJournal(pub Vec<u8>);

/// What a journal holds, without its changes.
#[derive(Debug, Clone, Default)]
pub struct Outline {
    /// The id of the write buffer's state.
    pub id: u64,
    /// The write buffer and then each block. It is empty if their format is not known here.
    pub layers: Vec<Layer>,
}

#[derive(Debug, Clone, Copy)]
pub struct Layer {
    pub root: B256,
    /// Where it lies in the journal.
    pub start: usize,
    pub end: usize,
}

impl TrieJournal {
    pub fn path(files: &dyn Files) -> PathBuf {
        locate::journal_folder(files.folder()).join(FILE)
    }

    /// From its own file, or as before v1.16 from the database. It is empty if there is none.
    pub fn read(files: &dyn Files) -> Result<Self, Error> {
        let path = Self::path(files);
        let mut bytes = Vec::new();
        match File::open(&path).and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Self(bytes)),
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Ok(Self(files.get(KEY)?.unwrap_or_default()))
            }
            Err(error) => Err(Error::io(path)(error)),
        }
    }

    /// None if geth would discard it, on top of the state `disk` with the id `disk_id`.
    pub fn outline(&self, disk: B256, disk_id: u64) -> Option<Outline> {
        let input = &mut self.0.as_slice();
        let version = u64::decode(input).ok()?;
        B256::decode(input).ok().filter(|root| *root == disk)?;
        let buffer = &mut { *input };
        B256::decode(buffer).ok()?;
        let id = u64::decode(buffer).ok().filter(|id| *id >= disk_id)?;
        let mut outline = Outline { id, layers: Vec::new() };
        if self.0.len() as u64 == MAX_BYTES {
            return Some(outline);
        }
        while !input.is_empty() {
            let start = self.0.len() - input.len();
            if version != VERSION {
                if input[0] < EMPTY_LIST_CODE { take_bytes(input) } else { take_list(input) }?;
                continue;
            }
            let old: &mut Visit<'_> = &mut |_, _| {};
            let old = Some(old).filter(|_| !outline.layers.is_empty());
            let root = take_layer(input, &mut |_, _| {}, old)?;
            outline.layers.push(Layer { root, start, end: self.0.len() - input.len() });
        }
        Some(outline)
    }

    /// Visits the writes of the layer at `index` in its outline.
    pub fn layer_changes(&self, outline: &Outline, index: usize, visit: &mut Visit<'_>) {
        let Layer { start, end, .. } = outline.layers[index];
        let old: &mut Visit<'_> = &mut |_, _| {};
        let input = &mut self.0.get(start..end).unwrap_or_default();
        take_layer(input, visit, Some(old).filter(|_| index > 0));
    }

    /// The root of the state that it builds on.
    pub fn disk_root(&self) -> Option<B256> {
        take_header(&mut self.0.as_slice())
    }

    /// That root, unless geth has gone on since it wrote the journal.
    pub fn current_disk_root(&self, files: &dyn Files) -> Result<Option<B256>, Error> {
        let Some(root) = self.disk_root() else { return Ok(None) };
        let records = Records(files);
        let disk_id = records.disk_state_id()?;
        Ok(records.state_id(root)?.is_none_or(|id| id == disk_id).then_some(root))
    }

    /// Visits the writes that lead from the state on disk to that of `head`, the oldest first.
    /// None if geth would discard the journal, or if it has no such state.
    pub fn changes(&self, disk: B256, head: B256, visit: &mut Visit<'_>) -> Option<()> {
        let input = &mut self.0.as_slice();
        take_header(input).filter(|root| *root == disk)?;
        let mut has_reached_head = take_layer(input, visit, None)? == head;
        while !input.is_empty() {
            let visit: &mut Visit<'_> = if has_reached_head { &mut |_, _| {} } else { visit };
            has_reached_head |= take_layer(input, visit, Some(&mut |_, _| {}))? == head;
        }
        has_reached_head.then_some(())
    }

    /// What each key held before the first block that changed it, as far as the journal is readable.
    /// That is its value on disk, unless the write buffer has changed it too.
    pub fn old_values(&self) -> Changes {
        let mut values = Changes::new();
        let keep_first =
            &mut |key, value: &[u8]| _ = values.entry(key).or_insert_with(|| value.to_vec());
        let input = &mut self.0.as_slice();
        if take_header(input).is_some() && take_layer(input, &mut |_, _| {}, None).is_some() {
            while take_layer(input, &mut |_, _| {}, Some(keep_first)).is_some() {}
        }
        values
    }
}

fn take_header(input: &mut &[u8]) -> Option<B256> {
    u64::decode(input).ok().filter(|version| *version == VERSION)?;
    B256::decode(input).ok()
}

/// The first layer is the write buffer. Each later one is a block, and has `old` values too.
fn take_layer(
    input: &mut &[u8],
    new: &mut Visit<'_>,
    mut old: Option<&mut Visit<'_>>,
) -> Option<B256> {
    let root = B256::decode(input).ok()?;
    let _number = u64::decode(input).ok()?;
    take_nodes(input, new)?;
    // Older versions of geth keep no old nodes.
    if let Some(old) = &mut old
        && *input.first()? >= EMPTY_LIST_CODE
    {
        take_nodes(input, old)?;
    }
    let has_raw_slots = bool::decode(input).ok()?;
    take_pairs(&mut take_list(input)?, |account, value| new(keys::flat_account(account), value))?;
    take_slots(input, new)?;
    if let Some(old) = old {
        take_old_leaves(input, has_raw_slots, old)?;
    }
    Some(root)
}

/// These are by address, not by its hash.
fn take_old_leaves(input: &mut &[u8], has_raw_slots: bool, visit: &mut Visit<'_>) -> Option<()> {
    take_pairs(&mut take_list(input)?, |address: Address, value| {
        visit(keys::flat_account(keccak256(address)), value);
    })?;
    let accounts = &mut take_list(input)?;
    while !accounts.is_empty() {
        let fields = &mut take_list(accounts)?;
        let account = keccak256(Address::decode(fields).ok()?);
        take_pairs(fields, |slot: B256, value| {
            let slot = if has_raw_slots { keccak256(slot) } else { slot };
            visit(keys::flat_slot(account, slot), value);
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
            visit(keys::node(owner, &path), take_bytes(fields)?);
        }
    }
    Some(())
}
