//! States held in memory, and a plain recursive walk to judge the healer by.

use std::collections::BTreeMap;
use std::convert::Infallible;

use alloy_primitives::{U256, keccak256};
use alloy_rlp::Decodable;
use alloy_trie::nodes::{RlpNode, TrieNode};
use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY, TrieAccount};

use reknit_trie::TrieBuilder;

use super::TestStore;
use crate::{B256, Item, Kind, Nibbles, NodeStore};

#[derive(Debug, Clone, Default)]
pub struct Account {
    pub balance: u64,
    pub code: Vec<u8>,
    /// By trie key.
    pub storage: BTreeMap<B256, u64>,
}

#[derive(Debug, Clone)]
pub struct State {
    pub root: B256,
    /// Every node and code at every place, in path order.
    pub items: Vec<(Item, Vec<u8>)>,
}

impl State {
    /// `accounts` are by trie key.
    pub fn of(accounts: &BTreeMap<B256, Account>) -> Self {
        let mut items = Vec::new();
        let sink = &mut |item, value: &[u8]| {
            items.push((item, value.to_vec()));
            Ok::<(), Infallible>(())
        };
        let mut trie = TrieBuilder::new(None);
        for (&key, account) in accounts {
            let mut storage = TrieBuilder::new(Some(key));
            for (slot, value) in &account.storage {
                storage.add(*slot, &alloy_rlp::encode(value), sink).unwrap();
            }
            let storage_root = storage.finish(sink).unwrap();
            let code_hash = keccak256(&account.code);
            if code_hash != KECCAK_EMPTY {
                sink(Item::code(code_hash, key), &account.code).unwrap();
            }
            let leaf = TrieAccount::new(0, U256::from(account.balance), storage_root, code_hash);
            trie.add(key, &alloy_rlp::encode(leaf), sink).unwrap();
        }
        Self::sorted(trie.finish(sink).unwrap(), items)
    }

    /// What `dev generate` stores. A shared trie or code is listed at one of its places only.
    pub fn generated(accounts: u64, seed: u64, changed: u64) -> Self {
        let mut items = Vec::new();
        let sink = &mut |item, value: &[u8]| {
            items.push((item, value.to_vec()));
            Ok::<(), Infallible>(())
        };
        let Ok(generated) = reknit_state::generate(accounts, seed, changed, sink, &mut drop);
        Self::sorted(generated.root, items)
    }

    fn sorted(root: B256, mut items: Vec<(Item, Vec<u8>)>) -> Self {
        items.sort_by(|a, b| a.0.cmp_place(&b.0));
        Self { root, items }
    }

    pub fn write_to(&self, store: &TestStore) {
        self.items.iter().for_each(|(item, value)| store.tamper(item, Some(value.clone())));
    }

    /// `top` and all below it.
    pub fn below<'a>(&'a self, top: &'a Item) -> impl Iterator<Item = &'a Item> {
        let first = self.items.partition_point(|(item, _)| item.cmp_place(top).is_lt());
        self.items[first..].iter().map(|(item, _)| item).take_while(|item| top.covers(item))
    }

    pub fn has(&self, item: &Item) -> bool {
        self.below(item).next() == Some(item)
    }

    pub fn count(&self, kind: Kind) -> usize {
        self.items.iter().filter(|(item, _)| item.kind == kind).count()
    }
}

/// The missing and corrupt items that can be reached from `root`. It shares no code with the
/// healer's walk: it recurses, remembers nothing, and decodes with alloy.
pub fn holes(store: &dyn NodeStore, root: B256) -> Vec<Item> {
    let mut holes = Vec::new();
    visit(store, Item::root(root), &mut holes);
    holes
}

fn visit(store: &dyn NodeStore, item: Item, holes: &mut Vec<Item>) {
    if [EMPTY_ROOT_HASH, KECCAK_EMPTY].contains(&item.hash) && item.path.is_empty() {
        return;
    }
    let Some(value) = store.read(&item).unwrap().filter(|value| keccak256(value) == item.hash)
    else {
        return holes.push(item);
    };
    if item.kind == Kind::Code {
        return;
    }
    let mut child = |node: &RlpNode, key: Nibbles| {
        if let Some(hash) = node.as_hash() {
            visit(store, Item::node(hash, item.owner, item.path.join(&key)), holes);
        }
    };
    match TrieNode::decode(&mut &value[..]).unwrap() {
        TrieNode::Branch(branch) => {
            for (nibble, node) in branch.as_ref().children() {
                node.inspect(|node| child(node, Nibbles::from_nibbles([nibble])));
            }
        }
        TrieNode::Extension(extension) => child(&extension.child, extension.key),
        TrieNode::Leaf(leaf) if item.owner.is_none() => {
            let owner = B256::from_slice(&item.path.join(&leaf.key).pack());
            let account = TrieAccount::decode(&mut &leaf.value[..]).unwrap();
            visit(store, Item::code(account.code_hash, owner), holes);
            visit(store, Item::node(account.storage_root, Some(owner), Nibbles::new()), holes);
        }
        TrieNode::Leaf(_) | TrieNode::EmptyRoot => {}
    }
}
