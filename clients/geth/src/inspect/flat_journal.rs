//! The hash scheme's `SnapshotJournal`: what the newest blocks changed in the flat state.
//!
//! The flat state on disk trails the head, and geth has usually dropped the trie of its root. With
//! these changes over it, it can be compared with the head's trie.

use alloy_rlp::Decodable;
use reknit_chain::rlp::{take_bytes, take_list, take_slots};
use reknit_chain::state_keys;
use reknit_kv::Changes;
use reknit_trie::B256;

/// Its layers begin with a list of destroyed accounts, which geth takes only if it is empty.
const FIRST_VERSION: u64 = 0;
const NEWEST_VERSION: u64 = 1;

/// The changes that lead from the flat state of `from` to that of `to`, if the journal has them.
pub fn changes(mut journal: &[u8], from: B256, to: B256) -> Option<Changes> {
    let input = &mut journal;
    let version = u64::decode(input).ok().filter(|version| *version <= NEWEST_VERSION)?;
    let mut root = B256::decode(input).ok().filter(|root| *root == from)?;
    let mut changes = Changes::new();
    while root != to {
        root = B256::decode(input).ok()?;
        if version == FIRST_VERSION {
            take_list(input).filter(|destroyed| destroyed.is_empty())?;
        }
        let accounts = &mut take_list(input)?;
        while !accounts.is_empty() {
            let fields = &mut take_list(accounts)?;
            let account = B256::decode(fields).ok()?;
            changes.insert(state_keys::flat_account(account), take_bytes(fields)?.to_vec());
        }
        take_slots(input, &mut |key, value| _ = changes.insert(key, value.to_vec()))?;
    }
    Some(changes)
}
