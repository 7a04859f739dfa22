//! geth's flat state: every leaf's value under its key, apart from the trie.

use std::collections::BTreeMap;

use alloy_primitives::{B256, Bytes};
use alloy_rlp::{Decodable, RlpDecodable};
use reknit_heal::Keying;
use reknit_trie::{Account, Nibbles, packed};

use crate::Error;
use crate::rpc_state::RpcState;

const JOURNAL_KEY: &[u8] = b"SnapshotJournal";

/// A leaf's trie, by its owner, and its key.
type Place = (Option<B256>, Nibbles);

/// The flat state of the root on disk.
///
/// In the path scheme it is written together with the trie. In the hash scheme it trails the head,
/// and the changes in between are in the journal that geth wrote when it last stopped.
#[derive(Default)]
pub struct Flat {
    /// An empty value is a deletion.
    journal: BTreeMap<Place, Bytes>,
}

#[derive(RlpDecodable)]
struct AccountChange(B256, Bytes);

#[derive(RlpDecodable)]
struct StorageChange(B256, Vec<B256>, Vec<Bytes>);

impl Flat {
    pub async fn load(geth: &RpcState) -> Self {
        if geth.scheme == Keying::Path {
            return Self::default();
        }
        // Without it, fewer nodes can be rebuilt. None comes out wrong, since each is hashed.
        let journal = geth.get([JOURNAL_KEY.to_vec()]).await.inspect_err(|error| {
            tracing::warn!(
                "geth's snapshot journal cannot be read, so rebuilds go without: {error}"
            );
        });
        let journal = journal.ok().and_then(|mut values| values.pop()?).unwrap_or_default();
        Self { journal: decode_journal(&journal, geth.root).unwrap_or_default() }
    }

    /// The keys below `path` that the journal names.
    pub fn known_keys(&self, owner: Option<B256>, path: Nibbles) -> impl Iterator<Item = Nibbles> {
        let places = self.journal.range((owner, path)..).map(|(place, _)| *place);
        places
            .take_while(move |(of, key)| *of == owner && key.starts_with(&path))
            .map(|(_, key)| key)
    }

    /// The leaves that exist among `keys`, with their values as the trie holds them.
    pub async fn leaves(
        &self,
        geth: &RpcState,
        owner: Option<B256>,
        keys: &[Nibbles],
    ) -> Result<Vec<(Nibbles, Vec<u8>)>, Error> {
        let flat_key = |key| match owner {
            None => [b"a", packed(key).as_slice()].concat(),
            Some(owner) => [b"o", owner.as_slice(), packed(key).as_slice()].concat(),
        };
        let stored = geth.get(keys.iter().map(flat_key).collect::<Vec<_>>()).await?;
        let leaves = keys.iter().zip(stored).filter_map(|(key, stored)| {
            let value = self.journal.get(&(owner, *key)).cloned().or(stored)?;
            let value = match owner {
                Some(_) => value.to_vec(),
                None => Account::decode_slim(&value)?.encode(),
            };
            (!value.is_empty()).then_some((*key, value))
        });
        Ok(leaves.collect())
    }
}

/// The changes of the journal's layers, oldest first, up to that of `root`.
fn decode_journal(mut journal: &[u8], root: B256) -> alloy_rlp::Result<BTreeMap<Place, Bytes>> {
    let journal = &mut journal;
    let version = u64::decode(journal)?;
    let mut reached = B256::decode(journal)?;
    let mut changes = BTreeMap::new();
    while reached != root && !journal.is_empty() {
        reached = B256::decode(journal)?;
        if version == 0 {
            let _destroyed_accounts = alloy_rlp::Header::decode_bytes(journal, true)?;
        }
        for AccountChange(account, value) in Vec::decode(journal)? {
            changes.insert((None, Nibbles::unpack(account)), value);
        }
        for StorageChange(account, slots, values) in Vec::decode(journal)? {
            let places = slots.iter().map(|slot| (Some(account), Nibbles::unpack(slot)));
            changes.extend(places.zip(values));
        }
    }
    Ok(changes)
}
