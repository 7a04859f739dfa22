//! Proves each write in the journal from the root of its layer.
//!
//! The journal has no checksum, and geth takes any that decodes. One flipped bit in it becomes a
//! wrong state.
//!
//! A proof covers one span of the state through all layers. It needs no other entries than those in
//! the span and the nodes above its start, so that spans are proved side by side.

use std::borrow::Cow;
use std::collections::BTreeMap;

use alloy_primitives::keccak256;
use alloy_primitives::map::{B256Set, HashMap};
use reknit_chain::{state_id, state_keys};
use reknit_driver::Error;
use reknit_kv::{CancellationToken, KeyRange, Snapshot};
use reknit_sweep::{Column, Span, judge_code};
use reknit_trie::{
    Account, B256, EMPTY_ROOT_HASH, KEY_NIBBLES, Nibbles, Part, for_each_part, hash_each,
};
use serde::{Deserialize, Serialize};

use crate::files::{Files, code_of};
use crate::journal::contents::Side;
use crate::journal::index::{COLUMNS, Version, has_owner, is_of_nodes};
use crate::journal::outline::Outline;

/// The first layer and account that have a code.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct CodeUse {
    pub layer: usize,
    pub account: B256,
}

/// What the proof of one span has found.
#[derive(Default)]
pub struct Proof {
    /// The first layer with a value that its roots contradict.
    pub wrong_layer: Option<usize>,
    /// Whether a hole on disk has kept any value from being proved.
    pub has_met_hole: bool,
    /// The codes that accounts of the layers before the wrong one have, and the database lacks.
    pub damaged_codes: BTreeMap<B256, CodeUse>,
}

/// Whether the database knows the write buffer's state by another id than the journal does.
pub fn has_wrong_id(files: &dyn Files, outline: &Outline) -> Result<bool, Error> {
    let Some(buffer) = outline.layers.first() else { return Ok(false) };
    Ok(outline.id > 0 && state_id(files, buffer.root)?.is_some_and(|id| id != outline.id))
}

/// Proves the values in `span`, layer by layer, on top of the state with the root `disk`.
pub fn prove(
    files: &dyn Files,
    outline: &Outline,
    (disk, span): (B256, Span),
    cancel: &CancellationToken,
) -> Result<Proof, Error> {
    let layers = load(outline, span)?;
    let mut proof = Proof::default();
    let mut prover = Prover::new(files, disk);
    let mut judged_codes = B256Set::default();
    for (index, (entries, layer)) in layers.iter().zip(&outline.layers).enumerate() {
        if cancel.is_cancelled() {
            return Err(Error::INTERRUPTED);
        }
        if !entries.has_new_for_each_old()
            || !prover.accepts_layer(entries, layer.root)?
            || index == 0 && outline.is_current() && prover.lacks_deletion(entries, outline)?
        {
            proof.wrong_layer = Some(index);
            break;
        }
        for entry in entries.new.iter().filter(|entry| entry.column == Column::Accounts) {
            if let Some(contract) = Account::decode_slim(&entry.value).filter(Account::has_code)
                && judged_codes.insert(contract.code_hash)
                && judge_code(&code_of(files), contract.code_hash)?.is_some()
            {
                let account = B256::from_slice(&entry.key[1..]);
                proof.damaged_codes.insert(contract.code_hash, CodeUse { layer: index, account });
            }
        }
    }
    proof.has_met_hole = prover.has_met_hole;
    Ok(proof)
}

/// A node or a flat value. An empty value is a deletion.
struct Entry {
    column: Column,
    key: Vec<u8>,
    value: Vec<u8>,
    /// Of the value, if it is a node.
    hash: B256,
}

impl Entry {
    fn of(column: Column, Version { key, value, .. }: Version) -> Self {
        Self { column, key, value, hash: B256::ZERO }
    }

    fn place(&self) -> (Option<B256>, Nibbles) {
        let (owner, rest) = self.key[1..].split_at(if has_owner(self.column) { 32 } else { 0 });
        let path = if is_of_nodes(self.column) {
            Nibbles::from_nibbles(rest)
        } else {
            Nibbles::unpack(rest)
        };
        (B256::try_from(owner).ok(), path)
    }

    /// In this order, each entry shares most of its way from the root with the one before.
    fn walk_order(&self) -> (Nibbles, Option<Nibbles>, bool) {
        let is_flat = !is_of_nodes(self.column);
        match self.place() {
            (Some(owner), path) => (Nibbles::unpack(owner), Some(path), is_flat),
            (None, path) => (path, None, is_flat),
        }
    }
}

/// What one layer has for a span.
#[derive(Default)]
struct LayerEntries {
    new: Vec<Entry>,
    old: Vec<Entry>,
    /// New nodes that lead into the span, and that an earlier span proves.
    above: Vec<Entry>,
}

impl LayerEntries {
    /// The trie proves an absent value under any wrong key too. But a block has each flat key twice.
    fn has_new_for_each_old(&self) -> bool {
        let is_flat = |entry: &&Entry| !is_of_nodes(entry.column);
        let mut new = self.new.iter().filter(is_flat);
        self.old.iter().filter(is_flat).all(|old| new.any(|new| new.key == old.key))
    }
}

fn load(outline: &Outline, span: Span) -> Result<Vec<LayerEntries>, Error> {
    let mut layers: Vec<LayerEntries> = outline.layers.iter().map(|_| Default::default()).collect();
    for column in COLUMNS {
        let range = state_keys::range(column, span);
        for (layer, version) in outline.versions(Side::New, column, &range)? {
            layers[layer].new.push(Entry::of(column, version));
        }
        for (layer, version) in outline.versions(Side::Old, column, &range)? {
            layers[layer].old.push(Entry::of(column, version));
        }
    }
    for (owner, start) in [(None, span.first.account), (Some(span.first.account), span.first.slot)]
    {
        let (column, path) = (Column::of_nodes(owner), Nibbles::unpack(start));
        let range = state_keys::range(column, span);
        let keys = (0..=path.len()).map(|depth| state_keys::node(owner, &path.slice(..depth)));
        for key in keys.take_while(|key| *key < range.from) {
            for (layer, version) in outline.versions(Side::New, column, &KeyRange::only(&key))? {
                layers[layer].above.push(Entry::of(column, version));
            }
        }
    }
    for LayerEntries { new, old, above } in &mut layers {
        for entries in [&mut *new, &mut *old, above] {
            // geth keeps the last of two entries with one key.
            entries.reverse();
            entries.sort_by_cached_key(Entry::walk_order);
            entries.dedup_by(|later, kept| later.key == kept.key);
        }
        // geth records no old node for some that it rewrites.
        old.retain(|entry| !is_of_nodes(entry.column) || !entry.value.is_empty());
    }
    hash_nodes(&mut layers);
    Ok(layers)
}

fn hash_nodes(layers: &mut [LayerEntries]) {
    let lists = layers.iter_mut().flat_map(|LayerEntries { new, old, above }| [new, old, above]);
    let nodes: Vec<&mut Entry> = lists.flatten().filter(|own| is_of_nodes(own.column)).collect();
    let mut hashes = vec![B256::ZERO; nodes.len()];
    hash_each(nodes.iter().map(|node| &node.value[..]), &mut hashes);
    nodes.into_iter().zip(hashes).for_each(|(node, hash)| node.hash = hash);
}

/// What a state has at a path.
#[derive(Clone)]
enum Found {
    Node(B256),
    Leaf(Vec<u8>),
    Nothing,
    /// The way there ends at a wrong node of the journal's.
    Contradiction,
    /// It ends at a hole on disk, which the check of the state reports.
    Hole,
}

/// A node that is proved from the root.
struct Step<'a> {
    owner: Option<B256>,
    path: Nibbles,
    hash: B256,
    node: Cow<'a, [u8]>,
}

/// The state after the layers that it has accepted.
struct Prover<'a> {
    files: &'a dyn Files,
    /// The nodes that those layers have written, by key.
    nodes: HashMap<&'a [u8], &'a Entry>,
    root: B256,
    /// The last way down the account trie, and down a storage trie.
    ways: [Vec<Step<'a>>; 2],
    /// The account whose storage was entered last, with its storage root or why it has none.
    last_owner: Option<(B256, Result<B256, Found>)>,
    has_met_hole: bool,
}

impl<'a> Prover<'a> {
    fn new(files: &'a dyn Files, root: B256) -> Self {
        let (nodes, ways) = Default::default();
        Self { files, nodes, root, ways, last_owner: None, has_met_hole: false }
    }

    /// Proves a layer's old values, which become state history, then goes on to its `root` and
    /// proves its new ones.
    fn accepts_layer(&mut self, layer: &'a LayerEntries, root: B256) -> Result<bool, Error> {
        let written = || layer.new.iter().chain(&layer.above);
        let has_root_node = written().any(|entry| entry.key == [state_keys::ACCOUNT_NODE]);
        if !has_root_node && root != self.root || !self.accepts_all(&layer.old)? {
            return Ok(false);
        }
        let nodes = written().filter(|entry| is_of_nodes(entry.column));
        self.nodes.extend(nodes.map(|entry| (&entry.key[..], entry)));
        self.ways.iter_mut().for_each(Vec::clear);
        (self.root, self.last_owner) = (root, None);
        self.accepts_all(&layer.new)
    }

    /// Whether the write buffer, which it has just accepted, takes a leaf out of the trie and leaves
    /// its flat value on disk. The buffer has no old values that would show a deletion's key to be wrong.
    fn lacks_deletion(&mut self, buffer: &LayerEntries, outline: &Outline) -> Result<bool, Error> {
        let written = outline.changes_up_to(0);
        for entry in buffer.new.iter().filter(|own| is_of_nodes(own.column)) {
            let Some(node) = self.files.get(&entry.key)? else { continue };
            let (owner, path) = entry.place();
            let mut leaves: Vec<Nibbles> = Vec::new();
            let decoded = for_each_part(path, &node, |at, part| {
                if matches!(part, Part::Leaf(_)) && at.len() == KEY_NIBBLES {
                    leaves.push(at);
                }
            });
            for leaf in leaves.into_iter().filter(|_| decoded.is_ok()) {
                let hash = B256::from_slice(&leaf.pack());
                let key = match owner {
                    Some(owner) => state_keys::flat_slot(owner, hash),
                    None => state_keys::flat_account(hash),
                };
                if written.get(&key)?.is_none()
                    && matches!(self.find(owner, leaf, false)?, Found::Nothing)
                    && self.files.get(&key)?.is_some()
                {
                    return Ok(true);
                }
            }
        }
        Ok(false)
    }

    fn accepts_all(&mut self, entries: &[Entry]) -> Result<bool, Error> {
        for entry in entries {
            if !self.accepts(entry)? {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn accepts(&mut self, entry: &Entry) -> Result<bool, Error> {
        let (owner, path) = entry.place();
        Ok(match self.find(owner, path, is_of_nodes(entry.column))? {
            Found::Node(hash) => entry.hash == hash,
            Found::Hole => {
                self.has_met_hole = true;
                true
            }
            Found::Contradiction => false,
            Found::Nothing => entry.value.is_empty(),
            Found::Leaf(leaf) if owner.is_some() => leaf == entry.value,
            Found::Leaf(leaf) => Account::decode(&leaf) == Account::decode_slim(&entry.value),
        })
    }

    fn storage_root(&mut self, owner: B256) -> Result<Result<B256, Found>, Error> {
        if let Some((_, root)) = self.last_owner.as_ref().filter(|(last, _)| *last == owner) {
            return Ok(root.clone());
        }
        let root = match self.find(None, Nibbles::unpack(owner), false)? {
            Found::Leaf(leaf) => {
                Ok(Account::decode(&leaf).map_or(EMPTY_ROOT_HASH, |own| own.storage_root))
            }
            other => Err(other),
        };
        self.last_owner = Some((owner, root.clone()));
        Ok(root)
    }

    fn find(&mut self, owner: Option<B256>, path: Nibbles, is_node: bool) -> Result<Found, Error> {
        let root = match owner.map(|owner| self.storage_root(owner)).transpose()? {
            None => self.root,
            Some(Ok(root)) => root,
            Some(Err(found)) => return Ok(found),
        };
        if root == EMPTY_ROOT_HASH {
            return Ok(Found::Nothing);
        }
        let way = &mut self.ways[usize::from(owner.is_some())];
        while way.pop_if(|step| step.owner != owner || !path.starts_with(&step.path)).is_some() {}
        let mut next = if way.is_empty() { Some((Nibbles::new(), root)) } else { None };
        loop {
            if let Some((path, hash)) = next.take() {
                let key = state_keys::node(owner, &path);
                let node = match self.nodes.get(&key[..]) {
                    Some(entry) if entry.hash == hash => Cow::Borrowed(&entry.value[..]),
                    Some(_) => return Ok(Found::Contradiction),
                    None => match self.files.get(&key)? {
                        Some(node) if keccak256(&node) == hash => Cow::Owned(node),
                        _ => return Ok(Found::Hole),
                    },
                };
                way.push(Step { owner, path, hash, node });
            }
            let step = &way[way.len() - 1];
            if is_node && step.path == path {
                return Ok(Found::Node(step.hash));
            }
            let mut found = Found::Nothing;
            let decoded = for_each_part(step.path, &step.node, |at, part| match part {
                Part::Child(hash) if path.starts_with(&at) => next = Some((at, hash)),
                Part::Leaf(leaf) if at == path && !is_node => found = Found::Leaf(leaf.to_vec()),
                _ => {}
            });
            if next.is_none() {
                return Ok(if decoded.is_ok() { found } else { Found::Hole });
            }
        }
    }
}
