//! The pieces that geth's journals share. Each `take` consumes the front of its input.

use alloy_rlp::{Decodable, Header};
use reknit_sweep::keys;
use reknit_trie::B256;

/// Takes a key of the database, and its new value.
pub type Visit<'a> = dyn FnMut(Vec<u8>, &[u8]) + 'a;

pub fn take_list<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    Header::decode_bytes(input, true).ok()
}

pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    Header::decode_bytes(input, false).ok()
}

/// `[key, …], [value, …]`
pub fn take_pairs<K: Decodable>(input: &mut &[u8], mut visit: impl FnMut(K, &[u8])) -> Option<()> {
    let names = &mut take_list(input)?;
    let values = &mut take_list(input)?;
    while !names.is_empty() {
        visit(K::decode(names).ok()?, take_bytes(values)?);
    }
    Some(())
}

/// `[[account, [slot, …], [value, …]], …]`
pub fn take_slots(input: &mut &[u8], visit: &mut Visit<'_>) -> Option<()> {
    let accounts = &mut take_list(input)?;
    while !accounts.is_empty() {
        let fields = &mut take_list(accounts)?;
        let account = B256::decode(fields).ok()?;
        take_pairs(fields, |slot, value| visit(keys::flat_slot(account, slot), value))?;
    }
    Some(())
}
