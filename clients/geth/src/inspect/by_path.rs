//! The root and the id of the state on disk, in the path scheme.
//!
//! geth takes the hash of whatever its root node holds. So an altered root node looks like another
//! state, to which the flat state does not belong, and only other records can expose it.

use alloy_primitives::keccak256;
use reknit_chain::{Blocks, GethState, HistoryKind, ItemReader, root_of_state, state_id};
use reknit_driver::Error;
use reknit_freezer::Table;
use reknit_kv::KeyRange;
use reknit_sweep::{Scheme, StateReader};
use reknit_trie::{B256, EMPTY_ROOT_HASH, Item, Nibbles, children};

use super::records::Records;
use super::trie_journal::TrieJournal;
use crate::files::Files;

/// The root that geth takes the state on disk to have.
pub fn root_node_hash(files: &dyn Files) -> Result<B256, Error> {
    Ok(node_at(files, &[])?.map_or(EMPTY_ROOT_HASH, keccak256))
}

/// None unless the database is in the path scheme. The root is zero if nothing names it.
pub fn find_root(files: &dyn Files, journal: &TrieJournal) -> Result<Option<B256>, Error> {
    let records = Records(files);
    let disk_id = records.disk_state_id()?;
    let flat_root = records.flat_root()?;
    let by_id = if disk_id > 0 { root_with_id(files, disk_id)? } else { None };
    let witnesses = [flat_root, by_id, journal.current_disk_root(files)?];
    let best_named = || most_credible(files, &witnesses, disk_id);

    let Some(root_node) = node_at(files, &[])? else {
        let is_path_scheme = disk_id != 0
            || !stored_children(files)?.is_empty()
            || has_only_path_files(files, journal)?;
        return Ok(if is_path_scheme { Some(best_named()?.unwrap_or_default()) } else { None });
    };
    let node_root = keccak256(&root_node);
    let has_disk_id =
        |root: B256| Ok::<_, Error>(by_id == Some(root) || state_id(files, root)? == Some(disk_id));
    // An older root node shows through a lost block, and may well have a whole state below it.
    if files.may_be_stale(b"A")? && state_id(files, node_root)?.is_some_and(|id| id < disk_id) {
        for root in witnesses.into_iter().flatten() {
            if has_disk_id(root)? {
                return Ok(Some(root));
            }
        }
        return Ok(Some(B256::ZERO));
    }
    if flat_root == Some(node_root) || has_disk_id(node_root)? {
        return Ok(Some(node_root));
    }
    // Before v1.16 the flat state had a root of its own, which is no damage.
    if let Some(root) = flat_root
        && has_disk_id(root)?
    {
        return Ok(Some(root));
    }
    if fits_its_children(files, &root_node)? {
        return Ok(Some(node_root));
    }
    Ok(Some(best_named()?.unwrap_or(node_root)))
}

/// A root that two records name, or else the newest: damage lets only older values show through.
fn most_credible(
    files: &dyn Files,
    witnesses: &[Option<B256>],
    disk_id: u64,
) -> Result<Option<B256>, Error> {
    let named: Vec<B256> = witnesses.iter().flatten().copied().collect();
    let is_seconded = |root: &&B256| named.iter().filter(|own| own == root).count() > 1;
    if let Some(root) = named.iter().find(is_seconded) {
        return Ok(Some(*root));
    }
    let mut ids = Vec::new();
    for root in named.iter().rev() {
        ids.push((state_id(files, *root)?.unwrap_or(disk_id), *root));
    }
    let newest = ids.into_iter().max_by_key(|(id, _)| *id);
    if newest.is_none_or(|(id, _)| id < disk_id)
        && let Some(root) = root_recorded_with(files, disk_id)?
    {
        return Ok(Some(root));
    }
    Ok(newest.map(|(_, root)| root))
}

/// Searches all records of states' ids, for when the history has lost that item.
fn root_recorded_with(files: &dyn Files, id: u64) -> Result<Option<B256>, Error> {
    let mut cursor = files.cursor(&KeyRange::under(b"L"));
    while let Some((key, value)) = cursor.next()? {
        if let Ok(root) = B256::try_from(&key[1..])
            && value == id.to_be_bytes()
        {
            return Ok(Some(root));
        }
    }
    Ok(None)
}

/// The id by which the state history knows the state on disk. It is `stored` unless that is wrong.
pub fn find_id(files: &dyn Files, root: B256, stored: u64) -> Result<u64, Error> {
    let at_stored = root_with_id(files, stored)?;
    if at_stored == Some(root) {
        return Ok(stored);
    }
    let tables = state_history(files);
    let (tail, end) =
        (tables[0].first_stored(), tables.iter().map(Table::indexed).max().unwrap_or(0));
    if let Some(recorded) = state_id(files, root)? {
        // The item there may be unreadable, or geth may have cut it off at a start since.
        let is_plausible = match root_with_id(files, recorded)? {
            Some(own) => own == root,
            None => recorded < stored || recorded <= end || at_stored.is_some(),
        };
        if is_plausible {
            return Ok(recorded);
        }
    }
    let mut reader = ItemReader::new(HistoryKind::State, tables, end);
    for number in tail..end {
        if reader.transition(number)?.is_some_and(|step| step.root == root) {
            return Ok(number + 1);
        }
    }
    Ok(stored)
}

fn state_history(files: &dyn Files) -> &[Table] {
    &files.ancient().histories[&HistoryKind::State]
}

fn root_with_id(files: &dyn Files, id: u64) -> Result<Option<B256>, Error> {
    Ok(root_of_state(HistoryKind::State, state_history(files), id)?)
}

/// Whether a journal or a state history shows the scheme of a database that has lost all its keys.
fn has_only_path_files(files: &dyn Files, journal: &TrieJournal) -> Result<bool, Error> {
    if journal.stored.is_empty() && state_history(files).iter().all(Table::is_unused) {
        return Ok(false);
    }
    let genesis = Blocks::anywhere(files, &files.ancient().chain).canonical_header(0)?;
    Ok(genesis.map(|header| files.get(header.root.as_slice())).transpose()?.flatten().is_none())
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
    Ok(GethState { snapshot: files, scheme: Scheme::Path }.item(&place)?)
}
