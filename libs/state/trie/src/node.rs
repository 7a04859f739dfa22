//! The decoder: takes a trie node apart, without allocating.

use alloy_primitives::B256;
use alloy_rlp::Header;
use alloy_trie::Nibbles;

use crate::account::Account;
use crate::item::{Item, Kind};

/// Every key is a 32-byte hash.
pub const KEY_NIBBLES: usize = 64;

/// Why a value is no node of a state trie.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Malformed(pub &'static str);

/// What a node holds, once its inline children are opened.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part<'a> {
    /// A value, at a whole key.
    Leaf(&'a [u8]),
    /// The hash of another node.
    Child(B256),
}

/// Calls `visit` with each part of `node`, which sits at `path`, and the part's own path, in order.
#[inline]
pub fn for_each_part<'a>(
    path: Nibbles,
    mut node: &'a [u8],
    mut visit: impl FnMut(Nibbles, Part<'a>),
) -> Result<(), Malformed> {
    let Field::List(fields) = next_field(&mut node)? else {
        return Err(Malformed("it is not an RLP list"));
    };
    if !node.is_empty() {
        return Err(Malformed("bytes follow it"));
    }
    decode(path, fields, &mut visit)
}

/// Calls `visit` with each item that `value`, the value of `item`, refers to, in path order.
///
/// Returns the account's hashed address if the node is an account's leaf.
#[inline]
pub fn for_each_child(
    item: &Item,
    value: &[u8],
    mut visit: impl FnMut(Item),
) -> Result<Option<B256>, Malformed> {
    if item.kind == Kind::Code {
        return Ok(None);
    }
    let mut leaf = None;
    for_each_part(item.path, value, |path, part| match part {
        Part::Child(hash) => visit(Item::node(hash, item.owner, path)),
        Part::Leaf(value) => leaf = Some((path, value)),
    })?;
    // An account is too large to be inline, so a node holds at most one.
    let (Some((key, value)), None) = (leaf, item.owner) else { return Ok(None) };
    let account = Account::decode(value).ok_or(Malformed("its value is not an account"))?;
    let owner = packed(&key);
    if account.has_code() {
        visit(Item::code(account.code_hash, owner));
    }
    if account.has_storage() {
        visit(Item::node(account.storage_root, Some(owner), Nibbles::new()));
    }
    Ok(Some(owner))
}

/// The items that `value` refers to, in path order.
pub fn children(item: &Item, value: &[u8]) -> Result<Vec<Item>, Malformed> {
    let mut children = Vec::new();
    for_each_child(item, value, |child| children.push(child))?;
    Ok(children)
}

/// What a node is, as far as that shows without its place.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Shape<'a> {
    /// A branch or an extension.
    Inner,
    /// A leaf of a storage trie.
    Slot,
    /// A leaf of the account trie.
    Account(Account<'a>),
}

/// Takes apart a node whose place is not known. `visit` gets the hash of each child in its own
/// trie, in the order of [`for_each_child`].
#[inline]
pub fn shape_of(mut node: &[u8], mut visit: impl FnMut(B256)) -> Result<Shape<'_>, Malformed> {
    let (Field::List(fields), []) = (next_field(&mut node)?, node) else {
        return Err(Malformed("it is not one RLP list"));
    };
    let mut rest = fields;
    let (first, second) = (next_field(&mut rest)?, next_field(&mut rest)?);
    let mut references = fields;
    if rest.is_empty() {
        match (first, second) {
            (Field::Bytes([0x20..0x40, ..]), Field::Bytes(value)) => {
                return Ok(Account::decode(value).map_or(Shape::Slot, Shape::Account));
            }
            (Field::Bytes([..0x20, ..]), _) => _ = next_field(&mut references)?,
            _ => return Err(Malformed("its path is not in compact form")),
        }
    }
    while !references.is_empty() {
        // An inline child is too small to hold a hash.
        if let Field::Bytes(hash @ [_, ..]) = next_field(&mut references)? {
            visit(B256::try_from(hash).map_err(|_| Malformed("a child is not a hash"))?);
        }
    }
    Ok(Shape::Inner)
}

/// The first key that starts with `path`.
#[inline]
pub fn packed(path: &Nibbles) -> B256 {
    let mut key = B256::ZERO;
    path.pack_to(key.as_mut_slice());
    key
}

/// The path in a compact encoding, and whether it is flagged as a leaf's.
#[inline]
pub fn decode_compact(compact: &[u8]) -> Option<(Nibbles, bool)> {
    let (&flags, pairs) = compact.split_first()?;
    let is_odd = flags & 0x10 != 0;
    if flags >= 0x40 || pairs.len() * 2 + usize::from(is_odd) > KEY_NIBBLES {
        return None;
    }
    let mut path = Nibbles::new();
    if is_odd {
        path.push(flags & 0x0f);
    }
    path.extend(&Nibbles::unpack(pairs));
    Some((path, flags & 0x20 != 0))
}

type Visit<'v, 'a> = dyn FnMut(Nibbles, Part<'a>) + 'v;

#[inline]
fn decode<'a, V>(path: Nibbles, fields: &'a [u8], visit: &mut V) -> Result<(), Malformed>
where
    V: FnMut(Nibbles, Part<'a>),
{
    let mut rest = fields;
    let first = next_field(&mut rest)?;
    let second = next_field(&mut rest)?;
    if !rest.is_empty() {
        return decode_branch(path, fields, visit);
    }
    let Field::Bytes(compact) = first else { return Err(Malformed("its path is a list")) };
    let (key, is_leaf) =
        decode_compact(compact).ok_or(Malformed("its path is not in compact form"))?;
    let depth = path.len() + key.len();
    if !is_leaf {
        if key.is_empty() || depth >= KEY_NIBBLES {
            return Err(Malformed("its extension is empty or too long"));
        }
        return decode_reference(path.join(&key), second, visit);
    }
    if depth != KEY_NIBBLES {
        return Err(Malformed("its key is not 32 bytes long"));
    }
    let Field::Bytes(value) = second else { return Err(Malformed("its value is a list")) };
    visit(path.join(&key), Part::Leaf(value));
    Ok(())
}

#[inline]
fn decode_branch<'a, V>(path: Nibbles, mut fields: &'a [u8], visit: &mut V) -> Result<(), Malformed>
where
    V: FnMut(Nibbles, Part<'a>),
{
    if path.len() >= KEY_NIBBLES {
        return Err(Malformed("it branches below the end of a key"));
    }
    for nibble in 0..16 {
        // Most slots of most branches are empty.
        if let [alloy_rlp::EMPTY_STRING_CODE, rest @ ..] = fields {
            fields = rest;
            continue;
        }
        let mut below = path;
        below.push_unchecked(nibble);
        decode_reference(below, next_field(&mut fields)?, visit)?;
    }
    match fields {
        [alloy_rlp::EMPTY_STRING_CODE] => Ok(()),
        _ => Err(Malformed("it does not end as a branch with no value")),
    }
}

#[inline]
fn decode_reference<'a, V>(path: Nibbles, field: Field<'a>, visit: &mut V) -> Result<(), Malformed>
where
    V: FnMut(Nibbles, Part<'a>),
{
    match field {
        Field::Bytes(hash) => {
            let hash = B256::try_from(hash).map_err(|_| Malformed("a child is not a hash"))?;
            visit(path, Part::Child(hash));
            Ok(())
        }
        Field::List(fields) if fields.len() < 31 => decode_inline(path, fields, visit),
        Field::List(_) => Err(Malformed("an inline child is too large")),
    }
}

/// Apart from the rest, so that the common case does not recurse and can be inlined.
#[cold]
fn decode_inline<'a>(
    path: Nibbles,
    fields: &'a [u8],
    mut visit: &mut Visit<'_, 'a>,
) -> Result<(), Malformed> {
    decode(path, fields, &mut visit)
}

#[derive(Clone, Copy)]
enum Field<'a> {
    Bytes(&'a [u8]),
    List(&'a [u8]),
}

#[inline]
fn next_field<'a>(input: &mut &'a [u8]) -> Result<Field<'a>, Malformed> {
    const NOT_RLP: Malformed = Malformed("it is not valid RLP");
    let header = Header::decode(input).map_err(|_| NOT_RLP)?;
    let payload = input.split_off(..header.payload_length).ok_or(NOT_RLP)?;
    Ok(if header.list { Field::List(payload) } else { Field::Bytes(payload) })
}
