//! How geth's database is recognised, and where its freezers are.

use std::fs;
use std::path::{Path, PathBuf};

use reknit_chain::{Pointer, keys};
use reknit_driver::{Error, Location};
use reknit_kv::KeyRange;
use reknit_lsm::{Database, is_database, is_rocksdb};

/// geth's and Nitro's. The folder above bears the client's name.
pub const FOLDER_NAMES: [&str; 2] = ["chaindata", "l2chaindata"];

pub fn locate(folder: &Path) -> Option<Location> {
    if !is_database(folder) || is_rocksdb(folder) || !is_geths(folder) {
        return None;
    }
    // geth locks its instance folder too, which is the one above the database.
    let other_locks = vec![folder.with_file_name("LOCK")];
    Some(Location { other_locks, ..Location::new("geth", folder) })
}

/// A copy may have any name, and its freezers may lie elsewhere.
fn is_geths(folder: &Path) -> bool {
    let has_its_keys = || {
        let (database, configs) =
            (Database::open(folder).ok()?, KeyRange::under(keys::CONFIG_PREFIX));
        let has_config = database.cursor(&configs.from, &configs.to).next().ok()?.is_some();
        Some(has_config || Pointer::LastBlock.read(&database).ok()?.is_some())
    };
    let real_folder = folder.canonicalize().unwrap_or_default();
    FOLDER_NAMES.iter().any(|name| folder.ends_with(name) || real_folder.ends_with(name))
        || folder.join("ancient").exists()
        || is_split(folder)
        || has_its_keys().unwrap_or(false)
}

/// The folder of the freezers. As for geth, a relative name may start from beside the database.
pub fn find_ancient(database: &Path, named: Option<&Path>) -> Result<PathBuf, Error> {
    let Some(named) = named else { return Ok(database.join("ancient")) };
    let beside = database.with_file_name(named);
    let folder = if !named.exists() && beside.exists() { &beside } else { named };
    let folder = std::path::absolute(folder).map_err(Error::io(folder))?;
    // Naming the usual folder says that it is lost. Any other that does not exist is mistyped.
    if folder != database.join("ancient") {
        fs::read_dir(&folder).map_err(Error::io(&folder))?;
    }
    // geth's messages name the chain's own folder.
    let is_inner = folder.ends_with("chain") && !folder.join("chain").exists();
    if is_inner && let Some(parent) = folder.parent() {
        return Ok(parent.to_owned());
    }
    Ok(folder)
}

/// Whether it is one half of BSC's pair of databases, in which `state` holds the trie.
pub fn is_split(database: &Path) -> bool {
    let is_inner = database.ends_with("state") && database.parent().is_some_and(is_database);
    is_inner || is_database(&database.join("state"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn create_database(folder: &Path) -> PathBuf {
        fs::create_dir_all(folder).unwrap();
        fs::write(folder.join("MANIFEST-000001"), "").unwrap();
        folder.to_owned()
    }

    #[test]
    fn both_halves_of_a_split_database_are_known() {
        let home = tempfile::tempdir().unwrap();
        let outer = create_database(&home.path().join("chaindata"));
        assert!(!is_split(&outer));
        let inner = create_database(&outer.join("state"));
        assert!(is_split(&outer) && is_split(&inner));
    }
}
