//! The one pass over a journal, which finds its layers and indexes their entries.

use alloy_primitives::{Address, keccak256};
use reknit_driver::Error;
use reknit_sweep::Column;
use reknit_trie::{B256, KEY_NIBBLES};

use super::index::{Entry, Index, IndexBuilder};
use super::source::Source;
use super::stream::{Stop, Stream};

/// geth has written this version since v1.15. Of earlier ones only the trie nodes are read.
pub const VERSION: u64 = 3;
/// More layers, tries and entries than the largest journal can really have. Tiny ones would
/// otherwise take several times their size in memory.
const MAX_ENTRIES: usize = 1 << 26;

#[derive(Debug, Clone, Copy)]
pub struct Layer {
    pub root: B256,
    /// Where it ends in the journal.
    pub end: u32,
}

/// The indexes may also have entries of a broken layer, after the end of the last whole one.
#[derive(Default)]
pub struct Scanned {
    /// The write buffer and then each block, as far as they are whole.
    pub layers: Vec<Layer>,
    /// Whether something unreadable follows them.
    pub is_broken: bool,
    /// What the layers write.
    pub new: Index,
    /// The values that the blocks replace.
    pub old: Index,
}

pub fn scan(source: &Source) -> Result<Scanned, Error> {
    let (stream, (layers, new, old)) = (Stream::new(source), Default::default());
    let mut scanner = Scanner { stream, end: source.size(), layers, new, old };
    let is_broken = match scanner.take_all() {
        Ok(()) => false,
        Err(Stop::Broken) => true,
        Err(Stop::Failed(error)) => return Err(error),
    };
    let Scanner { layers, new, old, .. } = scanner;
    let (new, old) = (new.finish(), old.finish());
    if new.has_crowded_key() || old.has_crowded_key() {
        return Ok(Scanned { is_broken: true, ..Scanned::default() });
    }
    Ok(Scanned { layers, is_broken, new, old })
}

struct Scanner<'a> {
    stream: Stream<'a>,
    end: u32,
    layers: Vec<Layer>,
    new: IndexBuilder,
    old: IndexBuilder,
}

/// Which of a key's two values in a layer.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Side {
    #[default]
    New,
    Old,
}

/// How the keys of a map of flat values are written.
#[derive(Clone, Copy, PartialEq, Eq)]
enum KeyForm {
    Hash,
    Address,
    RawSlot,
}

impl Scanner<'_> {
    fn take_all(&mut self) -> Result<(), Stop> {
        let version = self.stream.scalar(self.end)?;
        let _disk_root: B256 = self.stream.scalar(self.end)?;
        while self.has_more(self.end)? {
            let root = self.take_layer(version)?;
            self.layers.push(Layer { root, end: self.stream.position() });
        }
        Ok(())
    }

    /// The first layer is the write buffer. Each later one is a block, and has old values too.
    fn take_layer(&mut self, version: u64) -> Result<B256, Stop> {
        let (end, is_block) = (self.end, !self.layers.is_empty());
        let root = self.stream.scalar(end)?;
        let _number: u64 = self.stream.scalar(end)?;
        self.take_nodes(Side::New)?;
        if version < VERSION {
            while self.stream.is_at_list(end)? {
                let list_end = self.stream.list(end)?;
                self.stream.skip_to(list_end)?;
            }
            return Ok(root);
        }
        // Older versions of geth keep no old nodes.
        if is_block && self.stream.is_at_list(end)? {
            self.take_nodes(Side::Old)?;
        }
        let has_raw_slots = self.stream.scalar(end)?;
        self.take_leaves(Side::New, KeyForm::Hash, KeyForm::Hash)?;
        if is_block {
            let slots = if has_raw_slots { KeyForm::RawSlot } else { KeyForm::Hash };
            self.take_leaves(Side::Old, KeyForm::Address, slots)?;
        }
        Ok(root)
    }

    /// `[[owner, [[path, node], …]], …]`
    fn take_nodes(&mut self, side: Side) -> Result<(), Stop> {
        let tries_end = self.stream.list(self.end)?;
        while self.has_more(tries_end)? {
            let trie_end = self.stream.list(tries_end)?;
            let (column, owner) = match self.stream.scalar(trie_end)? {
                B256::ZERO => (Column::AccountNodes, 0),
                account => (Column::StorageNodes, self.index(side).owner(account)),
            };
            let nodes_end = self.stream.list(trie_end)?;
            while self.has_more(nodes_end)? {
                let node_end = self.stream.list(nodes_end)?;
                let (key_at, path) = self.stream.short_string(KEY_NIBBLES as u32, node_end)?;
                if path.iter().any(|nibble| *nibble >= 16) {
                    return Err(Stop::Broken);
                }
                let mut entry = Entry::of_node(owner, key_at, path);
                entry.set_value(self.stream.string(node_end)?);
                self.index(side).entries(column).push(entry);
                self.expect_end(node_end)?;
            }
            self.expect_end(trie_end)?;
        }
        Ok(())
    }

    /// `[[account, …], [value, …]], [[account, [slot, …], [value, …]], …]`
    fn take_leaves(&mut self, side: Side, accounts: KeyForm, slots: KeyForm) -> Result<(), Stop> {
        let accounts_end = self.stream.list(self.end)?;
        self.take_map(side, (Column::Accounts, 0), accounts, accounts_end)?;
        let storages_end = self.stream.list(self.end)?;
        while self.has_more(storages_end)? {
            let storage_end = self.stream.list(storages_end)?;
            let account = if accounts == KeyForm::Address {
                keccak256(self.stream.scalar::<Address>(storage_end)?)
            } else {
                self.stream.scalar(storage_end)?
            };
            let owner = self.index(side).owner(account);
            self.take_map(side, (Column::Slots, owner), slots, storage_end)?;
        }
        Ok(())
    }

    /// `[key, …], [value, …]`, up to `end`.
    fn take_map(
        &mut self,
        side: Side,
        (column, owner): (Column, u32),
        form: KeyForm,
        end: u32,
    ) -> Result<(), Stop> {
        let key_length = if form == KeyForm::Address { 20 } else { 32 };
        let first = self.index(side).entries(column).len();
        let keys_end = self.stream.list(end)?;
        while self.has_more(keys_end)? {
            let (key_at, key) = self.stream.short_string(key_length, keys_end)?;
            if key.len() != key_length as usize {
                return Err(Stop::Broken);
            }
            let entry = Entry::of_leaf(owner, key_at, key, form != KeyForm::Hash);
            self.index(side).entries(column).push(entry);
        }
        let values_end = self.stream.list(end)?;
        for position in first..self.index(side).entries(column).len() {
            let value = self.stream.string(values_end)?;
            self.index(side).entries(column)[position].set_value(value);
        }
        self.stream.skip_to(values_end)?;
        self.expect_end(end)
    }

    /// geth refuses a record with more fields than it knows, and with that the whole journal.
    fn expect_end(&self, end: u32) -> Result<(), Stop> {
        if self.stream.position() == end { Ok(()) } else { Err(Stop::Broken) }
    }

    fn has_more(&self, end: u32) -> Result<bool, Stop> {
        if self.layers.len() + self.new.count() + self.old.count() > MAX_ENTRIES {
            return Err(Stop::Broken);
        }
        Ok(self.stream.position() < end)
    }

    fn index(&mut self, side: Side) -> &mut IndexBuilder {
        match side {
            Side::New => &mut self.new,
            Side::Old => &mut self.old,
        }
    }
}
