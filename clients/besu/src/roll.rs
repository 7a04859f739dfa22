//! How Besu rolls its one state to another block through trie logs, and whether that would work.

use std::collections::BTreeMap;

use alloy_primitives::{B256, keccak256};
use reknit_chain::Header;
use reknit_driver::Error;
use reknit_ethereum::{Entry, Patch, StateKeys};
use reknit_sweep::StateReader;
use reknit_trie::{Account, Change, EMPTY_ROOT_HASH, Item, Nibbles, ReadNode, Sink, update_trie};

use crate::bonsai::Bonsai;
use crate::files::{Family, Files};
use crate::trie_log::{self, AFTER, BEFORE};

/// Besu keeps this many logs by default, and loads no more for a query.
pub const KEPT_LOGS: u64 = 512;
/// The logs of a longer roll are only decoded, since a proof holds all their changes in memory.
const MAX_PROVED_BYTES: usize = 4 << 20;

/// A block's log, and which of its values the state takes.
#[derive(Clone, Copy)]
pub struct Step {
    pub block: B256,
    side: usize,
}

impl Step {
    pub fn back(block: B256) -> Self {
        Self { block, side: BEFORE }
    }
}

/// The steps from one block to another, in order. `None` if a header between them is lost, or they
/// are too far apart.
pub fn path(files: &Files, mut from: Header, mut to: Header) -> Result<Option<Vec<Step>>, Error> {
    let (mut back, mut forward) = (Vec::new(), Vec::new());
    while from.hash != to.hash {
        let (header, steps, side) = if from.number > to.number {
            (&mut from, &mut back, BEFORE)
        } else {
            (&mut to, &mut forward, AFTER)
        };
        steps.push(Step { block: header.hash, side });
        match files.header(header.parent)? {
            Some(parent) if steps.len() as u64 <= 8 * KEPT_LOGS => *header = parent,
            _ => return Ok(None),
        }
    }
    back.extend(forward.into_iter().rev());
    Ok(Some(back))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Roll {
    /// As far as the state is whole enough to tell.
    Works,
    /// The log of this block is lost or malformed.
    LacksLog(B256),
    /// The logs lead to another root.
    Wrong,
}

/// Judges the roll from the state of the root `from` to that of `to`.
pub fn judge(bonsai: &Bonsai, from: B256, steps: &[Step], to: B256) -> Result<Roll, Error> {
    let (mut sum, mut bytes) = (Sum::default(), 0);
    for step in steps {
        let stored = bonsai.files.get(Family::TrieLogs, step.block.as_slice())?.unwrap_or_default();
        let Some(log) = trie_log::decode(&stored, step.block) else {
            return Ok(Roll::LacksLog(step.block));
        };
        bytes += stored.len();
        if bytes <= MAX_PROVED_BYTES {
            sum.add(&log, step.side);
        }
    }
    let is_wrong = bytes <= MAX_PROVED_BYTES && sum.leads_to(bonsai, from, to)? == Some(false);
    Ok(if is_wrong { Roll::Wrong } else { Roll::Works })
}

/// Writes the state from before `block`, whose own has the root `from`. The caller proves it.
pub fn undo(bonsai: &Bonsai, from: B256, block: B256, patch: &Patch) -> Result<(), Error> {
    let stored = bonsai.files.get(Family::TrieLogs, block.as_slice())?.unwrap_or_default();
    let (log, mut sum) = (trie_log::decode(&stored, block).unwrap_or_default(), Sum::default());
    sum.add(&log, BEFORE);
    let put = |(key, value): Entry| patch.put(&key, &value);
    let read = &mut |node: &Item| read_node(bonsai, node);
    let sink = &mut |node: Item, value: &[u8]| patch.put(&StateKeys::item(bonsai, &node), value);
    for (key, leaf) in &sum.accounts {
        put(StateKeys::account(bonsai, *key, Account::decode(leaf).as_ref()))?;
        let slots = &sum.slots[key];
        slots
            .iter()
            .try_for_each(|(slot, value)| put(StateKeys::slot(bonsai, *key, *slot, value)))?;
        update(
            Item::node(sum.first_storage_root(key), Some(*key), Nibbles::new()),
            slots,
            read,
            sink,
        )?;
    }
    update(Item::root(from), &sum.accounts, read, sink)?;
    for changes in log.iter().filter(|_| bonsai.has_code_by_account()) {
        if let Some(code) = changes.code {
            put((bonsai.files.key(Family::Code, changes.key.as_slice()), code[BEFORE].to_vec()))?;
        }
    }
    Ok(())
}

fn read_node(bonsai: &Bonsai, node: &Item) -> Result<Option<Vec<u8>>, Error> {
    Ok(StateReader::item(bonsai, node)?.filter(|value| keccak256(value) == node.hash))
}

/// New values by key. An empty one is a deletion.
type LeafChanges = BTreeMap<B256, Vec<u8>>;

fn update(
    top: Item,
    changes: &LeafChanges,
    read: &mut ReadNode<'_, Error>,
    sink: &mut Sink<'_, Error>,
) -> Result<Option<B256>, Error> {
    let changes: Vec<Change<'_>> =
        changes.iter().map(|(key, value)| (Nibbles::unpack(key), &value[..])).collect();
    update_trie(top, &changes, read, sink)
}

/// The changes of several steps.
#[derive(Default)]
struct Sum {
    /// As they are before the first step, and after the last.
    first_accounts: LeafChanges,
    accounts: LeafChanges,
    slots: BTreeMap<B256, LeafChanges>,
    has_wrong_code: bool,
}

impl Sum {
    fn add(&mut self, log: &[trie_log::Changes<'_>], side: usize) {
        for changes in log {
            if let Some(account) = changes.account {
                self.first_accounts
                    .entry(changes.key)
                    .or_insert_with(|| account[1 - side].to_vec());
                self.accounts.insert(changes.key, account[side].to_vec());
                if let Some((account, code)) = Account::decode(account[side]).zip(changes.code) {
                    self.has_wrong_code |= keccak256(code[side]) != account.code_hash;
                }
            }
            let slots = changes.slots.iter().map(|(slot, change)| (*slot, change[side].to_vec()));
            self.slots.entry(changes.key).or_default().extend(slots);
        }
    }

    fn first_storage_root(&self, key: &B256) -> B256 {
        Account::decode(&self.first_accounts[key]).map_or(EMPTY_ROOT_HASH, |own| own.storage_root)
    }

    /// `None` if a node that is needed is damaged.
    fn leads_to(&self, bonsai: &Bonsai, from: B256, to: B256) -> Result<Option<bool>, Error> {
        let read = &mut |node: &Item| read_node(bonsai, node);
        let mut root_after =
            |top: Item, changes: &LeafChanges| update(top, changes, read, &mut |_, _| Ok(()));
        for (key, leaf) in &self.accounts {
            let (Some(account), Some(slots)) = (Account::decode(leaf), self.slots.get(key)) else {
                continue;
            };
            let mut gives_root = |top: B256| {
                let root = root_after(Item::node(top, Some(*key), Nibbles::new()), slots)?;
                Ok::<_, Error>(root.is_none_or(|root| root == account.storage_root))
            };
            // An account that was destroyed and made again starts with no storage.
            if !gives_root(self.first_storage_root(key))? && !gives_root(EMPTY_ROOT_HASH)? {
                return Ok(Some(false));
            }
        }
        // Besu compares each value that it replaces with the log's.
        let unchanged = root_after(Item::root(from), &self.first_accounts)?;
        let changed = root_after(Item::root(from), &self.accounts)?;
        Ok(unchanged.zip(changed).map(|roots| roots == (from, to) && !self.has_wrong_code))
    }
}
