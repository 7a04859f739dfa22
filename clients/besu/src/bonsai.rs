//! Bonsai's trie, flat state and code, in the keys that every client shares.

use alloy_primitives::keccak256;
use alloy_rlp::Encodable;
use reknit_driver::Error;
use reknit_ethereum::{Entry as Write, StateKeys};
use reknit_kv::{Cursor, Entry, KeyRange, StoreError};
use reknit_sweep::{Column, Scheme, Span, StateReader, node_key};
use reknit_trie::{Account, B256, Item, Kind};

use crate::files::{Family, Files};

/// Enough that no core idles for long at the end.
const SWEEP_TASKS: u64 = 64;
const MIN_TASK_BYTES: u64 = 256 << 10;
/// About a second of work.
const MAX_TASK_BYTES: u64 = 256 << 20;
const HASH_LENGTH: usize = 32;
/// Besu decides by its first code alone. More are asked here, so that a wrong one does not decide.
const SAMPLED_CODES: usize = 64;

#[derive(Clone)]
pub struct Bonsai {
    pub files: Files,
    is_code_by_account: bool,
}

impl Bonsai {
    pub fn open(files: &Files) -> Result<Self, Error> {
        let (mut seen, mut is_by_hash) = (0, false);
        files.scan(Family::Code, &KeyRange::ALL, &mut |key, code| {
            (seen, is_by_hash) = (seen + 1, keccak256(code) == key);
            seen < SAMPLED_CODES && !is_by_hash
        })?;
        Ok(Self { files: files.clone(), is_code_by_account: seen > 0 && !is_by_hash })
    }

    /// The same state in other files, such as these with a patch.
    pub fn in_files(&self, files: Files) -> Self {
        Self { files, ..*self }
    }

    /// The database's keys for a range of a column.
    pub fn range(&self, column: Column, keys: &KeyRange) -> KeyRange {
        let mut keys = keys.clone();
        // A path has only nibbles.
        if column == Column::AccountNodes && (keys.to.is_empty() || keys.to[0] > 0x0f) {
            keys.to = vec![0x10];
        }
        self.files.range(family_of(column), &keys)
    }

    /// The ranges of which a whole sweep reads every block.
    pub fn swept_ranges(&self) -> Vec<KeyRange> {
        let mut families = vec![Family::Trie, Family::Accounts, Family::Slots];
        if !self.is_code_by_account {
            families.push(Family::Code);
        }
        families.into_iter().map(|family| self.files.range(family, &KeyRange::ALL)).collect()
    }

    pub fn size(&self, column: Column, keys: &KeyRange) -> u64 {
        let KeyRange { from, to } = self.range(column, keys);
        self.files.database.approximate_size(&from, &to)
    }

    pub fn size_of_span(&self, columns: &[Column], span: Span) -> u64 {
        columns.iter().map(|column| self.size(*column, &span.keys_in(*column))).sum()
    }

    /// Parts of `span` of about equal size in `columns`, each with that size.
    pub fn cut(&self, span: Span, columns: &[Column]) -> Vec<(Span, u64)> {
        let size = |span| self.size_of_span(columns, span);
        span.split((size(span) / SWEEP_TASKS).clamp(MIN_TASK_BYTES, MAX_TASK_BYTES), size)
    }
}

fn family_of(column: Column) -> Family {
    match column {
        Column::AccountNodes | Column::StorageNodes => Family::Trie,
        Column::Accounts => Family::Accounts,
        Column::Slots => Family::Slots,
        Column::Codes => Family::Code,
    }
}

/// Both kinds of nodes and the notes share a family. No hash of an address is all nibbles.
#[inline]
pub fn is_in_column(column: Column, key: &[u8]) -> bool {
    let is_path = || key.iter().all(|byte| *byte < 16);
    match column {
        Column::AccountNodes => is_path(),
        Column::StorageNodes => key.len() >= HASH_LENGTH && !is_path(),
        _ => true,
    }
}

/// Replaces `leaf` with a stored slot as the trie has it. Besu pads it with zeros, and has no RLP.
#[inline]
pub fn slot_as_leaf(stored: &[u8], leaf: &mut Vec<u8>) {
    leaf.clear();
    // Besu cannot read a longer value, so its zeros must count.
    let zeros = if stored.len() > HASH_LENGTH {
        0
    } else {
        stored.iter().take_while(|byte| **byte == 0).count()
    };
    if zeros < stored.len() {
        stored[zeros..].encode(leaf);
    }
}

struct ColumnCursor<'a> {
    cursor: reknit_lsm::Cursor<'a>,
    column: Column,
    leaf: Vec<u8>,
}

impl Cursor for ColumnCursor<'_> {
    fn next(&mut self) -> Result<Option<Entry<'_>>, StoreError> {
        let column = self.column;
        let Some((key, value)) = self.cursor.next_where(|key| is_in_column(column, &key[1..]))?
        else {
            return Ok(None);
        };
        if column != Column::Slots {
            return Ok(Some((&key[1..], value)));
        }
        slot_as_leaf(value, &mut self.leaf);
        Ok(Some((&key[1..], &self.leaf)))
    }
}

impl StateReader for Bonsai {
    fn scheme(&self) -> Scheme {
        Scheme::Path
    }

    fn item(&self, item: &Item) -> Result<Option<Vec<u8>>, StoreError> {
        Ok(self.files.database.get(&StateKeys::item(self, item))?)
    }

    fn cursor<'a>(&'a self, column: Column, range: &KeyRange) -> Box<dyn Cursor + 'a> {
        let KeyRange { from, mut to } = self.range(column, range);
        if column == Column::Codes && self.is_code_by_account {
            to.clone_from(&from);
        }
        Box::new(ColumnCursor {
            cursor: self.files.database.cursor(&from, &to),
            column,
            leaf: Vec::new(),
        })
    }

    fn has_code_by_account(&self) -> bool {
        self.is_code_by_account
    }

    fn decode_account<'v>(&self, stored: &'v [u8]) -> Option<Account<'v>> {
        Account::decode(stored)
    }
}

impl StateKeys for Bonsai {
    fn item(&self, item: &Item) -> Vec<u8> {
        match (item.kind, item.owner) {
            (Kind::Node, owner) => self.files.key(Family::Trie, &node_key(owner, &item.path)),
            (Kind::Code, Some(owner)) if self.is_code_by_account => {
                self.files.key(Family::Code, owner.as_slice())
            }
            (Kind::Code, _) => self.files.key(Family::Code, item.hash.as_slice()),
        }
    }

    fn account(&self, key: B256, account: Option<&Account<'_>>) -> Write {
        (
            self.files.key(Family::Accounts, key.as_slice()),
            account.map(Account::encode).unwrap_or_default(),
        )
    }

    fn slot(&self, account: B256, slot: B256, mut value: &[u8]) -> Write {
        let word = alloy_rlp::Header::decode_bytes(&mut value, false).ok();
        let padded = word.filter(|word| word.len() <= HASH_LENGTH).map(B256::left_padding_from);
        (
            self.files.key(Family::Slots, &[account, slot].concat()),
            padded.map(|own| own.to_vec()).unwrap_or_default(),
        )
    }
}
