//! Reads the references out of a trie node, without allocating.

use alloy_primitives::B256;
use alloy_rlp::Header;
use alloy_trie::{EMPTY_ROOT_HASH, KECCAK_EMPTY, Nibbles};

use crate::error::Error;
use crate::item::{Item, Kind};

/// Every key is a 32-byte hash.
const KEY_NIBBLES: usize = 64;

type Parsed<T> = Result<T, &'static str>;

/// Calls `visit` with each item that `value`, the value of `item`, refers to, in path order.
///
/// Returns the account's hashed address if the node is an account's leaf. Inline nodes are too
/// small to hold a hash, so they are passed over.
#[inline]
pub(crate) fn for_each_child(
    item: &Item,
    value: &[u8],
    mut visit: impl FnMut(Item),
) -> Result<Option<B256>, Error> {
    if item.kind == Kind::Code {
        return Ok(None);
    }
    decode(item, value, &mut visit)
        .map_err(|reason| Error::Malformed { item: Box::new(*item), reason })
}

/// The items that `value` refers to, in path order.
pub(crate) fn children(item: &Item, value: &[u8]) -> Result<Vec<Item>, Error> {
    let mut children = Vec::new();
    for_each_child(item, value, |child| children.push(child))?;
    Ok(children)
}

/// The path in a compact encoding, and whether it is flagged as a leaf's.
pub(crate) fn decode_compact(compact: &[u8]) -> Option<(Nibbles, bool)> {
    let (&flags, packed) = compact.split_first()?;
    let is_odd = flags & 0x10 != 0;
    if flags >= 0x40 || packed.len() * 2 + usize::from(is_odd) > KEY_NIBBLES {
        return None;
    }
    let mut path = Nibbles::new();
    if is_odd {
        path.push(flags & 0x0f);
    }
    path.extend(&Nibbles::unpack(packed));
    Some((path, flags & 0x20 != 0))
}

#[inline]
fn decode(item: &Item, mut value: &[u8], visit: &mut impl FnMut(Item)) -> Parsed<Option<B256>> {
    let Field::List(fields) = next_field(&mut value)? else { return Err("it is not an RLP list") };
    if !value.is_empty() {
        return Err("bytes follow it");
    }
    let mut rest = fields;
    let (first, second) = (next_field(&mut rest)?, next_field(&mut rest)?);
    if !rest.is_empty() {
        return decode_branch(item, fields, visit).map(|()| None);
    }
    let Field::Bytes(compact) = first else { return Err("its path is a list") };
    let (key, is_leaf) = decode_compact(compact).ok_or("its path is not in compact form")?;
    let depth = item.path.len() + key.len();
    if !is_leaf {
        if key.is_empty() || depth >= KEY_NIBBLES {
            return Err("its extension is empty or too long");
        }
        if let Some(hash) = reference(second)? {
            visit(Item::node(hash, item.owner, item.path.join(&key)));
        }
        return Ok(None);
    }
    match (second, item.owner) {
        _ if depth != KEY_NIBBLES => Err("its key is not 32 bytes long"),
        (Field::List(_), _) => Err("its value is a list"),
        (Field::Bytes(_), Some(_)) => Ok(None),
        (Field::Bytes(account), None) => {
            let mut owner = B256::ZERO;
            item.path.join(&key).pack_to(owner.as_mut_slice());
            decode_account(owner, account, visit).ok_or("its value is not an account")?;
            Ok(Some(owner))
        }
    }
}

#[inline]
fn decode_branch(item: &Item, mut fields: &[u8], visit: &mut impl FnMut(Item)) -> Parsed<()> {
    if item.path.len() >= KEY_NIBBLES {
        return Err("it branches below the end of a key");
    }
    for nibble in 0..16 {
        if let Some(hash) = reference(next_field(&mut fields)?)? {
            let mut path = item.path;
            path.push_unchecked(nibble);
            visit(Item::node(hash, item.owner, path));
        }
    }
    match fields {
        [alloy_rlp::EMPTY_STRING_CODE] => Ok(()),
        _ => Err("it does not end as a branch with no value"),
    }
}

fn decode_account(owner: B256, mut account: &[u8], visit: &mut impl FnMut(Item)) -> Option<()> {
    let mut fields = Header::decode_bytes(&mut account, true).ok()?;
    let mut next = || Header::decode_bytes(&mut fields, false).ok();
    let (_nonce, _balance) = (next()?, next()?);
    let (storage, code) = (B256::try_from(next()?).ok()?, B256::try_from(next()?).ok()?);
    // A further field might refer to something that the walk would not see.
    if !fields.is_empty() {
        return None;
    }
    if code != KECCAK_EMPTY {
        visit(Item::code(code, owner));
    }
    if storage != EMPTY_ROOT_HASH {
        visit(Item::node(storage, Some(owner), Nibbles::new()));
    }
    Some(())
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Bytes(&'a [u8]),
    List(&'a [u8]),
}

#[inline]
fn next_field<'a>(input: &mut &'a [u8]) -> Parsed<Field<'a>> {
    const BAD: &str = "it is not valid RLP";
    let header = Header::decode(input).map_err(|_| BAD)?;
    let payload = input.split_off(..header.payload_length).ok_or(BAD)?;
    Ok(if header.list { Field::List(payload) } else { Field::Bytes(payload) })
}

#[inline]
fn reference(field: Field<'_>) -> Parsed<Option<B256>> {
    match field {
        Field::Bytes([]) => Ok(None),
        Field::Bytes(hash) => B256::try_from(hash).map(Some).map_err(|_| "a child is not a hash"),
        Field::List(inline) if inline.len() < 31 => Ok(None),
        Field::List(_) => Err("an inline child is too large"),
    }
}
