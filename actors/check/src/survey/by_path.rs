//! The root of the state on disk, in the path scheme.
//!
//! geth takes the hash of whatever its root node holds. So an altered root node looks like another
//! state, to which the flat state does not belong, and only other records can expose it.

use alloy_primitives::keccak256;
use reknit_sweep::{Scheme, read_node};
use reknit_trie::{B256, Item, Nibbles, children};

use super::records::Records;
use crate::error::Error;
use crate::files::Files;

/// None unless the database is in the path scheme. The root is zero if nothing names it.
pub fn find_root(files: &dyn Files) -> Result<Option<B256>, Error> {
    let records = Records(files);
    let flat_root = records.flat_root()?;
    let disk_id = records.disk_state_id()?;
    let Some(root_node) = node_at(files, &[])? else {
        let is_path_scheme = disk_id != 0 || !stored_children(files)?.is_empty();
        return Ok(is_path_scheme.then(|| flat_root.unwrap_or_default()));
    };

    let node_root = keccak256(&root_node);
    // An older root node shows through a lost block, and may well have a whole state below it.
    let may_be_older =
        files.damage().iter().flat_map(|damage| &damage.lost).any(|lost| lost.contains(b"A"));
    if may_be_older && records.state_id(node_root)?.is_some_and(|id| id < disk_id) {
        let flat_id = flat_root.map(|root| records.state_id(root)).transpose()?.flatten();
        return Ok(Some(flat_root.filter(|_| flat_id == Some(disk_id)).unwrap_or_default()));
    }
    let Some(flat_root) = flat_root.filter(|root| *root != node_root) else {
        return Ok(Some(node_root));
    };
    // Before v1.16 the flat state had a root of its own, which is no damage.
    let is_node_right = match (records.state_id(node_root)?, records.state_id(flat_root)?) {
        (Some(id), _) if id == disk_id => true,
        (_, Some(id)) if id == disk_id => false,
        _ => fits_its_children(files, &root_node)?,
    };
    Ok(Some(if is_node_right { node_root } else { flat_root }))
}

/// Whether it names exactly the nodes that are stored right below it.
fn fits_its_children(files: &dyn Files, root_node: &[u8]) -> Result<bool, Error> {
    let Ok(mut named) = children(&Item::root(B256::ZERO), root_node) else { return Ok(false) };
    named.retain(|child| child.owner.is_none() && child.path.len() == 1);
    Ok(named == stored_children(files)?)
}

fn stored_children(files: &dyn Files) -> Result<Vec<Item>, Error> {
    let mut stored = Vec::new();
    for nibble in 0..16 {
        if let Some(node) = node_at(files, &[nibble])? {
            stored.push(Item::node(keccak256(node), None, Nibbles::from_nibbles([nibble])));
        }
    }
    Ok(stored)
}

fn node_at(files: &dyn Files, path: &[u8]) -> Result<Option<Vec<u8>>, Error> {
    let place = Item::node(B256::ZERO, None, Nibbles::from_nibbles(path));
    Ok(read_node(files, Scheme::Path, &place)?)
}
