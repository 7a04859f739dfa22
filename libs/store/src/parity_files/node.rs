//! The B-tree of an ordered column, whose nodes and values are values in the column's tables.

use std::collections::BTreeMap;
use std::io;
use std::path::Path;

use super::listing::Listing;
use super::table::{Table, split_address, split_number};

const MAX_KEYS: usize = 8;

/// Children and keys alternate. A leaf's children are 0.
pub struct Node<'a> {
    pub children: Vec<u64>,
    /// Each with the address of its value.
    pub keys: Vec<(&'a [u8], u64)>,
}

impl<'a> Node<'a> {
    pub fn parse(mut bytes: &'a [u8]) -> Option<Self> {
        let mut node = Self { children: Vec::new(), keys: Vec::new() };
        loop {
            let (child, rest) = split_number(bytes)?;
            node.children.push(child);
            if rest.is_empty() {
                return (node.keys.len() <= MAX_KEYS).then_some(node);
            }
            let (address, rest) = split_number(rest)?;
            let (len, rest) = match rest.split_first()? {
                (&u8::MAX, rest) => {
                    let (len, rest) = rest.split_first_chunk()?;
                    (u32::from_le_bytes(*len) as usize, rest)
                }
                (len, rest) => (usize::from(*len), rest),
            };
            let (key, rest) = rest.split_at_checked(len)?;
            node.keys.push((key, address));
            bytes = rest;
        }
    }
}

/// The tables of one column.
pub struct Tables(pub BTreeMap<u8, Table>);

impl Tables {
    pub fn open(folder: &Path, listing: &Listing, column: u8) -> io::Result<Self> {
        let open = |tier: u8| Ok((tier, Table::open(folder, column, tier)?));
        listing.tiers(column).map(open).collect::<io::Result<_>>().map(Self)
    }

    /// The value at `address`, if one starts there.
    pub fn value(&self, address: u64) -> io::Result<Option<Vec<u8>>> {
        let (tier, index) = split_address(address);
        let Some(table) = self.0.get(&tier) else { return Ok(None) };
        table.read(index)?.map_or(Ok(None), |slot| table.value(table.parse(&slot)))
    }
}
