//! Takes RLP apart without copying it or knowing its types, since forks add fields.
//!
//! Each `take` consumes the front of its input, and gives `None` if that is malformed.

use alloy_primitives::B256;
use alloy_rlp::{Decodable, Header};

use crate::state_keys;

/// Items in one list: far more than any block has transactions, or any receipt logs. Without a
/// limit, as in `Header::decode_raw`, a list of single bytes decodes to forty times its size.
const MAX_ITEMS: usize = 1 << 20;

/// A string or a list.
#[derive(Debug, Clone, Copy)]
pub struct Item<'a> {
    /// The item with its header.
    pub encoded: &'a [u8],
    /// The item without its header.
    pub payload: &'a [u8],
    /// Whether it is a list.
    pub is_list: bool,
}

impl<'a> Item<'a> {
    /// The first item of `input`, which it consumes.
    #[inline(always)]
    pub fn take(input: &mut &'a [u8]) -> Option<Self> {
        let start = *input;
        let header = Header::decode(input).ok()?;
        let payload = input.split_off(..header.payload_length)?;
        Some(Self { encoded: &start[..start.len() - input.len()], payload, is_list: header.list })
    }

    /// The one item that `input` consists of.
    #[inline]
    pub fn whole(mut input: &'a [u8]) -> Option<Self> {
        let item = Self::take(&mut input)?;
        if input.is_empty() { Some(item) } else { None }
    }

    /// The items of a list.
    pub fn items(self) -> Option<Vec<Self>> {
        let mut rest = self.list_payload()?;
        let mut items = Vec::new();
        while !rest.is_empty() {
            if items.len() == MAX_ITEMS {
                return None;
            }
            items.push(Self::take(&mut rest)?);
        }
        Some(items)
    }

    /// The items of a list that has exactly `N`.
    #[inline]
    pub fn fields<const N: usize>(self) -> Option<[Self; N]> {
        let mut rest = self.list_payload()?;
        let mut fields = [self; N];
        for field in &mut fields {
            *field = Self::take(&mut rest)?;
        }
        if rest.is_empty() { Some(fields) } else { None }
    }

    /// The payload, if this is a list.
    pub fn list_payload(self) -> Option<&'a [u8]> {
        if self.is_list { Some(self.payload) } else { None }
    }
}

/// Appends the list of these encoded items.
pub fn write_list(items: &[&[u8]], out: &mut Vec<u8>) {
    Header { list: true, payload_length: items.iter().map(|item| item.len()).sum() }.encode(out);
    items.iter().for_each(|item| out.extend_from_slice(item));
}

/// A callback for a key of the database and its new value.
pub type Visit<'a> = dyn FnMut(Vec<u8>, &[u8]) + 'a;

/// Takes a list, and gives its payload.
pub fn take_list<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    Header::decode_bytes(input, true).ok()
}

/// Takes a string, and gives its payload.
pub fn take_bytes<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    Header::decode_bytes(input, false).ok()
}

/// Takes a map as geth's journals write it: `[key, …], [value, …]`.
fn take_pairs<K: Decodable>(input: &mut &[u8], mut visit: impl FnMut(K, &[u8])) -> Option<()> {
    let keys = &mut take_list(input)?;
    let values = &mut take_list(input)?;
    while !keys.is_empty() {
        visit(K::decode(keys).ok()?, take_bytes(values)?);
    }
    Some(())
}

/// Takes the flat slots of a journal's layer: `[[account, [slot, …], [value, …]], …]`.
pub fn take_slots(input: &mut &[u8], visit: &mut Visit<'_>) -> Option<()> {
    let accounts = &mut take_list(input)?;
    while !accounts.is_empty() {
        let fields = &mut take_list(accounts)?;
        let account = B256::decode(fields).ok()?;
        take_pairs(fields, |slot, value| visit(state_keys::flat_slot(account, slot), value))?;
    }
    Some(())
}
