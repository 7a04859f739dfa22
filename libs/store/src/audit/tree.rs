//! Checks the B-tree of an ordered column.

use std::collections::HashSet;

use super::fault::{Fault, ensure};
use crate::parity_files::node::{Node, Tables};
use crate::parity_files::table::{Slot, split_address, split_number};

/// The first slot of the first table holds the root's address and the tree's depth.
const HEADER_ADDRESS: u64 = 1 << 8;
/// A node has at least two children.
const MAX_DEPTH: u32 = 48;

/// The tree must be in key order, and reach each of the column's `values` exactly once.
pub fn check(tables: &Tables, column: u8, values: u64) -> Result<(), Fault> {
    let mut walk = Walk { tables, reached: HashSet::new(), last_key: None };
    let is_whole = walk.whole_tree()? && walk.reached.len() as u64 == values;
    ensure!(is_whole, "the tree of column {column} is broken, or one of its tables is lost");
    Ok(())
}

/// Each method says whether what it has looked at is sound.
struct Walk<'a> {
    tables: &'a Tables,
    reached: HashSet<u64>,
    last_key: Option<Vec<u8>>,
}

impl Walk<'_> {
    fn whole_tree(&mut self) -> Result<bool, Fault> {
        let Some(header) = self.take(HEADER_ADDRESS)? else { return Ok(false) };
        let Some((root, depth)) = split_number(&header) else { return Ok(false) };
        match (root, depth.try_into().map(u32::from_le_bytes)) {
            (0, Ok(0)) => Ok(true),
            (1.., Ok(depth @ ..MAX_DEPTH)) => self.subtree(root, depth),
            _ => Ok(false),
        }
    }

    fn subtree(&mut self, address: u64, depth: u32) -> Result<bool, Fault> {
        let Some(bytes) = self.take(address)? else { return Ok(false) };
        let Some(node) = Node::parse(&bytes) else { return Ok(false) };
        for (position, child) in node.children.into_iter().enumerate() {
            let is_sound = match depth.checked_sub(1) {
                Some(below) => self.subtree(child, below)?,
                None => child == 0,
            };
            if !is_sound {
                return Ok(false);
            }
            if let Some((key, value)) = node.keys.get(position)
                && !self.record(key, *value)?
            {
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn record(&mut self, key: &[u8], address: u64) -> Result<bool, Fault> {
        let is_in_order = self.last_key.replace(key.into()).is_none_or(|last| last[..] < *key);
        let (tier, index) = split_address(address);
        let Some(table) = self.tables.0.get(&tier) else { return Ok(false) };
        let slot = table.read(index)?.unwrap_or_default();
        let is_value = matches!(table.parse(&slot), Slot::Value(_) | Slot::Head { .. });
        Ok(is_in_order && is_value && self.reach(address)?)
    }

    fn take(&mut self, address: u64) -> Result<Option<Vec<u8>>, Fault> {
        Ok(if self.reach(address)? { self.tables.value(address)? } else { None })
    }

    /// Whether the slot is in use, and is reached for the first time.
    fn reach(&mut self, address: u64) -> Result<bool, Fault> {
        let (tier, index) = split_address(address);
        let Some(table) = self.tables.0.get(&tier) else { return Ok(false) };
        Ok(index < table.header()?.filled && self.reached.insert(address))
    }
}
