//! Reproducible states that are shaped like real ones.
//!
//! One account in eight is a contract. Most contracts share their code with others, a fifth
//! share their storage, most of the rest have a few slots, and three have huge tries.

use std::collections::BTreeMap;

use alloy_primitives::{B256, U256, keccak256};
use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY, TrieAccount};
use rand::{Rng, SeedableRng};
use rand_chacha::ChaCha8Rng;
use reknit_trie::{Item, Kind, Sink, TrieBuilder};
use serde::Serialize;

const SHARED_CODES: u64 = 64;
const SHARED_TRIES: u64 = 16;
/// The huge tries have one slot for this many accounts.
const HUGE_TRIES: [u64; 3] = [10, 25, 50];
/// Keys are drawn and sorted this many at a time, each lot in its own slice of the key space.
const KEYS_PER_LOT: u64 = 4096;

/// A generated state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Generated {
    /// Its root.
    pub root: B256,
    /// Its distinct trie nodes.
    pub nodes: u64,
    /// Its distinct codes.
    pub codes: u64,
}

/// Gives `sink` the state of `accounts` accounts that `seed` decides.
///
/// With `changed` above 0 it is the same state with that many accounts changed, every other one
/// in its storage too. `progress` is told how many accounts are done.
pub fn generate<E>(
    accounts: u64,
    seed: u64,
    changed: u64,
    sink: &mut Sink<'_, E>,
    progress: &mut dyn FnMut(u64),
) -> Result<Generated, E> {
    let changed = changed.min(accounts);
    Generator { accounts, seed, changed, shared: BTreeMap::new() }.run(sink, progress)
}

/// Independent streams of random numbers.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stream {
    AccountKeys,
    Account,
    OwnCode,
    SharedCode,
    OwnTrie,
    SharedTrie,
}

struct Generator {
    accounts: u64,
    seed: u64,
    changed: u64,
    /// The hashes of the shared codes and tries written so far.
    shared: BTreeMap<(Stream, u64), B256>,
}

impl Generator {
    fn run<E>(
        mut self,
        sink: &mut Sink<'_, E>,
        progress: &mut dyn FnMut(u64),
    ) -> Result<Generated, E> {
        let mut nodes = 0;
        let mut codes = 0;
        let sink = &mut |item: Item, value: &[u8]| {
            match item.kind {
                Kind::Node => nodes += 1,
                Kind::Code => codes += 1,
            }
            sink(item, value)
        };
        let mut trie = TrieBuilder::new(None);
        for (index, key) in (0..).zip(sorted_keys(self.accounts, self.rng(Stream::AccountKeys, 0)))
        {
            let account = self.account(index, key, sink)?;
            trie.add(key, &alloy_rlp::encode(account), sink)?;
            if index % KEYS_PER_LOT == 0 {
                progress(index);
            }
        }
        let root = trie.finish(sink)?;
        Ok(Generated { root, nodes, codes })
    }

    fn account<E>(
        &mut self,
        index: u64,
        key: B256,
        sink: &mut Sink<'_, E>,
    ) -> Result<TrieAccount, E> {
        let mut rng = self.rng(Stream::Account, index);
        let mut below = |bound: u64| rng.next_u64() % bound;
        let rank =
            |index: u64| u128::from(index) * u128::from(self.changed) / u128::from(self.accounts);
        let is_changed = rank(index) != rank(index + 1);
        let storage_changed = is_changed && rank(index) % 2 == 0;

        let balance = U256::from(below(1 << 60) + u64::from(is_changed));
        let mut account = TrieAccount::new(below(200), balance, EMPTY_ROOT_HASH, KECCAK_EMPTY);
        let huge = (1..).zip(HUGE_TRIES).find(|(quarter, _)| index == self.accounts / 4 * quarter);
        let mut slots = 0;
        if below(8) == 0 || huge.is_some() {
            account.code_hash = match below(100) {
                0..85 => self.shared(Stream::SharedCode, below(SHARED_CODES), key, sink)?,
                _ => code(self.rng(Stream::OwnCode, index), key, sink)?,
            };
            match (huge, below(200)) {
                (Some((_, share)), _) => slots = self.accounts / share,
                (_, 0..50) => {}
                (_, 50..90) if storage_changed => {}
                (_, 50..90) => {
                    account.storage_root =
                        self.shared(Stream::SharedTrie, below(SHARED_TRIES), key, sink)?;
                }
                (_, 90..180) => slots = 1 + below(8),
                (_, 180..199) => slots = 9 + below(52),
                _ => slots = 100 + below(900),
            }
        }
        if slots > 0 || storage_changed {
            account.storage_root = storage(
                self.rng(Stream::OwnTrie, index),
                slots.max(1),
                storage_changed,
                key,
                sink,
            )?;
        }
        Ok(account)
    }

    fn shared<E>(
        &mut self,
        stream: Stream,
        index: u64,
        owner: B256,
        sink: &mut Sink<'_, E>,
    ) -> Result<B256, E> {
        if let Some(hash) = self.shared.get(&(stream, index)) {
            return Ok(*hash);
        }
        let hash = match stream {
            Stream::SharedCode => code(self.rng(stream, index), owner, sink)?,
            _ => storage(self.rng(stream, index), 1 + 4 * index, false, owner, sink)?,
        };
        self.shared.insert((stream, index), hash);
        Ok(hash)
    }

    fn rng(&self, stream: Stream, index: u64) -> ChaCha8Rng {
        let mut seed = [0; 32];
        seed[..24].copy_from_slice(
            [self.seed, stream as u64, index].map(u64::to_le_bytes).as_flattened(),
        );
        ChaCha8Rng::from_seed(seed)
    }
}

fn code<E>(mut rng: ChaCha8Rng, owner: B256, sink: &mut Sink<'_, E>) -> Result<B256, E> {
    let mut code = vec![0; 45 + rng.next_u32() as usize % 4000];
    rng.fill_bytes(&mut code);
    let hash = keccak256(&code);
    sink(Item::code(hash, owner), &code).map(|()| hash)
}

fn storage<E>(
    mut rng: ChaCha8Rng,
    slots: u64,
    changed: bool,
    owner: B256,
    sink: &mut Sink<'_, E>,
) -> Result<B256, E> {
    let mut trie = TrieBuilder::new(Some(owner));
    for (index, key) in (0..).zip(sorted_keys(slots, ChaCha8Rng::from_rng(&mut rng))) {
        let word = U256::from_limbs([(); 4].map(|()| rng.next_u64())) >> (8 + rng.next_u32() % 240);
        let value = word + U256::from(1 + u8::from(changed && index == slots / 2));
        trie.add(key, &alloy_rlp::encode(value), sink)?;
    }
    trie.finish(sink)
}

/// Uniform keys in order, without holding them all.
fn sorted_keys(count: u64, mut rng: ChaCha8Rng) -> impl Iterator<Item = B256> {
    let position = move |index: u64| (u128::from(index) << 64) / u128::from(count);
    (0..count).step_by(KEYS_PER_LOT as usize).flat_map(move |first| {
        let end = count.min(first + KEYS_PER_LOT);
        let (low, high) = (position(first), position(end));
        let mut keys = vec![B256::ZERO; (end - first) as usize];
        for key in &mut keys {
            rng.fill_bytes(key.as_mut_slice());
            let top = low + ((u128::from(rng.next_u64()) * (high - low)) >> 64);
            key[..8].copy_from_slice(&(top as u64).to_be_bytes());
        }
        keys.sort_unstable();
        keys
    })
}
