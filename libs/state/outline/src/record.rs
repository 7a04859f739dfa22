//! What an outline keeps of one sound node: its id, a byte for its shape, and its children's ids.

use reknit_trie::{B256, Kind, Shape, shape_of};

use crate::id::{ID_BYTES, Id};

/// The low bits of the shape's byte count the children.
const COUNT_BITS: u8 = 0x1f;
const SLOT: u8 = 0x20;
const ACCOUNT: u8 = 0x40;
const HAS_CODE: u8 = 0x80;

/// The parts of a state, in the order in which a descent takes them.
///
/// All storage tries begin on one level, so that those which accounts share are walked once. Most
/// nodes have no children: a level that misses one leaves it to a last level of leaves, so that
/// their outline is read only once.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Region {
    Accounts,
    AccountLeaves,
    Storage,
    StorageLeaves,
    Codes,
}

impl Region {
    pub const ALL: [Self; 5] =
        [Self::Accounts, Self::AccountLeaves, Self::Storage, Self::StorageLeaves, Self::Codes];

    pub fn of(kind: Kind, owner: Option<B256>) -> Self {
        match (kind, owner) {
            (Kind::Code, _) => Self::Codes,
            (Kind::Node, Some(_)) => Self::Storage,
            (Kind::Node, None) => Self::Accounts,
        }
    }

    pub fn kind(self) -> Kind {
        if self == Self::Codes { Kind::Code } else { Kind::Node }
    }

    /// Where the nodes go that have no children, as far as the outline shows.
    pub fn leaves(self) -> Option<Self> {
        match self {
            Self::Accounts => Some(Self::AccountLeaves),
            Self::Storage => Some(Self::StorageLeaves),
            _ => None,
        }
    }

    #[inline]
    fn is_in_account_trie(self) -> bool {
        matches!(self, Self::Accounts | Self::AccountLeaves)
    }
}

#[derive(Clone, Copy)]
pub struct Record<'a> {
    pub id: Id,
    shape: u8,
    children: &'a [[u8; ID_BYTES]],
}

impl<'a> Record<'a> {
    /// Takes the next record off `bytes`.
    #[inline]
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (id, rest) = bytes.split_first_chunk()?;
        let (&shape, rest) = rest.split_first()?;
        let (children, rest) = rest.split_at_checked(usize::from(shape & COUNT_BITS) * ID_BYTES)?;
        *bytes = rest;
        Some(Self { id: Id::from_bytes(id), shape, children: children.as_chunks().0 })
    }

    #[inline]
    pub fn has_children(&self) -> bool {
        !self.children.is_empty()
    }

    /// Whether such a node can lie in `region`.
    #[inline]
    pub fn fits(&self, region: Region) -> bool {
        let foreign_leaf = if region.is_in_account_trie() { SLOT } else { ACCOUNT };
        self.shape & foreign_leaf == 0
    }

    /// The children of a node in `region`, in the order of `for_each_child`.
    #[inline]
    pub fn children(&self, region: Region) -> impl Iterator<Item = (Region, Id)> {
        let shape = self.shape;
        let region_of = move |index: usize| {
            if shape & ACCOUNT == 0 && region.is_in_account_trie() {
                Region::Accounts
            } else if index == 0 && shape & HAS_CODE != 0 {
                Region::Codes
            } else {
                Region::Storage
            }
        };
        let child = move |(index, id)| (region_of(index), Id::from_bytes(id));
        self.children.iter().enumerate().map(child)
    }
}

/// Appends the record of a sound value, unless it is no node.
#[inline]
pub fn append(kind: Kind, hash: &B256, value: &[u8], records: &mut Vec<u8>) {
    let start = records.len();
    records.extend_from_slice(&hash[..ID_BYTES]);
    records.push(0);
    if kind == Kind::Code {
        return;
    }
    let mut add_child = |child: B256| records.extend_from_slice(&child[..ID_BYTES]);
    let shape = match shape_of(value, &mut add_child) {
        Ok(Shape::Inner) => Some(0),
        Ok(Shape::Slot) => Some(SLOT),
        Ok(Shape::Account(account)) => {
            if account.has_code() {
                add_child(account.code_hash);
            }
            if account.has_storage() {
                add_child(account.storage_root);
            }
            Some(if account.has_code() { ACCOUNT | HAS_CODE } else { ACCOUNT })
        }
        Err(_) => None,
    };
    let count = (records.len() - start) / ID_BYTES - 1;
    match shape {
        Some(shape) if count <= 16 => records[start + ID_BYTES] = shape | count as u8,
        _ => records.truncate(start),
    }
}
